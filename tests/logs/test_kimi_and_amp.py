"""What is particular to the logs of Kimi Code, the Kimi CLI and Amp."""

from coldspot.logs import read
from coldspot.model.calls import Usage
from tests.logs.samples import (
    CLAUDE,
    NOON,
    TURNS,
    amp_reply,
    iso,
    kimi_cli,
    kimi_code,
    lines,
    save,
    turns,
)

FIRST, SECOND, THIRD = TURNS


def event(kind, time, **fields):
    return {"type": kind, "time": time * 1000} | fields


def request(time, **fields):
    names = {"provider": "kimi", "model": "kimi-k3", "modelAlias": "mine", "kind": "loop"}
    return event("llm.request", time) | names | fields


def test_a_call_has_the_time_and_model_of_the_request_that_was_answered(log_of):
    usage = kimi_code(FIRST, model="mine")
    end = {"type": "step.end", "usage": usage["usage"], "llmFirstTokenLatencyMs": 1500}
    records = [request(NOON - 900), request(NOON, thinkingEffort="high"), usage]

    [call] = log_of(
        lines([*records, event("context.append_loop_event", NOON + 5, event=end)])
    ).calls

    assert (call.time, call.model, call.first_byte) == (NOON, "kimi-k3", 1.5)
    assert (call.route.provider, call.clues.effort) == ("kimi", "high")


def test_a_summary_is_part_of_the_conversation_and_a_title_is_not(log_of):
    records = [
        kimi_code(FIRST),
        kimi_code(FIRST._replace(time=NOON + 6, uncached=90), usageScope="session"),
        request(NOON + 60, kind="compaction"),
        kimi_code(SECOND, usageScope="session", model="mine"),
        event("context.apply_compaction", NOON + 70),
        kimi_code(THIRD),
    ]

    first, title, summary, after = log_of(lines(records)).calls

    assert (title.parent, summary.parent, after.parent) == ("", first.id, summary.id)
    assert (summary.clues.compacted, after.clues.compacted) == (False, True)


def test_the_path_names_the_session_and_a_fork_adds_only_its_own_calls(tmp_path):
    folder = tmp_path / "wd_my_shop_0123456789ab"
    save(folder / "a/agents/main/wire.jsonl", kimi_code(FIRST))
    save(folder / "a/agents/sub-0/wire.jsonl", kimi_code(SECOND))
    save(folder / "b/agents/main/wire.jsonl", kimi_code(FIRST), kimi_code(THIRD))

    log = read([tmp_path])

    assert (turns(log), log.warnings) == (TURNS, [])
    assert [(call.session, *call.labels.values(), call.parent) for call in log.calls] == [
        ("a", "my_shop", "main", ""),
        ("a", "my_shop", "subagent", ""),
        ("b", "my_shop", "main", log.calls[0].id),
    ]


def test_the_kimi_clis_subagent_counts_once_though_its_own_file_has_it_too(tmp_path):
    passed_on = {"agent_id": "x", "event": kimi_cli(SECOND)["message"]}
    wrapped = {
        "timestamp": SECOND.time + 0.01,
        "message": {"type": "SubagentEvent", "payload": passed_on},
    }
    save(tmp_path / "a/wire.jsonl", kimi_cli(FIRST), wrapped, kimi_cli(THIRD))
    save(tmp_path / "a/subagents/x/wire.jsonl", kimi_cli(SECOND))

    log = read([tmp_path])

    first, second, third = sorted(log.calls, key=lambda call: call.time)
    assert (turns(log), second.task, third.parent) == (TURNS, "a/x", first.id)


def thread(*messages, **fields):
    return {"id": "T-1", "messages": list(messages)} | fields


def test_amps_call_starts_when_its_trace_or_else_the_persons_message_does(log_of):
    asked = {"role": "user", "meta": {"sentAt": NOON * 1000}}
    result = {"role": "user", "content": [{"type": "tool_result"}]}
    summary = {"role": "info", "content": [{"type": "summary"}]}
    trace = {"name": "inference", "startTime": iso(NOON + 40), "endTime": iso(SECOND.time)}
    messages = asked, amp_reply(FIRST), result, amp_reply(SECOND), summary, amp_reply(THIRD)

    calls = log_of(lines([thread(*messages, meta={"traces": [trace]})])).calls

    assert [(call.time, call.clues.user_turn, call.clues.compacted) for call in calls] == [
        (NOON, True, False),
        (NOON + 40, False, False),
        (THIRD.time, False, True),
    ]


def test_amps_writes_on_another_makers_model_are_plain_input(log_of):
    counts = {"inputTokens": 0, "cacheCreationInputTokens": 5000}
    replies = amp_reply(FIRST, model="gpt-5", **counts), amp_reply(SECOND, **counts)

    gpt, claude = log_of(lines([thread(*replies)])).calls

    assert (gpt.usage, claude.usage.write) == (Usage(5000, output=200), 5000)


def test_amps_ledger_dates_a_reply_and_its_other_calls_are_told_of(log_of):
    reply = amp_reply(SECOND, timestamp=None, model=None) | {"messageId": 1}
    entry = {"timestamp": iso(SECOND.time), "model": CLAUDE, "toMessageId": 1}
    entry["tokens"] = {"input": SECOND.uncached, "output": SECOND.output}
    events = [entry | {"operationType": kind} for kind in ("inference", "title-generation")]

    log = log_of(lines([thread(reply, usageLedger={"events": events})]))

    assert (turns(log), log.calls[0].model) == ([SECOND], CLAUDE)
    assert log.warnings[0].startswith("1 of Amp's calls")


def test_amps_fork_adds_only_its_own_calls(tmp_path):
    save(tmp_path / "1", thread(amp_reply(FIRST), amp_reply(SECOND)))
    save(tmp_path / "2", thread(amp_reply(FIRST), amp_reply(THIRD), id="T-2"))

    log = read([tmp_path])

    assert (turns(log), log.calls[2].parent) == (TURNS, log.calls[0].id)
