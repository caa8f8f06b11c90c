"""Logs that are hard to analyse: interleaved conversations with a shared start, a third faulty.

A generator fills a folder, and returns what a tool that read all of it must have counted.
"""

import csv
import gzip
import json
import re
import shutil
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks import SHARED_DATA, WORK
from tests.support.provider import OPUS, Provider
from tests.support.traffic import START, agent_loop, exchanges, marked, prose, text

CONTENT_FAULTS = [
    ("volatile_text", {"timestamp": "system"}),
    ("block_removed", {"reminder": "deleted"}),
    ("tools_reordered", {"tools": "shuffled"}),
    ("history_trimmed", {"history": "window"}),
    ("keys_reordered", {"keys": "arguments"}),
    ("marker_too_early", {"markers": "system"}),
    ("history_edited", {"history": "edited"}),
]
COUNTED_FAULTS = [
    {"markers": "none"},
    {"timestamp": "system"},
    {"markers": "system"},
    {"pause": 420},
]


class Truth(NamedTuple):
    calls: int
    cache_read: int
    output: int
    causes: list[str]
    """Causes that the report must name."""


class Workload(NamedTuple):
    path: Path
    truth: Truth
    bytes: int


def prepare(generate: Callable[..., Truth], size, *options):
    """The workload, generated unless an earlier run left it."""
    folder = WORK / "-".join(map(str, (generate.__name__, max(1, round(size)), *options)))
    logs, truth = folder / "projects", folder / "truth.json"  # ccusage looks in "projects".
    if not truth.exists():
        shutil.rmtree(folder, ignore_errors=True)
        logs.mkdir(parents=True)
        truth.write_text(json.dumps(generate(logs, max(1, round(size)), *options)))
    files = [path for path in logs.rglob("*") if path.is_file()]
    return Workload(
        files[0] if len(files) == 1 else logs,
        Truth(*json.loads(truth.read_text())),
        sum(path.stat().st_size for path in files),
    )


def _write_exchanges(folder, traffic, causes, lines_per_file=None):
    lines, read, output = exchanges(traffic), 0, 0
    for first in range(0, len(traffic), lines_per_file or len(traffic)):
        with (folder / f"{first}.jsonl").open("w") as file:
            for line in islice(lines, lines_per_file):
                file.write(json.dumps(line) + "\n")
                read += line["response"]["usage"]["cache_read_input_tokens"]
                output += line["response"]["usage"]["output_tokens"]
    return Truth(len(traffic), read, output, sorted(causes))


def bodies(folder, conversations):
    """30-turn tool loops of about 5 MB each, some twenty at a time, with no session ids."""
    traffic, causes, faults = [], set(), cycle(CONTENT_FAULTS)
    for i in range(conversations):
        cause, fault = next(faults) if i % 3 == 2 else (None, {})
        causes.add(cause)
        switches = {"markers": "system+auto", "result_tokens": 1100 + i % 5 * 150, **fault}
        traffic += agent_loop(30, seed=i, start=31 * i, **switches)
    return _write_exchanges(folder, traffic, causes - {None})


def one_conversation(folder, turns):
    """Short turns, of which the last third each lose a reminder."""
    chat = {"markers": "system+auto", "user_every": 1, "result_tokens": 10}
    healthy = turns * 2 // 3
    traffic = agent_loop(healthy, **chat) + agent_loop(turns, reminder="deleted", **chat)[healthy:]
    return _write_exchanges(folder, traffic, ["block_removed"])


def _chats(count, turns, system_tokens, start_every):
    shared = {"tools": [], "system": [marked(text(prose("system", system_tokens)))]}
    chat = {"user_every": 1, "result_tokens": 20}
    traffic = []
    for i in range(count):
        reminder = "deleted" if i % 3 == 2 else None
        requests = agent_loop(turns, seed=i, start=start_every * i, reminder=reminder, **chat)
        traffic += [replace(request, body=request.body | shared) for request in requests]
    return traffic


def chats(folder, count):
    """Three turns each, on one system prompt. As many are live at a time, whatever the count."""
    return _write_exchanges(folder, _chats(count, 3, 870, 1.3), ["block_removed"])


def stamped_chats(folder, count):
    """The same, all with the time at the start of the system prompt."""
    system = prose("system", 870)

    def stamped(request):
        now = START + timedelta(seconds=request.time)
        blocks = [marked(text(f"Current time: {now:%Y-%m-%d %H:%M:%S.%f}\n{system}"))]
        return replace(request, body=request.body | {"system": blocks})

    traffic = list(map(stamped, _chats(count, 3, 870, 1.3)))
    return _write_exchanges(folder, traffic, ["block_removed", "volatile_text"])


def short_conversations(folder, count):
    return _write_exchanges(folder, _chats(count, 2, 600, 1.3), ["block_removed"])


def small_files(folder, count):
    return _write_exchanges(folder, _chats(count, 2, 600, 30), ["block_removed"], 2)


