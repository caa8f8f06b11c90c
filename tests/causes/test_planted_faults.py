"""Each fault is named and placed, and its saving is what the provider bills less for its fix."""

# The tables read best with one case to a line.
# ruff: noqa: E501

import re
from dataclasses import replace
from functools import partial
from unittest.mock import ANY

import pytest
from pytest import approx

import coldspot
from tests.support.command import coldspot_json
from tests.support.provider import GPT_5_4, HAIKU, OPUS, SONNET, Provider, bill
from tests.support.traffic import (
    EXTRA_TOOLS,
    TOOLS,
    agent_loop,
    exchanges,
    lone_calls,
    questions,
    with_fields,
    write_lines,
    write_log,
)
from tests.support.wire import convert

OPENROUTER = "anthropic/claude-opus-5.5"
loop = agent_loop


def on(api, generator=loop, model=None):
    return lambda **switches: convert(generator(**switches), api, model)


def ending_with(**fields):
    return with_fields(loop(), lambda i: fields if i == 11 else {})


def workers(wait=0):
    first, *others = questions(markers="shared", pause=0)
    return [first, *(replace(request, time=wait) for request in others)]


def keyed(key=lambda i: "app"):
    return with_fields(convert(loop(), "responses"), lambda i: {"prompt_cache_key": key(i)})


def routed(deployments=1):
    return [replace(r, scope=f"deployment-{i % deployments}") for i, r in enumerate(loop())]


def repeated_on_gemini(times):
    [request] = convert(questions(1), "gemini")
    return [replace(request, time=10 * i) for i in range(times)]


def switching(model=OPUS):
    return with_fields(loop(), lambda i: {"model": model} if 4 <= i < 8 else {})


typing = partial(loop, user_every=3)
marked_last = partial(loop, markers="last")
wide = partial(loop, notes=25)
slow = partial(loop, pause=420)
static = partial(loop, markers="tools+system")
unmarked = partial(loop, markers="none")

# name: cause, path, generator, the fault's switches, the fix's switches
# fmt: off
FAULTS = {
    "a time in the system prompt": ("volatile_text", "system[0]", loop, {"timestamp": "system"}, {"timestamp": "last"}),
    "a git status at the head": ("volatile_text", "messages[0].content[0]", typing, {"status": "head"}, {"status": "last"}),
    "new ids for old tool calls": ("volatile_text", "messages[1].content[1]", loop, {"ids": "regenerated"}, {}),
    "a billing line that Bedrock keeps": ("volatile_text", "system[0]", on("converse"), {"billing_line": True}, {}),
    "arguments serialised anew": ("keys_reordered", "messages[1].content[1]", loop, {"keys": "arguments"}, {}),
    "arguments serialised anew, in a string": ("keys_reordered", "messages[2].tool_calls[0]", on("chat", model=OPENROUTER), {"keys": "arguments"}, {}),
    "schema properties shuffled": ("keys_reordered", "tools[0]", loop, {"keys": "schemas"}, {}),
    "tools from a hash map": ("tools_reordered", "tools[0]", loop, {"tools": "shuffled"}, {}),
    "one tool swapped for another": ("tools_changed", "tools[6]", loop, {"tools": "changing"}, {"tools": "all"}),
    "tools cut to one for the last call": ("tools_changed", "tools[1]", ending_with, {"tools": TOOLS[:1]}, {}),
    "a tool forced on the last call": ("setting_changed", "tool_choice", ending_with, {"tool_choice": {"type": "any"}}, {}),
    "effort changed": ("setting_changed", "output_config.effort", loop, {"effort": "changing"}, {}),
    "another model at the same price": ("setting_changed", "model", switching, {"model": "claude-opus-5-6"}, {}),
    "a new cache key for each request": ("setting_changed", "prompt_cache_key", keyed, {"key": str}, {}),
    "spread over deployments": ("setting_changed", ANY, routed, {"deployments": 3}, {}),
    "old results shortened": ("history_edited", "messages[2].content[0]", loop, {"history": "edited"}, {}),
    "a sliding window": ("history_trimmed", "messages[1].content[0]", loop, {"history": "window"}, {}),
    "a reminder deleted": ("block_removed", "messages[0].content[1]", loop, {"reminder": "deleted"}, {"reminder": "kept"}),
    "a marked reminder moved": ("block_removed", "messages[0].content[1]", marked_last, {"reminder": "deleted"}, {"reminder": "kept"}),
    "thinking dropped at a user turn": ("block_removed", "messages[1].content[0]", typing, {"thinking": "dropped"}, {"thinking": "kept once sent"}),
    "no marker": ("no_marker", ANY, loop, {"markers": "none"}, {}),
    "no marker on a shared context": ("no_marker", ANY, questions, {"markers": "none"}, {"markers": "shared"}),
    "only tools and system marked": ("marker_too_early", ANY, static, {}, {"markers": "tools+system+auto"}),
    "the question marked": ("marker_too_late", ANY, questions, {}, {"markers": "shared"}),
    "context and question in one string": ("marker_too_late", ANY, questions, {"joined": True}, {"markers": "shared"}),
    "28 blocks in a turn": ("lookback_exceeded", ANY, wide, {}, {"markers": "previous+auto"}),
    "one-off prompts marked": ("unread_write", ANY, lone_calls, {}, {"markers": "none"}),
    "seven-minute pauses": ("expired", ANY, slow, {}, {"ttl": "1h"}),
    "a needless hour": ("ttl_too_long", ANY, loop, {"ttl": "1h"}, {}),
    "workers started at once": ("parallel_race", ANY, workers, {}, {"wait": 1}),
    "Sonnet: a time": ("volatile_text", "system[0]", partial(loop, model=SONNET), {"timestamp": "system"}, {"timestamp": "last"}),
    "Converse: no cache point": ("no_marker", ANY, on("converse"), {"markers": "none"}, {}),
    "Converse: tools shuffled": ("tools_reordered", "toolConfig.tools[0]", on("converse"), {"tools": "shuffled"}, {}),
    "OpenRouter: no marker": ("no_marker", ANY, on("chat", model=OPENROUTER), {"markers": "none"}, {}),
    "GPT-5.6: one explicit breakpoint": ("marker_too_early", ANY, on("responses"), {"markers": "system"}, {"markers": "system+auto"}),
    "GPT-5.6: no breakpoint after the context": ("marker_too_late", ANY, on("responses", questions), {}, {"markers": "shared"}),
    "GPT-5.6: one-off prompts": ("unread_write", ANY, on("chat", lone_calls), {}, {"markers": "none"}),
    "GPT-5.6: a time": ("volatile_text", "messages[0].content[0]", on("chat"), {"timestamp": "system"}, {"timestamp": "last", "markers": "previous+last"}),
    "GPT-5.6: 45-minute pauses": ("expired", ANY, on("responses", partial(loop, pause=2700)), {}, {"ttl": "1h"}),
}

