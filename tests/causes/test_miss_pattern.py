"""The prefix is intact and the call misses. What sets the misses apart is named, unless by luck."""

import random
from dataclasses import replace

import pytest
from pytest import approx

import coldspot
from tests.support.gateways import Behind, hoisted, keyed_by, with_line, with_notes
from tests.support.provider import GPT_5_4, Provider, bill
from tests.support.traffic import agent_loop, exchanges, text, with_fields, write_lines
from tests.support.wire import convert

OPENROUTER = "anthropic/claude-opus-5.5"
SHAPES = {
    "messages": lambda traffic: traffic,
    "chat": lambda traffic: convert(traffic, "chat", OPENROUTER),
    "converse": lambda traffic: convert(traffic, "converse"),
    "responses": lambda traffic: convert(traffic, "responses"),
}


def loop(turns=12, **switches):
    return agent_loop(turns, **{"markers": "system+auto", "result_tokens": 500, **switches})


def with_header(traffic, name, value):
    return with_line(traffic, lambda i: {"headers": {name: value(i)}})


def by_header():
    return keyed_by(lambda request: request.line["headers"])


def verdicts(report):
    return [(finding.cause, finding.path) for finding in report.findings]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("header", ["anthropic-beta", "x-tenant-pool"])
def test_a_header_that_changes_on_just_the_calls_that_miss(shape, header, report_of):
    healthy = SHAPES[shape](loop(16))
    traffic = with_header(healthy, header, lambda i: f"value-{i // 4}")

    report = report_of(traffic, by_header())

    assert verdicts(report) == [("miss_pattern", f"header {header}")]
    [finding] = report.findings
    assert "3 of the 3 calls" in finding.fix
    assert "0 of 12 others" in finding.fix
    assert finding.saving_usd == approx(bill(traffic, by_header()) - bill(healthy), rel=0.03)