def tenants(folder, count):
    """A three-turn chat for each. Its own tool stands before the system prompt that all share."""
    common = [_small_tool(f"tool_{i}") for i in range(4)]
    system = [text(prose("system", 900))]
    chat = {"user_every": 1, "result_tokens": 90, "pause": 3}
    traffic = []
    for i in range(count):
        own = {"tools": [*common, _small_tool(f"crm_{i}")], "system": system}
        requests = agent_loop(3, seed=i, start=10 * i, **chat)
        traffic += [replace(request, body=request.body | own) for request in requests]
    return _write_exchanges(folder, traffic, [])


def _small_tool(name):
    return {"name": name, "description": prose(name, 50), "input_schema": {"type": "object"}}


def transcripts(folder, copies, padding=0):
    """The public Claude Code sessions, with new ids. `padding` lengthens each tool result."""
    source = SHARED_DATA / "logs"
    if not source.is_dir():
        raise FileNotFoundError(f"the public transcripts are not in {source}")
    uuid = r"[0-9a-f]{4}(?=[0-9a-f]{4}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    ids = re.compile(rf'{uuid}|(?<="msg_)|(?<="req_)|(?<="agentId":")')
    with (source / "EXPECTED.tsv").open() as file:
        rows = [
            r for r in csv.DictReader(file, delimiter="\t") if r["file"].startswith("claude-code/")
        ]
    for row in rows:
        with (gzip.open if row["file"].endswith(".gz") else open)(
            source / row["file"], "rb"
        ) as file:
            content = file.read().decode()
        result = '"type":"tool_result",'
        pieces = ids.split(
            content.replace(result + '"content":"', result + '"content":"' + "x" * padding)
        )
        name = row["file"].removeprefix("claude-code/").removesuffix(".gz")
        for copy in (f"{i:04x}" for i in range(copies)):
            path = folder / f"{copy}-{ids.sub(copy, name)}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(copy.join(pieces).encode())
    totals = (
        copies * sum(int(row[key]) for row in rows) for key in ("calls", "cache_read", "output")
    )
    return Truth(*totals, ["expired", "rewritten"])


class Counted(NamedTuple):
    seconds: float
    conversation: int
    input: int
    read: int
    write: int
    output: int


def _counted_calls(count):
    """In order of time: a few billed loops, repeated with system prompts of other sizes."""
    loops = []
    for switches in (each for fault in COUNTED_FAULTS for each in ({}, {}, fault)):
        provider = Provider()
        loops.append([(r.time, provider.count(r)) for r in agent_loop(20, **switches)])
    calls = []
    for i, loop in enumerate(islice(cycle(loops), -(-count // 20))):
        more = i * 37 % 4001
        for time, tokens in loop:
            read = tokens.read and tokens.read + more
            write = tokens.write_short + (more if tokens.write_short and not read else 0)
            calls.append(Counted(19 * i + time, i, sum(tokens) + more, read, write, 60 + i % 50))
    calls = sorted(calls[:count])
    return calls, Truth(count, sum(c.read for c in calls), sum(c.output for c in calls), [])


def spans(folder, count):
    """One OTLP JSON document, a trace to a conversation. Every span is a model call."""

    def attribute(key, value):
        return {
            "key": key,
            "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)},
        }

    def span(number, call):
        start = int(START.timestamp() + call.seconds) * 10**9
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.model": OPUS,
            "gen_ai.response.id": f"msg_{number}",
            "gen_ai.usage.input_tokens": call.input,
            "gen_ai.usage.cache_read.input_tokens": call.read,
            "gen_ai.usage.cache_creation.input_tokens": call.write,
            "gen_ai.usage.output_tokens": call.output,
        }
        return {
            "traceId": f"{call.conversation + 1:032x}",
            "spanId": f"{number:016x}",
            "name": f"chat {OPUS}",
            "kind": 3,
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(start + 4 * 10**9),
            "attributes": [attribute(*pair) for pair in attributes.items()],
        }

    calls, truth = _counted_calls(count)
    scope = {"scope": {"name": "agent"}, "spans": [span(*pair) for pair in enumerate(calls, 1)]}
    resource = {
        "resource": {"attributes": [attribute("service.name", "agent")]},
        "scopeSpans": [scope],
    }
    (folder / "spans.json").write_text(json.dumps({"resourceSpans": [resource]}))
    return truth._replace(causes=["expired", "marker_too_early", "prefix_churn"])


def usage_rows(folder, count):
    """A gateway's CSV for 30 teams, with no session ids."""
    return _write_rows(
        folder, count, "prefix_hash", lambda conversation: f"{conversation % 60:064x}"
    )


def session_rows(folder, count):
    """The same, with session ids. As many sessions are live at a time, whatever the count."""
    return _write_rows(folder, count, "session_id", lambda conversation: f"s-{conversation:08x}")


def _write_rows(folder, count, last_column, value_for):
    calls, truth = _counted_calls(count)
    with (folder / "usage.csv").open("w") as file:
        file.write("ts,provider,model,prompt_tokens,cached_tokens,cache_write_tokens,")
        file.write(f"completion_tokens,request_id,tag,{last_column}\n")
        for number, (seconds, i, *tokens) in enumerate(calls):
            row = [(START + timedelta(seconds=seconds)).isoformat(), "anthropic", OPUS, *tokens]
            row += [f"req_{number}", f"team-{i % 30}", value_for(i)]
            file.write(",".join(map(str, row)) + "\n")
    return truth._replace(causes=["prefix_churn"])