# The causes, the faults' switches, and the fixes' switches
SEVERAL = [
    ("tools_reordered keys_reordered", {"tools": "shuffled", "keys": "schemas"}, {}),
    ("volatile_text tools_reordered", {"timestamp": "system", "tools": "shuffled"}, {"timestamp": "last"}),
    ("volatile_text no_marker", {"timestamp": "system", "markers": "none"}, {"timestamp": "last"}),
    ("block_removed expired", {"reminder": "deleted", "pause": 420}, {"reminder": "kept", "pause": 420, "ttl": "1h"}),
    ("keys_reordered ttl_too_long", {"keys": "arguments", "ttl": "1h"}, {}),
    ("setting_changed marker_too_early", {"effort": "changing", "markers": "system"}, {}),
    ("volatile_text keys_reordered", {"ids": "regenerated", "keys": "arguments"}, {}),
    ("keys_reordered history_trimmed", {"keys": "schemas", "history": "window"}, {}),
    ("keys_reordered tools_changed volatile_text", {"keys": "schemas", "tools": "changing", "ids": "regenerated"}, {"tools": "all"}),
    ("history_edited marker_too_early", {"history": "edited", "markers": "system", "result_tokens": 600}, {"result_tokens": 600}),
    ("volatile_text tools_reordered block_removed", {"timestamp": "system", "tools": "shuffled", "reminder": "deleted"}, {"timestamp": "last", "reminder": "kept"}),
    ("tools_reordered history_trimmed no_marker", {"tools": "shuffled", "history": "window", "markers": "none"}, {}),
    ("keys_reordered tools_changed expired", {"keys": "schemas", "tools": "changing", "pause": 420}, {"tools": "all", "pause": 420, "ttl": "1h"}),
]
# fmt: on


def causes(report):
    return sorted(finding.cause for finding in report.findings)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_placed_and_priced(name, report_of):
    cause, path, generate, fault, fix = FAULTS[name]
    broken, fixed = generate(**fault), generate(**fix)

    report = report_of(broken)

    assert [(finding.cause, finding.path) for finding in report.findings] == [(cause, path)]
    assert report.totals.cost_usd == approx(bill(broken))
    assert report.findings[0].saving_usd == approx(bill(broken) - bill(fixed), rel=0.05)
    assert report.findings[0].evidence == "content"


