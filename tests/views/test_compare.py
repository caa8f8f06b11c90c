"""`compare` says whether a fix worked, and when it cannot tell."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from pytest import approx

from coldspot.cli import app
from tests.capture.commands import run
from tests.support.command import coldspot_json
from tests.support.fleets import WAYS
from tests.support.provider import SONNET, Provider, bill
from tests.support.traffic import agent_loop, exchanges, questions, write_lines, write_log
from tests.support.wire import convert

pytestmark = pytest.mark.usefixtures("project")

STORED = Path(__file__).parents[1] / "stored"
FAULTY, FIXED = agent_loop(4, timestamp="system"), agent_loop(4, timestamp="last")


def side(name, traffic, form="log", **options):
    log = write_log(Path(f"{name}.jsonl"), traffic, **options)
    if form == "log":
        return log
    run("report", log, "--output", f"{name}.json")
    return Path(f"{name}.json")


def compared(before, after, **options):
    return coldspot_json("compare", side("before", before), side("after", after, **options))


def causes(result):
    return [[each["cause"] for each in result[key]] for key in ("gone", "new", "kept")]


@pytest.mark.parametrize("before", ["log", "report"])
@pytest.mark.parametrize("after", ["log", "report"])
def test_a_fixed_fault_is_gone_and_the_totals_are_the_bills(before, after):
    result = coldspot_json("compare", side("before", FAULTY, before), side("after", FIXED, after))

    assert causes(result) == [["volatile_text"], [], []]
    assert result["before"]["cost_usd"] == approx(bill(FAULTY))
    assert result["after"]["cost_usd"] == approx(bill(FIXED))
    assert (result["unproven"], result["warnings"]) == ({}, [])


def test_a_fault_is_matched_by_its_app_and_not_by_its_id():
    def other(**faults):
        return agent_loop(4, app=1, seed=1, start=5, **faults)

    moved = compared(FAULTY + other(), FIXED + other(timestamp="system"))
    spread = compared(FAULTY + other(), FAULTY + other(timestamp="system"))

    assert causes(moved) == [["volatile_text"], ["volatile_text"], []]
    assert causes(spread) == [[], ["volatile_text"], ["volatile_text"]]
    assert moved["warnings"] == spread["warnings"] == []


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_logs_of_different_lengths_compare_by_the_call(format):
    twice = FIXED + agent_loop(4, timestamp="last", seed=1, start=9000)
    logs = side("before", FAULTY), side("after", twice)

    shown = run("compare", *logs, "--format", format).stdout

    assert f"1 gone; {1 - bill(twice) / 2 / bill(FAULTY):.0%} less for each call." in shown


def test_a_new_fault_comes_with_its_fix():
    shown = run("compare", side("before", FIXED), side("after", FAULTY)).stdout

    assert f"1 new; {bill(FAULTY) / bill(FIXED) - 1:.0%} more for each call." in shown
    assert "Move the text" in shown


@pytest.mark.parametrize(
    ("before", "after", "options", "reason"),
    [
        (FAULTY, agent_loop(4, app=1), {}, "no call of that app"),
        (FAULTY, agent_loop(4, app=1), {"form": "report"}, "no call of that app"),
        (FAULTY, FIXED, {"bodies": False}, "no request bodies"),
        (FAULTY, FIXED, {"bodies": False, "form": "report"}, "no request bodies"),
        (FAULTY, FAULTY[:1], {}, "no call of that app"),
        (
            agent_loop(9, history="window"),
            agent_loop(7, history="window"),
            {},
            "no conversation of",
        ),
        (agent_loop(5, pause=301), agent_loop(5, pause=299), {}, "no pause"),
        (agent_loop(5, pause=400), agent_loop(5), {"form": "report"}, "no pause"),
        (
            agent_loop(5, pause=400),
            agent_loop(5) + agent_loop(5, seed=1, start=9000),
            {},
            "no pause",
        ),
        (agent_loop(3, pause=4000), agent_loop(5, pause=400, ttl="1h"), {}, "shorter pauses"),
        (
            agent_loop(9, history="window"),
            agent_loop(3) + agent_loop(20, app=1),
            {},
            "no conversation of",
        ),
    ],
)
def test_what_after_could_not_have_shown_is_unproven(before, after, options, reason):
    logs = side("before", before), side("after", after, **options)

    result, shown = coldspot_json("compare", *logs), run("compare", *logs).stdout

    [gone] = result["gone"]
    assert reason in result["unproven"][gone["id"]]
    assert reason in result["warnings"][0]
    assert "1 unproven" in shown
    assert "gone" not in shown.lower()


def test_an_expiry_is_gone_once_the_entry_outlasts_the_pause():
    result = compared(agent_loop(5, pause=301), agent_loop(5, pause=301, ttl="1h"))

    assert (causes(result), result["warnings"]) == ([["expired"], [], []], [])


@pytest.mark.parametrize(("calls", "is_proven"), [(5, False), (6, True)])
def test_a_rare_fault_needs_enough_calls(calls, is_proven):
    before = side("before", agent_loop(6, effort="changing"), "report")

    result = coldspot_json("compare", before, side("after", agent_loop(calls)))

    assert causes(result) == [["setting_changed"], [], []]
    assert (not result["unproven"]) is is_proven


def test_what_before_could_not_have_shown_may_not_be_new():
    result = compared(agent_loop(4, app=1), FAULTY)

    assert "may not be new: BEFORE has no call of that app" in result["warnings"][0]


@pytest.mark.parametrize(("tokens", "warns"), [(4800, False), (5200, True)])
def test_calls_of_another_size_get_a_warning(tokens, warns):
    result = compared(*(questions(3, markers="shared", tokens=n) for n in (4000, tokens)))

    assert any("input tokens" in each for each in result["warnings"]) is warns


def test_another_model_and_estimates_get_a_warning():
    result = compared(FIXED, agent_loop(4, model=SONNET), usage=False)

    assert "models differ" in result["warnings"][0]
    assert "leaves out output" in result["warnings"][-1]


def test_an_unpriced_side_has_no_cost():
    log = side("after", FIXED)
    log.write_text(log.read_text().replace("claude-opus-5-5", "acme-1"))

    said = run("compare", side("before", FAULTY), log).stdout

    assert "fewer tokens computed for each call" in said
    assert "Spent" not in said


@pytest.mark.parametrize("order", [1, -1])
def test_a_report_of_version_1_matches_todays(order):
    sides = [STORED / "baseline-v1.json", STORED / "log-v1.jsonl"][::order]

    assert causes(coldspot_json("compare", *sides)) == [[], [], ["volatile_text"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("sort_keys", [False, True])
def test_a_report_is_read_however_it_was_saved_and_from_stdin(encoding, sort_keys):
    report = json.loads(side("before", FAULTY, "report").read_text())
    saved = json.dumps(report, sort_keys=sort_keys).encode(encoding)
    arguments = ["compare", "-", str(side("after", FIXED))]

    assert CliRunner().invoke(app, arguments, input=saved).stdout.startswith("1 gone;")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda text: text[:300], "before.json:"),
        (lambda text: text.replace('"totals"', '"sums"'), "not a JSON report"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "Upgrade coldspot"),
    ],
)
def test_a_bad_report_gets_an_error(change, said):
    report = side("before", FAULTY, "report")
    report.write_text(change(report.read_text()))

    done = run("compare", report, side("after", FIXED))

    assert done.exit_code == 2
    assert said in done.stderr


@pytest.mark.parametrize("form", ["log", "report"])
def test_no_content_quotes_nothing(form):
    logs = side("before", FAULTY, form), side("after", FAULTY, form)
    start = FAULTY[0].body["system"][0]["text"].splitlines()[1][:20]

    assert start in run("compare", *logs, "--format", "json").stdout
    assert start not in run("compare", *logs, "--format", "json", "--no-content").stdout


def test_a_labels_text_stays_text():
    labelled = [replace(each, line={"labels": {"team": "<b>@all\x1b"}}) for each in FAULTY]
    logs = side("before", labelled), side("after", labelled)

    assert "\x1b" not in run("compare", *logs).stdout
    assert "`<b>@all" in run("compare", *logs, "--format", "markdown").stdout


@pytest.mark.parametrize(("traffic", "is_said"), [(FAULTY, True), (FIXED, False)])
def test_a_short_recordings_report_gives_the_saving_in_1000_calls(traffic, is_said):
    shown = run("report", side("calls", traffic)).stdout

    saving = 1000 * (bill(FAULTY) - bill(FIXED)) / len(FAULTY)
    assert (f"${saving:.0f} in each 1,000 calls" in shown) is is_said


def test_a_break_that_only_costs_nothing_now_is_not_proven_gone(tmp_path):
    before, after = (
        write_log(tmp_path / f"{pause}.jsonl", agent_loop(6, timestamp="system", pause=pause))
        for pause in (20, 4_200)
    )

    [why] = coldspot_json("compare", before, after)["unproven"].values()

    assert why.startswith("still breaks its prefix")


def test_a_sampled_log_does_not_show_that_an_expiry_is_gone():
    def loops(**fixed):
        return [r for n in range(4) for r in agent_loop(12, seed=n, start=n, pause=400, **fixed)]

    sample = [line for at, line in enumerate(exchanges(loops(ttl="1h"))) if at // 4 % 3 == 2]
    logs = side("before", loops()), write_lines(Path("after.jsonl"), sample)

    assert list(coldspot_json("compare", *logs)["unproven"].values()) == ["looks sampled"]


def test_one_conversation_does_not_show_that_conversations_now_share_their_start():
    before = [r for n in range(4) for r in agent_loop(2, seed=n, start=50 * n)]

    [why] = compared(before, agent_loop(12))["unproven"].values()

    assert why.startswith("has one conversation")


def test_a_log_without_usage_does_not_show_that_the_provider_has_stopped_missing():
    traffic = convert(agent_loop(12), *WAYS["automatic"])
    before = side("before", traffic, provider=Provider(reliability=0.5))

    result = coldspot_json("compare", before, side("after", traffic, usage=False))

    assert list(result["unproven"].values()) == ["has no cache counts"]
