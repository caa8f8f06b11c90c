"""Coding agents' transcripts: each call once, linked to the one it follows."""

import pytest

from coldspot.apis import read_usage
from coldspot.logs import read
from coldspot.model.calls import Usage
from tests.logs import samples
from tests.logs.samples import (
    HEADERS,
    NOON,
    TURNS,
    claude_code,
    codex,
    codex_line,
    gemini_cli,
    iso,
    lines,
    opencode,
    pi,
    save,
    turns,
)

FIRST, SECOND, THIRD = TURNS


def user(uuid, parent, time, content="hi", **fields):
    line = {"type": "user", "sessionId": "s", "uuid": uuid, "parentUuid": parent}
    return line | {"timestamp": iso(time), "message": {"content": content}} | fields


def with_usage(usage, **message):
    return claude_code(
        FIRST, message={"id": "m", "model": "claude-opus-5-5", "usage": usage} | message
    )


def test_a_response_on_several_lines_is_one_call_with_its_largest_output(log_of):
    blocks = [claude_code(FIRST._replace(output=n), uuid=f"u{n}") for n in (1, 200, 7)]

    assert turns(log_of(lines(blocks))) == [FIRST]


def test_copies_in_resumes_side_questions_and_progress_lines_count_once(tmp_path):
    line = claude_code(FIRST, requestId="r1")
    progress = {"type": "progress", "data": {"message": claude_code(THIRD)}}
    synthetic = with_usage({"input_tokens": 0}, model="<synthetic>")
    save(tmp_path / "a-btw.jsonl", line | {"requestId": "r2", "isSidechain": True, "agentId": "x"})
    save(tmp_path / "main.jsonl", line, progress, synthetic)
    save(tmp_path / "resumed.jsonl", line | {"sessionId": "t"}, claude_code(SECOND))

    log = read([tmp_path])

    assert (turns(log), log.warnings) == ([FIRST, SECOND], [])
    assert {call.labels["agent"] for call in log.calls} == {"main"}


