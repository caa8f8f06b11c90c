"""One conversation of three calls, as each log format records it."""

import csv
import io
import json
from datetime import UTC, datetime
from typing import NamedTuple

import yaml

from tests.support import spans

CLAUDE, GPT = "claude-sonnet-5", "gpt-5.6"
URL = "https://api.anthropic.com/v1/messages"
NOON = 1_794_657_600  # 2026-11-14T12:00:00Z


class Turn(NamedTuple):
    time: int
    uncached: int
    read: int
    output: int

    @property
    def input(self):
        return self.uncached + self.read

    @property
    def id(self):
        return f"id{self.time}"


TURNS = [
    Turn(NOON + 5, 5000, 0, 200),
    Turn(NOON + 66, 1136, 4864, 1210),
    Turn(NOON + 127, 1612, 5888, 220),
]


def turns(log):
    return sorted(Turn(c.time, c.usage.uncached, c.usage.read, c.usage.output) for c in log.calls)


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat().replace("+00:00", "Z")


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def save(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(lines(records), encoding="utf-8", errors="backslashreplace")
    return path


def request(turn):
    return {"model": CLAUDE, "messages": [{"role": "user", "content": f"café {turn.id}"}]}


def response(turn):
    usage = {"input_tokens": turn.uncached, "cache_read_input_tokens": turn.read}
    return {"id": turn.id, "model": CLAUDE, "usage": usage | {"output_tokens": turn.output}}


def exchange(turn):
    return {"timestamp": iso(turn.time), "request": request(turn), "response": response(turn)}


def claude_code(turn, **fields):
    line = {"type": "assistant", "sessionId": "s", "uuid": turn.id, "parentUuid": None}
    return line | {"timestamp": iso(turn.time), "message": response(turn)} | fields


def codex_line(kind, time, **payload):
    return {"timestamp": iso(time), "type": kind, "payload": payload}


def codex(turn, before=None):
    def counts(*turns):
        fields = {"input_tokens": "input", "cached_input_tokens": "read", "output_tokens": "output"}
        return {key: sum(getattr(each, name) for each in turns) for key, name in fields.items()}

    before = [each for each in TURNS if each < turn] if before is None else before
    info = {"total_token_usage": counts(*before, turn), "last_token_usage": counts(turn)}
    return codex_line("event_msg", turn.time, type="token_count", info=info)


def pi(turn, **fields):
    usage = {"input": turn.uncached, "cacheRead": turn.read, "output": turn.output}
    message = {"role": "assistant", "model": CLAUDE, "usage": usage, "timestamp": turn.time * 1000}
    return {"type": "message", "timestamp": iso(turn.time + 3), "message": message} | fields


def gemini_cli(turn):
    tokens = {"input": turn.input, "cached": turn.read, "output": turn.output - 50, "thoughts": 50}
    message = {"id": turn.id, "type": "gemini", "timestamp": iso(turn.time)}
    return message | {"model": "gemini-2.5-pro", "tokens": tokens}


def opencode(turn, **fields):
    tokens = {"input": turn.uncached, "output": turn.output, "cache": {"read": turn.read}}
    message = {"id": turn.id, "role": "assistant", "sessionID": "s", "modelID": CLAUDE}
    return message | {"time": {"created": turn.time * 1000}, "tokens": tokens} | fields


def opencode_2(turn, **fields):
    message = {"id": turn.id, "type": "assistant", "model": {"id": CLAUDE}}
    message["time"] = {"created": turn.time * 1000, "completed": turn.time * 1000 + 900}
    tokens = opencode(turn)["tokens"] | {"output": turn.output - 50, "reasoning": 50}
    return {"info": {"id": "s"}, "messages": [message | {"tokens": tokens} | fields]}


def copilot_event(kind, time, **data):
    return {"type": kind, "timestamp": iso(time), "data": data}


def copilot_counts(*turns):
    fields = {"inputTokens": "input", "cacheReadTokens": "read", "outputTokens": "output"}
    return {key: sum(getattr(turn, name) for turn in turns) for key, name in fields.items()}


def copilot_cli(turn, **fields):
    usage = copilot_counts(turn) | {"model": GPT, "duration": 2000, "apiCallId": turn.id}
    return copilot_event("session.usage_record", turn.time + 2, usage=usage | fields)


def copilot_total(*turns, time=None, model=GPT):
    metrics = {"requests": {"count": len(turns)}, "usage": copilot_counts(*turns)}
    return copilot_event("session.shutdown", time or turns[-1].time, modelMetrics={model: metrics})


def copilot_exit(turn):
    """One run of one call. Each has a model of its own, so that no total carries on another."""
    return copilot_total(turn, model=f"gpt-5.{TURNS.index(turn) + 1}")


def copilot_span(turn):
    attributes = plain_span(turn)["attributes"] | {"gen_ai.operation.name": "chat"}
    attributes |= {"gen_ai.conversation.id": "s", "gen_ai.request.model": GPT}
    span = {"type": "span", "startTime": [turn.time, 0], "attributes": attributes}
    return span | {"instrumentationScope": {"name": "github.copilot"}}


def kimi_code(turn, **fields):
    usage = {"inputOther": turn.uncached, "inputCacheRead": turn.read, "output": turn.output}
    record = {"type": "usage.record", "model": "moonshot-ai/kimi-k3", "usage": usage}
    return record | {"usageScope": "turn", "time": turn.time * 1000} | fields


def kimi_cli(turn):
    usage = {"input_other": turn.uncached, "input_cache_read": turn.read, "output": turn.output}
    payload = {"token_usage": usage, "message_id": turn.id}
    return {"timestamp": turn.time, "message": {"type": "StatusUpdate", "payload": payload}}


def amp_reply(turn, **fields):
    usage = {"inputTokens": turn.uncached, "cacheReadInputTokens": turn.read}
    usage |= {"outputTokens": turn.output, "model": CLAUDE, "timestamp": iso(turn.time)}
    return {"role": "assistant", "usage": usage | fields}


def amp(turn):
    return {"id": "T-1", "messages": [amp_reply(turn)]}


def claude_stream(turn):
    message = response(turn) | {"stop_reason": "end_turn"}
    return {"type": "assistant", "session_id": "s", "timestamp": iso(turn.time), "message": message}


def claude_event(turn, name="api_request", **more):
    attributes = {"event.timestamp": iso(turn.time), "session.id": "s", "model": CLAUDE}
    attributes |= {"input_tokens": turn.uncached, "cache_read_tokens": turn.read}
    attributes |= {"output_tokens": turn.output} | more
    pairs = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": value}}
        for key, value in attributes.items()
    ]
    record = {"body": {"stringValue": f"claude_code.{name}"}, "attributes": pairs}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def cline(turn, **counts):
    counts = {"tokensIn": turn.uncached, "cacheReads": turn.read, "tokensOut": turn.output} | counts
    message = {"ts": turn.time * 1000, "type": "say", "say": "api_req_started"}
    return message | {"text": json.dumps(counts), "modelInfo": {"modelId": CLAUDE}}