def test_a_field_that_no_rule_knows_to_matter(report_of):
    def provider():
        return keyed_by(lambda request: request.body["temperature"])

    traffic = with_fields(loop(16), lambda i: {"temperature": i // 4 / 10})

    report = report_of(traffic, provider())

    assert verdicts(report) == [("miss_pattern", "temperature")]
    assert report.totals.saving_usd == approx(bill(traffic, provider()) - bill(loop(16)), rel=0.03)


@pytest.mark.parametrize(
    ("header", "cause"), [("anthropic-beta", "miss_pattern"), ("x-pool", "provider_miss")]
)
def test_one_miss_convicts_only_what_is_known_to_lose_a_cache(header, cause, report_of):
    traffic = with_header(loop(), header, lambda i: f"value-{i // 6}")

    [finding] = report_of(traffic, by_header()).findings

    assert finding.cause == cause


def test_a_clue_that_may_be_luck_is_named_and_promises_nothing(report_of):
    traffic = with_header(loop(), "x-pool", lambda i: f"value-{i // 4}")

    [finding] = report_of(traffic, by_header()).findings

    assert (finding.cause, finding.saving_usd) == ("provider_miss", 0)
    assert "x-pool" in finding.fix
    assert "may be chance" in finding.fix
    assert "nothing to fix" not in finding.fix.lower()


@pytest.mark.parametrize("turns", [(3,), (3, 6, 9), range(2, 12, 2)])
def test_a_gateway_that_moves_system_messages_to_the_top(turns, report_of):
    traffic = SHAPES["chat"](with_notes(loop(), turns))
    as_user_text = SHAPES["chat"](with_notes(loop(), turns, "user"))

    [finding] = report_of(traffic, Behind(hoisted)).findings

    assert finding.cause == "miss_pattern"
    assert "system message" in finding.title
    assert "as user text" in finding.fix
    saving = bill(traffic, Behind(hoisted)) - bill(as_user_text, Behind(hoisted))
    assert finding.saving_usd == approx(saving, rel=0.05)


def test_system_messages_that_stay_in_place_are_no_clue(report_of):
    assert report_of(SHAPES["chat"](with_notes(loop(), (3, 6, 9)))).findings == []


def test_an_upstream_that_never_caches(log):
    upstreams = random.Random(1).choices(["Warm", "Cold"], [3, 1], k=30)
    traffic = convert(loop(30, result_tokens=200), "chat", GPT_5_4)
    lines = list(exchanges(traffic))
    for line, upstream in zip(lines, upstreams, strict=True):
        line["response"]["provider"] = upstream
        if upstream == "Cold":
            line["response"]["usage"]["prompt_tokens_details"]["cached_tokens"] = 0

    report = coldspot.analyze(write_lines(log, lines))

    assert verdicts(report) == [("miss_pattern", "upstream"), ("setting_changed", "scope")]
    assert report.findings[0].title == "Calls miss where the upstream is Cold"


def test_a_lifetime_shorter_than_the_rules_say(report_of):
    traffic = convert(loop(16), "chat", GPT_5_4)
    traffic = [replace(r, time=r.time + 400 * (i // 4)) for i, r in enumerate(traffic)]

    [finding] = report_of(traffic, keyed_by(lambda request: request.time // 480)).findings

    assert finding.title == "Calls miss where a pause outlasts 5 minutes"
    assert (finding.saving_usd, finding.calls) == (0, 3)


def test_random_misses_among_random_clues_are_seldom_given_a_cause(report_of):
    blamed = 0
    for seed in range(20):
        draw = random.Random(seed)
        traffic = convert(loop(20, result_tokens=100), "chat", GPT_5_4)
        traffic = with_fields(traffic, lambda _, draw=draw: {"max_tokens": draw.choice([99, 999])})
        headers = [{f"x-{name}": draw.choice("aab") for name in "pqrstu"} for _ in traffic]
        traffic = with_line(traffic, lambda i, headers=headers: {"headers": headers[i]})
        report = report_of(traffic, Provider(reliability=0.8, seed=seed))
        blamed += any(finding.cause != "provider_miss" for finding in report.findings)

    assert blamed <= 1


@pytest.mark.parametrize(
    "field", [{"stop_sequences": ["END"]}, {"seed": 7}, {"metadata": {"experiment": "b"}}]
)
def test_a_field_that_only_the_calls_which_miss_have(field, report_of):
    traffic = with_fields(loop(24), lambda i: field if i % 3 == 2 else {})
    provider = keyed_by(lambda request: request.time if field.keys() <= request.body.keys() else 0)

    findings = report_of(traffic, provider).findings

    assert ("miss_pattern", *field) in [(each.cause, each.path) for each in findings]
    assert "END" not in findings[0].fix


def quiet_then_busy(key):
    """Three conversations one after another, and then eight at once, with `key(number)`."""
    starts = [0, 300, 600, *range(1000, 1008)]
    traffic = []
    for number, start in enumerate(starts):
        own = convert(loop(10, result_tokens=100, seed=number, start=start), "chat", GPT_5_4)
        traffic += with_fields(own, lambda _, number=number: key(number))
    return sorted(traffic, key=lambda request: request.time)


@pytest.mark.parametrize("spilt", [0.4, 1])
@pytest.mark.parametrize("key", [{"prompt_cache_key": "shop"}, {}])
def test_calls_that_miss_only_under_load_are_no_fault_of_the_prompt(key, spilt, report_of):
    draw, times = random.Random(2), []

    def machine(request):
        times.append(request.time)
        is_busy = sum(time > request.time - 60 for time in times) > 15
        return len(times) if is_busy and draw.random() < spilt else 0

    [finding] = report_of(quiet_then_busy(lambda _: key), keyed_by(machine)).findings

    assert finding.cause == "miss_pattern"
    assert "in a minute" in finding.title
    assert ("share a cache key" in finding.title) == bool(key)
    assert "prompt is not at fault" in finding.fix


def test_load_is_not_blamed_for_misses_that_come_at_any_time(report_of):
    traffic = quiet_then_busy(lambda _: {"prompt_cache_key": "shop"})
    reports = [report_of(traffic, Provider(reliability=0.85, seed=seed)) for seed in range(6)]

    assert {finding.cause for report in reports for finding in report.findings} == {"provider_miss"}


def test_reads_that_stop_at_one_size_get_one_verdict_and_a_block(report_of):
    def stamped(request):
        first, *rest = request.body["messages"]
        first = {**first, "content": [text(str(request.time)), *first["content"]]}
        return replace(request, body={**request.body, "messages": [first, *rest]})

    [finding] = report_of(loop(9, result_tokens=6000), Behind(stamped)).findings

    assert (finding.cause, finding.path) == ("provider_miss", "messages[0].content[0]")
    assert "too many for chance" in finding.fix
    assert "may be chance" not in finding.fix


def test_markers_are_not_given_up_while_most_misses_are_unexplained(report_of):
    report = report_of(loop(), keyed_by(lambda request: request.time))

    assert [finding.cause for finding in report.findings] == ["provider_miss"]


@pytest.mark.parametrize(("lag", "is_missed"), [(1, False), (3, True)])
def test_reads_that_always_fall_a_little_short_are_misses(lag, is_missed, log):
    lines = list(exchanges(convert(loop(14, result_tokens=200), "chat", GPT_5_4)))
    usages = [line["response"]["usage"] for line in lines]
    for at, usage in enumerate(usages[1:], 1):
        held = usages[max(0, at - lag)]["prompt_tokens"]
        usage["prompt_tokens_details"]["cached_tokens"] = held - held % 128

    findings = coldspot.analyze(write_lines(log, lines)).findings

    assert bool(findings) == is_missed


@pytest.mark.parametrize(("model", "is_told"), [("MiniMax-M2.5", True), ("MiniMax-M3", False)])
@pytest.mark.parametrize("turns", [3, 10])
def test_an_app_that_never_reads_is_told_of_markers_if_the_model_has_them(
    model, is_told, turns, log
):
    lines = list(exchanges(loop(turns, markers="none")))
    for line in lines:
        line["url"] = "https://api.minimax.io/anthropic/v1/messages"
        line["request"]["model"] = line["response"]["model"] = model

    [finding] = coldspot.analyze(write_lines(log, lines)).findings

    assert ("cache_control" in finding.fix) == is_told


def missing_at(log, turns, missed, header=lambda turn: "a"):
    """The findings on GPT calls with a session header, some of which read nothing."""
    traffic = convert(loop(turns, result_tokens=200), "chat", GPT_5_4)
    lines = list(exchanges(with_header(traffic, "x-session-id", header)))
    for turn in missed:
        lines[turn]["response"]["usage"]["prompt_tokens_details"]["cached_tokens"] = 0
    return coldspot.analyze(write_lines(log, lines)).findings


@pytest.mark.parametrize(("times", "cause"), [(2, "provider_miss"), (3, "miss_pattern")])
def test_on_a_best_effort_cache_two_misses_convict_no_suspect(times, cause, log):
    turns = range(4, 4 * times + 1, 4)

    [finding] = missing_at(log, 4 * times + 4, turns, header=lambda turn: str(turn // 4))

    assert finding.cause == cause


def test_a_suspect_is_not_blamed_where_the_other_calls_often_miss_too(log):
    """Where the header changes, 15 of 20 miss. Of the others, 7 of 20 do."""
    missed = [*range(2, 32, 2), *range(1, 40, 6)]

    [finding] = missing_at(log, 41, missed, header=lambda turn: str(turn // 2))

    assert finding.cause == "provider_miss"


@pytest.mark.parametrize(("turns", "is_habit"), [(8, False), (22, True)])
def test_four_misses_in_seven_may_be_chance_and_twelve_in_twenty_one_are_not(turns, is_habit, log):
    [finding] = missing_at(log, turns, [turn for turn in range(turns) if turn % 7 in (1, 2, 4, 6)])

    assert ("too many for chance" in finding.fix) == is_habit


def test_a_busy_app_that_never_hits_is_not_told_that_load_is_why(report_of):
    openings = [r for n in range(20) for r in loop(2, seed=n, start=n, pause=30, result_tokens=50)]
    traffic = with_fields(convert(openings, "chat", GPT_5_4), lambda _: {"prompt_cache_key": "a"})

    findings = report_of(traffic, keyed_by(lambda request: request.time)).findings

    assert [finding.cause for finding in findings] == ["provider_miss"]


def test_a_cache_that_is_stuck_at_one_size_misses_from_the_first_short_read(log):
    traffic = convert(loop(12, markers="none"), "gemini")
    lines = list(exchanges(traffic))
    first = lines[0]["response"]["usageMetadata"]["promptTokenCount"]
    for line in lines[1:]:
        line["response"]["usageMetadata"]["cachedContentTokenCount"] = first

    [finding] = coldspot.analyze(write_lines(log, lines)).findings

    assert finding.calls == 10