@pytest.mark.parametrize("name", FAULTS)
def test_the_fixed_traffic_has_no_finding(name, report_of):
    _, _, generate, _, fix = FAULTS[name]
    assert causes(report_of(generate(**fix))) == []


@pytest.mark.parametrize(("named", "faults", "fixes"), SEVERAL, ids=[row[0] for row in SEVERAL])
def test_several_faults_at_once_are_all_named(named, faults, fixes, report_of):
    report = report_of(loop(**faults))

    assert causes(report) == sorted(named.split())
    assert report.totals.saving_usd == approx(bill(loop(**faults)) - bill(loop(**fixes)), rel=0.05)


def test_faults_that_hide_each_other_share_the_saving_and_name_each_other(report_of):
    one, other = report_of(loop(timestamp="system", tools="shuffled")).findings

    assert (one.fix_with, other.fix_with) == ([other.id], [one.id])
    assert min(one.saving_usd, other.saving_usd) > 0


@pytest.mark.parametrize("faulty", [{2}, {1, 2, 4}], ids=["one", "three"])
@pytest.mark.parametrize(
    ("cause", "fault", "fix"),
    [
        ("volatile_text", {"timestamp": "system"}, {"timestamp": "last"}),
        ("block_removed", {"reminder": "deleted"}, {"reminder": "kept"}),
        ("keys_reordered", {"keys": "arguments"}, {}),
        ("tools_reordered", {"tools": "shuffled"}, {}),
        ("marker_too_early", {"markers": "system"}, {}),
    ],
)
def test_faulty_conversations_among_healthy_ones_are_one_finding(
    cause, fault, fix, faulty, report_of
):
    def fleet(switches):
        healthy = partial(loop, 8, markers="system+auto")
        loops = [healthy(seed=i, start=3 * i, **switches if i in faulty else {}) for i in range(6)]
        return [request for each in loops for request in each]

    report = report_of(fleet(fault))

    assert causes(report) == [cause]
    assert report.totals.conversations == 6
    assert report.totals.saving_usd == approx(bill(fleet(fault)) - bill(fleet(fix)), rel=0.05)


@pytest.mark.parametrize(
    ("api", "model"), [("chat", GPT_5_4), ("responses", GPT_5_4), ("gemini", None)]
)
def test_an_automatic_cache_is_worth_what_the_log_shows_of_it(api, model, report_of):
    def traffic(timestamp):
        healthy = unmarked(seed=1, app=1, start=5)
        return convert(healthy + unmarked(timestamp=timestamp), api, model)

    [finding] = report_of(traffic("system")).findings

    assert finding.cause == "volatile_text"
    assert finding.saving_usd == approx(bill(traffic("system")) - bill(traffic("last")), rel=0.05)


def test_placeholder_tools_swapped_for_real_ones(report_of):
    stubs = [{**tool, "description": "Not loaded."} for tool in TOOLS]
    traffic = with_fields(loop(), lambda i: {"tools": stubs} if i < 6 else {})

    assert [(f.cause, f.path) for f in report_of(traffic).findings] == [
        ("tools_changed", "tools[0]")
    ]


def test_a_fork_with_its_own_tools_and_system_prompt(report_of):
    child = with_fields(loop(app=1)[8:], lambda i: {"tools": EXTRA_TOOLS})

    assert "tools_changed" in causes(report_of(loop(8) + child))


def test_a_fork_with_its_own_cache_key(report_of):
    [finding] = report_of(keyed(lambda i: "parent" if i < 8 else "fork")).findings

    assert (finding.cause, finding.path) == ("setting_changed", "prompt_cache_key")


def test_another_response_schema_on_gemini(report_of):
    def schema(i):
        return {"generationConfig": {"responseSchema": {"type": "STRING", "enum": [f"kind {i}"]}}}

    [finding] = report_of(with_fields(repeated_on_gemini(4), schema)).findings

    assert (finding.cause, finding.path) == ("setting_changed", "generationConfig.responseSchema")


def test_a_router_that_names_its_upstreams(log):
    lines = list(exchanges(convert(routed(2), "chat", OPENROUTER)))
    for i, line in enumerate(lines):
        del line["scope"]
        line["response"]["provider"] = ("Anthropic", "Google")[i % 2]

    assert causes(coldspot.analyze(write_lines(log, lines))) == ["setting_changed"]