def cline_cli(turn):
    counts = {"inputTokens": turn.input, "cacheReadTokens": turn.read, "outputTokens": turn.output}
    message = {"role": "assistant", "ts": turn.time * 1000, "modelInfo": {"id": CLAUDE}}
    return {"sessionId": "s", "messages": [message | {"metrics": counts}]}


def mini_swe_agent(turn):
    usage = {"prompt_tokens": turn.input, "completion_tokens": turn.output}
    usage["prompt_tokens_details"] = {"cached_tokens": turn.read}
    extra = {"response": {"id": turn.id, "model": GPT, "created": turn.time, "usage": usage}}
    run = {"trajectory_format": "mini-swe-agent-1", "info": {"model_stats": {"api_calls": 1}}}
    return run | {"messages": [{"role": "assistant", "extra": extra}]}


def atif(turn):
    counts = {"prompt_tokens": turn.input, "cached_tokens": turn.read}
    step = {"source": "agent", "timestamp": iso(turn.time)}
    step["metrics"] = counts | {"completion_tokens": turn.output}
    agent = {"name": "claude-code", "model_name": CLAUDE}
    return {"schema_version": "ATIF-v1.7", "session_id": "s", "agent": agent, "steps": [step]}


def inspect_event(turn, **fields):
    usage = {"input_tokens": turn.uncached, "input_tokens_cache_read": turn.read}
    usage |= {"output_tokens": turn.output, "total_tokens": turn.input + turn.output}
    event = {"event": "model", "timestamp": iso(turn.time), "model": f"anthropic/{CLAUDE}"}
    return event | {"output": {"usage": usage}} | fields