COUNTS = {"input_tokens": 2, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
COUNTS |= {"output_tokens": 9, "cache_creation": {"ephemeral_1h_input_tokens": 20}}
PASS = COUNTS | {"type": "message"}


@pytest.mark.parametrize(
    ("more", "usage", "summed"),
    [
        ({}, Usage(2, 60, 30, 20, 9, True, True), False),
        (
            {"iterations": [PASS], "server_tool_use": {"web": 0}},
            Usage(2, 60, 30, 20, 9, True, True),
            False,
        ),
        ({"cache_creation": None}, Usage(2, 60, 30, 0, 9), False),
        (
            {"server_tool_use": {"web_search_requests": 1}},
            Usage(2, 60, 30, 20, 9, True, True),
            True,
        ),
        ({"iterations": [PASS | {"type": "compaction"}, PASS]}, Usage(4, 120, 60, 40, 18), True),
    ],
)
def test_claude_codes_usage_is_read_as_any_anthropic_usage(log_of, more, usage, summed):
    terms = {"speed": "fast", "inference_geo": "us", "service_tier": "priority"}

    [call] = log_of(lines([with_usage(COUNTS | terms | more)])).calls

    assert (call.usage, call.clues.summed) == (usage, summed)
    assert call.usage == read_usage(COUNTS | more)
    assert (call.route.speed, call.route.geo, call.route.tier) == ("fast", "us", "priority")


def test_claude_code_tells_the_platform_the_reason_and_its_labels(log_of):
    reason = {"cache_miss_reason": {"type": "tools_changed"}}
    line = with_usage(COUNTS, id="msg_bdrk_1", diagnostics=reason)
    line |= {"cwd": "C:\\work\\shop\\", "gitBranch": "main", "version": "2.1.0"}

    [call] = log_of(lines([line])).calls

    assert (call.route.provider, call.clues.miss_reason) == ("bedrock", "tools_changed")
    assert call.labels == {"project": "shop", "branch": "main", "version": "2.1.0", "agent": "main"}


def test_a_call_follows_its_parent_in_the_tree_and_starts_with_its_input(log_of):
    result = [{"type": "tool_result"}]
    boundary = {"type": "system", "subtype": "compact_boundary", "logicalParentUuid": FIRST.id}
    records = [
        user("u1", None, NOON),
        claude_code(FIRST, parentUuid="u1"),
        user("u2", FIRST.id, NOON + 60, result),
        claude_code(SECOND, parentUuid="u2"),
        boundary | {"uuid": "b"},
        user("rewound", "b", NOON + 120),
        claude_code(THIRD, parentUuid="rewound"),
    ]

    calls = log_of(lines(records)).calls

    assert [(c.time - NOON, c.parent, c.clues.user_turn, c.clues.compacted) for c in calls] == [
        (0, "", True, False),
        (60, FIRST.id, False, False),
        (120, FIRST.id, True, True),
    ]


@pytest.mark.parametrize(("tool", "expected"), [("ToolSearch", True), ("Grep", False)])
def test_only_the_call_after_a_tool_search_is_marked(log_of, tool, expected):
    use = {"type": "tool_use", "name": tool, "input": {"pattern": "ToolSearch"}}
    search = samples.response(FIRST) | {"content": [use]}
    records = [
        claude_code(FIRST, uuid="search", message=search),
        claude_code(FIRST, parentUuid="search"),  # Another tool, in parallel.
        user("u1", "search", NOON + 59, [{"type": "tool_result"}]),
        user("u2", FIRST.id, NOON + 60, [{"type": "tool_result"}]),
        claude_code(SECOND, parentUuid="u2"),
        claude_code(THIRD, parentUuid=SECOND.id),
    ]

    calls = log_of(lines(records)).calls

    assert [call.clues.after_tool_search for call in calls] == [False, expected, False]


def test_each_sub_agent_is_a_task_of_its_parents_session(log_of):
    records = [
        claude_code(FIRST),
        claude_code(SECOND, isSidechain=True),
        claude_code(THIRD, isSidechain=True, agentId="a"),
    ]

    calls = log_of(lines(records)).calls

    assert (len({call.task for call in calls}), {call.session for call in calls}) == (3, {"s"})
    assert [call.labels["agent"] for call in calls] == ["main", "subagent", "subagent"]


def test_repeated_and_empty_codex_counts_are_no_calls(log_of):
    empty = codex_line("event_msg", NOON + 6, type="token_count", info=None)
    repeat = codex(FIRST) | {"timestamp": iso(NOON + 7)}

    log = log_of(lines([*HEADERS[codex], codex(FIRST), empty, repeat, codex(SECOND)]))

    assert (turns(log), log.warnings) == ([FIRST, SECOND], [])
    assert [(call.model, call.labels["project"]) for call in log.calls] == [("gpt-5.6", "shop")] * 2


def test_a_codex_count_without_its_own_usage_is_the_step_in_the_totals(log_of):
    records = [codex(turn) for turn in TURNS]
    for record in records:
        del record["payload"]["info"]["last_token_usage"]

    assert turns(log_of(lines(records))) == TURNS


@pytest.mark.parametrize("ids", [("p", "c", "t1", "t2"), [f"019d7e3{n}-0000-7000" for n in "0213"]])
def test_a_codex_fork_counts_only_its_own_calls(tmp_path, ids):
    parent, child, old_turn, new_turn = ids
    history = [
        codex_line("session_meta", NOON, id=parent),
        codex_line("turn_context", NOON, model="gpt-5.6", turn_id=old_turn),
        codex(FIRST),
        codex(SECOND),
    ]
    save(tmp_path / "parent.jsonl", *history)
    save(tmp_path / "archived/parent.jsonl", *history)
    fork = save(
        tmp_path / "fork.jsonl",
        codex_line("session_meta", NOON + 100, id=child, forked_from_id=parent),
        *(line | {"timestamp": iso(NOON + 100)} for line in history),
        codex_line("event_msg", NOON + 110, type="task_started", turn_id=new_turn),
        codex(THIRD),
    )

    assert (turns(read([fork])), turns(read([tmp_path]))) == ([THIRD], TURNS)


def test_pi_passes_over_aborted_calls_and_a_branchs_copy(tmp_path):
    aborted = pi(samples.Turn(NOON + 9, 0, 0, 0))
    effort = {"type": "thinking_level_change", "thinkingLevel": "high", "timestamp": iso(NOON + 20)}
    compaction = {"type": "compaction", "timestamp": iso(NOON + 30)}
    save(tmp_path / "a.jsonl", *HEADERS[pi], pi(FIRST), aborted, effort, compaction, pi(SECOND))
    save(tmp_path / "b.jsonl", HEADERS[pi][0] | {"id": "branch"}, pi(FIRST), pi(THIRD))

    log = read([tmp_path])

    assert turns(log) == TURNS
    assert [(c.session, c.clues.effort, c.clues.compacted) for c in log.calls] == [
        ("s", "", False),
        ("s", "high", True),
        ("branch", "", False),
    ]


def test_gemini_clis_last_version_of_a_message_holds(log_of):
    early = gemini_cli(FIRST._replace(output=60))
    update = {"$set": {"lastUpdated": iso(NOON)}}

    log = log_of(lines([*HEADERS[gemini_cli], early, update, gemini_cli(FIRST)]))

    assert (turns(log), log.warnings) == ([FIRST], [])


def test_a_gemini_cli_chat_may_be_one_document(log_of):
    chat = HEADERS[gemini_cli][0] | {"messages": [gemini_cli(turn) for turn in TURNS]}

    assert turns(log_of(lines([chat]))) == TURNS


def test_opencodes_export_and_stored_messages_overlap(tmp_path):
    messages = [{"info": opencode(turn), "parts": []} for turn in TURNS]
    save(tmp_path / "export.json", {"info": {"id": "s"}, "messages": messages})
    save(tmp_path / "storage/message/s/1.json", opencode(FIRST))

    assert turns(read([tmp_path])) == TURNS


@pytest.mark.parametrize(("total", "output"), [(130, 30), (120, 20)])
def test_opencodes_total_tells_whether_the_output_holds_the_reasoning(log_of, total, output):
    tokens = {"input": 100, "output": 20, "reasoning": 10, "total": total}

    [call] = log_of(lines([opencode(FIRST, tokens=tokens)])).calls

    assert call.usage.output == output


def pi_session(*entries):
    return lines([*HEADERS[pi], *entries])


def test_pis_ping_is_a_call_of_the_conversation(log_of):
    usage = {"input": 0, "cacheRead": 5000, "output": 1}
    ping = {"type": "usage", "kind": "cache_warm", "timestamp": iso(NOON + 30), "usage": usage}

    first, warm, second = log_of(pi_session(pi(FIRST), ping, pi(SECOND))).calls

    assert (warm.model, warm.usage) == (first.model, Usage(0, 5000, output=1))
    assert (warm.parent, second.parent) == (first.id, warm.id)


@pytest.mark.parametrize("kind", ["compaction", "branch_summary"])
def test_pis_summary_is_billed_on_the_sessions_model_beside_the_conversation(log_of, kind):
    entry = {"type": kind, "timestamp": iso(NOON + 30), "usage": {"input": 900, "output": 70}}

    first, summary, second = log_of(pi_session(pi(FIRST), entry, pi(SECOND))).calls

    assert (summary.model, summary.usage) == (first.model, Usage(900, output=70))
    assert (second.parent, second.clues.compacted) == (first.id, kind == "compaction")


@pytest.mark.parametrize(("usd", "is_known"), [(0.0007, True), (0, True), (0.0001, False)])
def test_pis_tool_is_billed_on_the_sessions_model_unless_its_rate_differs(log_of, usd, is_known):
    reply = pi(FIRST)
    reply["message"]["usage"]["cost"] = {"output": FIRST.output * 0.00001}
    result = {"role": "toolResult", "usage": {"input": 900, "output": 70, "cost": {"output": usd}}}
    entry = {"type": "message", "timestamp": iso(NOON + 30), "message": result}

    log = log_of(pi_session(reply, entry, pi(SECOND)))

    first, tools, second = log.calls
    assert (tools.usage, log.warnings) == (Usage(900, output=70), [])
    assert (tools.model, second.parent) == (first.model if is_known else "unknown", first.id)


def test_pis_thinking_level_takes_effect_with_the_next_message_of_a_person(log_of):
    def level(name, time):
        return {"type": "thinking_level_change", "thinkingLevel": name, "timestamp": iso(time)}

    def person(time):
        return {"type": "message", "timestamp": iso(time), "message": {"role": "user"}}

    entries = [level("off", NOON + 1), person(NOON + 2), level("high", NOON + 6), pi(FIRST)]
    entries += [pi(SECOND), person(NOON + 100), pi(THIRD)]

    calls = log_of(pi_session(*entries)).calls

    assert [call.clues.effort for call in calls] == ["off", "off", "high"]


def codex_record(turn):
    usage = codex(turn)["payload"]["info"]["last_token_usage"]
    return codex_line("token_usage_record", turn.time, response_id=turn.id, usage=usage)


@pytest.mark.parametrize("order", [1, -1])
def test_codex_logs_a_call_twice_and_a_compaction_once(log_of, order):
    records = [
        *[codex_record(FIRST), codex(FIRST)][::order],
        codex_record(SECOND),
        codex_line("compacted", THIRD.time),
        *[codex_record(THIRD), codex(THIRD, before=[FIRST])][::order],
    ]

    log = log_of(lines([*HEADERS[codex], *records]))

    assert (turns(log), log.warnings) == (TURNS, [])
    assert [call.clues.compacted for call in log.calls] == [False, False, True]