def test_markers_lost_behind_the_log(log):
    billed = zip(exchanges(unmarked()), loop(), strict=True)
    write_lines(log, [{**line, "request": request.body} for line, request in billed])

    [finding] = coldspot.analyze(log).findings

    assert finding.cause == "no_marker"
    assert re.search("lost|drop|strip", finding.fix)
    assert finding.saving_usd == approx(bill(unmarked()) - bill(loop()), rel=0.05)


def test_going_back_to_an_earlier_effort_reads_its_old_entry(log):
    traffic = with_fields(
        loop(8), lambda i: {"output_config": {"effort": "max" if i in (3, 4) else "low"}}
    )

    calls = coldspot_json("explain", write_log(log, traffic))["calls"]

    assert calls[3]["breaks"] == [{"cause": "setting_changed", "path": "output_config.effort"}]
    assert calls[5]["predicted"]["cache_read"] == calls[5]["observed"]["cache_read"] > 8000


def test_a_prefix_below_the_minimum_saves_nothing(report_of):
    [finding] = report_of(questions(model=HAIKU, markers="shared", tokens=3264)).findings

    assert (finding.cause, finding.saving_usd) == ("below_minimum", 0)


def test_gemini_missing_five_identical_requests_is_the_providers_miss(log):
    provider = Provider(reliability=0)
    same = repeated_on_gemini(6)
    lines = list(exchanges(same[:5], provider))
    provider.reliability = 1
    lines += exchanges(same[5:], provider)

    [finding] = coldspot.analyze(write_lines(log, lines)).findings

    assert (finding.cause, finding.calls, finding.saving_usd) == ("provider_miss", 4, 0)


def test_pauses_beyond_every_lifetime_are_a_finding_that_saves_nothing(report_of):
    traffic = [replace(r, time=r.time + 7200 * (i >= 8)) for i, r in enumerate(loop())]

    [finding] = report_of(traffic).findings

    assert (finding.cause, finding.saving_usd) == ("expired", 0)
    assert finding.cost_usd == approx(bill(traffic) - bill(loop()), rel=0.05)


def test_requests_with_no_usage_give_the_same_verdict_as_an_estimate(log):
    write_lines(log, [request.body for request in loop(timestamp="system")])

    [finding] = coldspot.analyze(log).findings

    assert (finding.cause, finding.path, finding.estimated) == ("volatile_text", "system[0]", True)


@pytest.mark.parametrize(
    ("traffic", "field"),
    [
        (unmarked(), "cache_control"),
        (convert(unmarked(), "converse"), "cachePoint"),
        (convert(questions(), "responses"), "prompt_cache_breakpoint"),
    ],
    ids=["messages", "converse", "responses"],
)
def test_a_fix_is_worded_in_the_apis_own_fields(traffic, field, report_of):
    assert field in report_of(traffic).findings[0].fix


@pytest.mark.parametrize("kept", [0.3, 0.8, 0.95])
def test_a_result_that_loses_its_end_is_edited_however_much_is_kept(kept):
    previous, following = (request.body for request in loop(4)[2:])
    [result] = following["messages"][2]["content"]
    cut = result["content"][: int(kept * len(result["content"]))] + "... [truncated]"
    messages = [*following["messages"]]
    messages[2] = {"role": "user", "content": [result | {"content": cut}]}

    found = coldspot.first_break(previous, following | {"messages": messages})

    assert (found.cause, found.path) == ("history_edited", "messages[2].content[0]")


def test_two_short_conversations_that_are_mostly_one_unmarked_start(report_of):
    def pair(markers):
        return loop(2, markers=markers) + loop(2, seed=1, start=5, markers=markers)

    [finding] = report_of(pair("auto")).findings

    assert (finding.cause, finding.path) == ("marker_too_late", "system[0]")
    assert finding.saving_usd == approx(bill(pair("auto")) - bill(pair("system+auto")), rel=0.05)


@pytest.mark.parametrize("traffic", [unmarked(), slow()], ids=["no_marker", "expired"])
def test_a_markers_path_is_in_the_earlier_request(traffic, report_of):
    assert report_of(traffic).findings[0].path == "messages[0].content[0]"


def test_a_hit_on_an_entry_of_unshown_size_is_a_match(report_of):
    replay = report_of(loop(tools="shuffled", reminder="deleted", markers="system+auto")).replay

    assert replay.matched == replay.compared == 12