def inspect_ai(turn):
    sample = {"id": 1, "events": [inspect_event(turn, call={"request": request(turn)})]}
    return {"eval": {"task": "quiz", "model": f"anthropic/{CLAUDE}"}, "samples": [sample]}


def otlp(turn):
    span = spans.chat(turn.input, turn.output, turn.read, at=turn.time - spans.START)
    return spans.batch(span)


def plain_span(turn):
    counts = {"input": turn.input, "output": turn.output, "cache_read.input": turn.read}
    attributes = {f"gen_ai.usage.{name}_tokens": count for name, count in counts.items()}
    attributes["gen_ai.request.model"] = CLAUDE
    span = {"name": "chat", "context": {"trace_id": "0x1", "span_id": turn.id}}
    return span | {"start_time": iso(turn.time), "attributes": attributes}


def langfuse(turn):
    usage = {"input": turn.uncached, "input_cache_read": turn.read, "output": turn.output}
    observation = {"id": turn.id, "traceId": "t", "type": "GENERATION", "model": CLAUDE}
    return observation | {"startTime": iso(turn.time), "usageDetails": usage}


def langsmith(turn):
    usage = {"input_tokens": turn.input, "output_tokens": turn.output}
    usage["input_token_details"] = {"cache_read": turn.read}
    run = {"id": turn.id, "run_type": "llm", "start_time": iso(turn.time)}
    return run | {"outputs": {"model": CLAUDE, "usage_metadata": usage}}


def litellm(turn):
    row = {"request_id": turn.id, "call_type": "acompletion", "spend": 0.5, "model": CLAUDE}
    row |= {"startTime": iso(turn.time), "prompt_tokens": turn.input}
    cache = {"additional_usage_values": {"cache_read_input_tokens": turn.read}}
    return row | {"completion_tokens": turn.output, "metadata": cache}


def openhands(turn):
    completion = {"messages": request(turn)["messages"], "kwargs": {}}
    return completion | {"response": response(turn), "timestamp": turn.time}


def bedrock(turn):
    record = {"schemaType": "ModelInvocationLog", "timestamp": iso(turn.time)}
    return record | {
        "modelId": f"us.anthropic.{CLAUDE}",
        "input": {"inputTokenCount": turn.uncached, "cacheReadInputTokenCount": turn.read},
        "output": {"outputTokenCount": turn.output},
    }


def batch(turn):
    body = response(turn) | {"created": turn.time}
    return {"custom_id": turn.id, "response": {"status_code": 200, "body": body}}


def har(turn):
    sent = {"method": "POST", "url": URL, "postData": {"text": json.dumps(request(turn))}}
    received = {"status": 200, "content": {"text": json.dumps(response(turn))}}
    entry = {"startedDateTime": iso(turn.time), "request": sent, "response": received}
    return {"log": {"entries": [entry]}}


def claude_trace(turn):
    sent = {"url": URL, "timestamp": turn.time, "body": request(turn)}
    return {"request": sent, "response": {"body": response(turn)}, "logged_at": iso(turn.time)}


def cassette(*turns):
    return {
        "interactions": [
            {
                "request": {"method": "POST", "uri": URL, "body": json.dumps(request(turn))},
                "response": {"body": {"string": json.dumps(response(turn))}},
                "recorded_at": iso(turn.time),
            }
            for turn in turns
        ]
    }


def usage_row(turn):
    counts = {"inputTokens": turn.input, "cachedTokens": turn.read, "outputTokens": turn.output}
    return {"timestamp": iso(turn.time), "model": CLAUDE} | counts


def anthropic_usage(turn):
    result = {"model": CLAUDE, "uncached_input_tokens": turn.uncached}
    result |= {"cache_read_input_tokens": turn.read, "output_tokens": turn.output}
    return {"data": [{"starting_at": iso(turn.time), "results": [result]}]}


def openai_usage(turn):
    result = {"model": GPT, "input_tokens": turn.input, "input_cached_tokens": turn.read}
    result |= {"output_tokens": turn.output, "num_model_requests": 7}
    return {"data": [{"start_time": turn.time, "results": [result]}]}


HEADERS = {
    codex: [
        codex_line("session_meta", NOON, id="s", cwd="/home/me/shop"),
        codex_line("turn_context", NOON, model=GPT),
    ],
    pi: [{"type": "session", "id": "s", "cwd": "/home/me/shop", "timestamp": iso(NOON)}],
    gemini_cli: [{"sessionId": "s", "projectHash": "abc"}],
    copilot_cli: [copilot_event("session.start", NOON, sessionId="s", context={"cwd": "/me/shop"})],
    kimi_code: [{"type": "metadata", "protocol_version": "1.4"}],
}
JSON = {
    record.__name__: [*HEADERS.get(record, ()), *map(record, TURNS)]
    for record in (
        *(claude_code, codex, pi, gemini_cli, opencode),
        *(opencode_2, claude_stream, claude_event, cline, cline_cli),
        *(copilot_cli, copilot_exit, copilot_span, kimi_code, kimi_cli, amp),
        *(mini_swe_agent, atif, inspect_ai),
        *(otlp, plain_span, langfuse, langsmith),
        *(exchange, litellm, openhands, bedrock, batch, har, claude_trace, cassette),
        *(usage_row, anthropic_usage, openai_usage),
    )
}
"""Each format's records. The last three are the calls."""


def _table(header, row):
    return [header.split(), *map(row, TURNS)]


def _flat(record):
    rows = [record(turn) for turn in TURNS]
    cells = [[json.dumps(v) if isinstance(v, dict) else v for v in row.values()] for row in rows]
    return [list(rows[0]), *cells]


CSV = {
    "usage": _table(
        "ts model tag prompt_tokens cached_tokens completion_tokens",
        lambda t: [iso(t.time), CLAUDE, "café", t.input, t.read, t.output],
    ),
    "anthropic_console": _table(
        "usage_date_utc model_version usage_input_tokens_no_cache "
        "usage_input_tokens_cache_read usage_output_tokens",
        lambda t: [iso(t.time), CLAUDE, t.uncached, t.read, t.output],
    ),
    "openai_dashboard": _table(
        "start_time_iso model num_model_requests input_tokens input_cached_tokens output_tokens",
        lambda t: [iso(t.time), GPT, 7, t.input, t.read, t.output],
    ),
    "cursor": [
        [
            *("Date", "Model", "Input (w/ Cache Write)", "Input (w/o Cache Write)"),
            *("Cache Read", "Output Tokens"),
        ],
        *([iso(t.time), CLAUDE, 0, t.uncached, t.read, t.output] for t in TURNS),
    ],
    "litellm": _flat(litellm),
    "langfuse": [
        ["id", "trace_id", "type", "provided_model_name", "start_time", "usage_details"],
        *_flat(langfuse)[1:],
    ],
}
YAML = yaml.safe_dump(cassette(*TURNS))
TEXTS = {name: lines(records) for name, records in JSON.items()}
TEXTS |= {f"{name}.csv": table(rows) for name, rows in CSV.items()} | {"yaml": YAML}
