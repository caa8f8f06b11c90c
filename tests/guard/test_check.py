"""`coldspot check`, as a CI job runs it."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.capture.clients import HELLO
from tests.capture.commands import cassette, run
from tests.support.provider import bill
from tests.support.traffic import (
    agent_loop,
    exchanges,
    lone_calls,
    questions,
    with_fields,
    write_lines,
    write_log,
)

pytestmark = pytest.mark.usefixtures("project")

STAMPED, HEALTHY = agent_loop(5, timestamp="system"), agent_loop(5, timestamp="last")
RETOOLED = agent_loop(6, tools="changing", seed=1, app=1)
WASTE = 100 * (1 - bill(HEALTHY) / bill(STAMPED))


def check(traffic, *flags, **options):
    return run("check", write_log(Path("calls.jsonl"), traffic, **options), *flags)


def exempt(*exemptions):
    tables = (
        "[[exemptions]]\n"
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in each.items())
        for each in exemptions
    )
    Path("coldspot.toml").write_text("".join(tables))


def baseline_of(traffic):
    log = write_log(Path("before.jsonl"), traffic)
    run("report", log, "--format", "json", "--output", "baseline.json")
    return "--baseline", "baseline.json"


def test_healthy_traffic_passes_and_says_how_much_was_compared():
    result = check(HEALTHY)

    assert result.exit_code == 0
    assert "Passed: no prefix break in 5 calls, 4 of them compared" in result.stdout


@pytest.mark.parametrize("usage", [True, False])
def test_a_break_fails_with_its_place_its_text_and_its_fix(usage):
    result = check(STAMPED, usage=usage)

    assert result.exit_code == 1
    pytest.LineMatcher(result.stdout.splitlines()).fnmatch_lines(
        [
            "calls.jsonl:2: volatile_text at system[[]0] (4 calls)",
            "  was *09:00:00*",
            "  now *09:00:20*",
            "  fix  Move *",
            "Failed: 1 prefix break in 5 calls*",
        ]
    )
    assert "09:00" not in check(STAMPED, "--no-content").stdout


def test_a_break_fails_whatever_its_price_and_an_expiry_does_not():
    unpriced = with_fields(STAMPED, lambda _: {"model": "home-made"})

    assert check(unpriced, usage=False).exit_code == 1
    assert check(agent_loop(5, pause=420)).exit_code == 0


def test_lines_out_of_order_are_no_break():
    log = write_lines(Path("calls.jsonl"), reversed(list(exchanges(agent_loop(5)))))

    assert run("check", log).exit_code == 0


def test_a_break_that_only_the_counts_show_fails():
    assert "rewritten" in check(STAMPED, bodies=False, session="one").stdout
    assert check(STAMPED, bodies=False, session="one").exit_code == 1
    assert check(HEALTHY, bodies=False, session="one").exit_code == 0


@pytest.mark.parametrize("flags", [(), ("--max-waste", "5")])
def test_nothing_to_compare_fails(flags):
    result = check(HEALTHY[:1], *flags)

    assert result.exit_code == 1
    assert "nothing to compare" in result.stdout


def test_a_dollar_gate_says_so_where_no_call_continues_another():
    assert "little to compare" in check(lone_calls(3, markers="none"), "--max-waste", "5").stdout


def test_a_record_that_cannot_be_read_is_told():
    log = write_log(Path("calls.jsonl"), HEALTHY)
    log.write_text(log.read_text()[:-50])

    result = run("check", log)

    assert "calls.jsonl:5" in result.stderr
    assert "were not checked: 1." in result.stdout


def test_max_waste_gates_on_the_share_of_the_bill():
    assert check(STAMPED, "--max-waste", f"{WASTE - 2:.1f}").exit_code == 1
    assert check(STAMPED, "--max-waste", f"{WASTE + 2:.1f}%").exit_code == 0
    assert check(HEALTHY, "--max-waste", "0").exit_code == 0
    assert check(HEALTHY, "--max-waste", "nan").exit_code == 2


def test_unpriced_calls_fail_a_dollar_gate():
    unpriced = with_fields(HEALTHY, lambda _: {"model": "home-made"})

    for flags in ("--max-waste", "100"), baseline_of(HEALTHY):
        result = check(unpriced, *flags, usage=False)

        assert result.exit_code == 1
        assert "5 calls cannot be priced" in result.stdout


def unpriced(traffic):
    log = write_log(Path("calls.jsonl"), traffic)
    log.write_text(log.read_text().replace(traffic[0].body["model"], "claude-opus-9-9"))
    return log


def test_calls_with_usage_and_no_price_are_gated_at_the_usual_multipliers():
    assert run("check", unpriced(HEALTHY), "--max-waste", "0").exit_code == 0
    failed = run("check", unpriced(STAMPED), "--max-waste", f"{WASTE - 10:.0f}")

    assert (failed.exit_code, "$" in failed.stdout) == (1, False)
    assert run("check", "calls.jsonl", "--max-waste", f"{WASTE + 10:.0f}").exit_code == 0


def test_an_unpriced_baseline_is_held_against_in_tokens():
    others = agent_loop(20, seed=2, app=2)
    run("report", unpriced(STAMPED + others), "--format", "json", "--output", "baseline.json")

    assert run("check", "calls.jsonl", "--baseline", "baseline.json").exit_code == 0
    assert run("check", unpriced(STAMPED), "--baseline", "baseline.json").exit_code == 1


@pytest.mark.parametrize(
    ("cause", "options"),
    [("no_marker", {}), ("no_marker", {"usage": False}), ("prefix_churn", {"bodies": False})],
)
def test_the_default_gate_fails_an_app_that_caches_nothing(cause, options):
    result = check(agent_loop(5, markers="none"), session="one", **options)
    exempt({"cause": cause, "reason": "It runs once a year."})
    exempted = run("check", "calls.jsonl")

    assert result.exit_code == 1
    assert f"calls.jsonl:2: {cause}" in result.stdout
    assert "Failed: repeats go uncached" in result.stdout
    assert (exempted.exit_code, f"Exempt: {cause}" in exempted.stdout) == (0, True)


def test_an_app_that_caches_nothing_fails_without_a_price_and_beside_a_larger_one():
    uncached = agent_loop(5, markers="none")

    assert run("check", unpriced(uncached)).exit_code == 1
    assert check(uncached + agent_loop(60, seed=2, app=2)).exit_code == 1


def test_the_default_gate_passes_short_prompts_and_a_small_share():
    short = questions(4, markers="none", tokens=200)
    mostly_new = agent_loop(2, markers="none", result_tokens=150_000)

    assert check(short).exit_code == 0
    assert check(mostly_new).exit_code == 0


def test_a_baseline_fails_only_a_new_finding_or_a_grown_share():
    others = agent_loop(20, seed=2, app=2)
    flags = baseline_of(STAMPED + others)
    again = [replace(request, time=request.time + 86_400) for request in STAMPED + others]

    assert check(again, *flags).exit_code == 0
    assert check(HEALTHY + others, *flags).exit_code == 0
    assert check(STAMPED, *flags).exit_code == 1
    smaller_but_new = check(HEALTHY + others + RETOOLED, *flags)
    assert smaller_but_new.exit_code == 1
    assert "1 new finding" in smaller_but_new.stdout


@pytest.mark.parametrize(("points", "code"), [(0.4, 0), (0.6, 1)])
def test_waste_may_exceed_a_baselines_by_half_a_point(points, code):
    flags = baseline_of(STAMPED)
    stored = json.loads(Path("baseline.json").read_text())
    stored["findings"][0]["saving_usd"] -= points / 100 * stored["totals"]["cost_usd"]
    Path("baseline.json").write_text(json.dumps(stored))

    assert check(STAMPED, *flags).exit_code == code


@pytest.mark.parametrize("content", [None, "{}", "Spent $4", '{"schema": 2}'])
def test_a_bad_baseline_is_refused_with_advice(content):
    if content:
        Path("baseline.json").write_text(content)

    result = check(HEALTHY, "--baseline", "baseline.json")

    assert result.exit_code == 2
    assert "coldspot report PATH --format json --output baseline.json" in result.stderr


@pytest.mark.parametrize("flags", [(), ("--max-waste", "1")])
@pytest.mark.parametrize(
    ("narrowed", "code"),
    [
        ({}, 0),
        ({"path": "system[0]"}, 0),
        ({"path": "system"}, 0),
        ({"path": "sys*", "source": "*.jsonl"}, 0),
        ({"path": "system[1]"}, 1),
        ({"source": "other.jsonl"}, 1),
        ({"cause": "tools_changed"}, 1),
    ],
)
def test_an_exemption_covers_what_it_names_and_no_more(narrowed, code, flags):
    exempt({"cause": "volatile_text", "reason": "The clock is the point.", **narrowed})

    result = check(STAMPED, *flags)

    assert result.exit_code == code
    assert ("Unused exemption" if code else "(4 calls): The clock is the point.") in result.stdout


@pytest.mark.parametrize(
    ("exemption", "advice"),
    [
        ({"cause": "volatile", "reason": "x"}, "Did you mean 'volatile_text'?"),
        ({"cause": "*", "reason": "x"}, "Use one of: no_marker"),
        ({"cause": "volatile_text"}, "reason"),
    ],
)
def test_an_exemption_needs_a_known_cause_and_a_reason(exemption, advice):
    exempt(exemption)

    result = check(HEALTHY)

    assert result.exit_code == 2
    assert advice in result.stderr


def test_the_exemption_that_a_failure_suggests_covers_that_cassette_alone():
    for model in "claude", "c":
        cassette(Path(f"cassettes/test_chat[{model}].yaml"), STAMPED)
    suggested = re.findall(r'\w+ = ".*?"', run("check", Path("cassettes").absolute()).stdout)

    Path("coldspot.toml").write_text("\n".join(["[[exemptions]]", *suggested]))

    result = run("check", "cassettes")
    assert "Exempt: volatile_text in cassettes/test_chat[c].yaml (4 calls)" in result.stdout
    assert "Failed: 1 prefix break" in result.stdout


def test_each_cassette_is_its_own_scope():
    for name, traffic in {"a": agent_loop(3), "b": agent_loop(3, tools="all")}.items():
        cassette(Path(f"cassettes/{name}.yaml"), traffic)

    assert "no prefix break in 6 calls, 4 of them compared" in run("check", "cassettes").stdout


def test_a_library_guards_its_real_cassettes_with_two_exemptions(shared_data):
    folder = Path(shutil.copytree(shared_data / "cassettes", "tests/cassettes"))
    folder.chmod(0o700)
    cassette(folder / "search" / "test_tools.yaml", RETOOLED)
    assert "Failed: 2 prefix breaks" in run("check", folder).stdout

    exempt(
        {"cause": "setting_changed", "source": "*-bedrock.yaml", "reason": "It forces a tool."},
        {"cause": "tools_changed", "source": "tests/cassettes/search", "reason": "Tool search."},
    )
    for spelling in folder, folder.absolute():
        passed = run("check", spelling)
        assert (passed.exit_code, passed.stdout.count("Exempt: ")) == (0, 2)

    cassette(folder / "test_refunds.yaml", RETOOLED)
    failed = run("check", folder)
    assert failed.exit_code == 1
    assert re.match(r"tests/cassettes/test_refunds.yaml:\d+: tools_changed", failed.stdout)


def on_github(*arguments):
    result = run("check", *arguments, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY="summary.md")
    commands = re.findall(r"^\s*::.*|^(?!::).*##\[.*", result.output, re.MULTILINE)
    return result, commands, Path("summary.md").read_text("utf-8")


def test_on_github_a_break_is_an_annotation_and_a_step_summary():
    Path("summary.md").write_text("An earlier step.\n")

    result, [command], summary = on_github(write_log(Path("calls.jsonl"), STAMPED))

    assert result.exit_code == 1
    assert command.startswith("::error file=calls.jsonl,line=2,title=volatile_text at system[0]")
    assert "%0Anow: " in command
    assert summary.startswith("An earlier step.\n")
    assert "### coldspot check: failed" in summary
    assert "09:00:20" in summary


def test_on_github_a_pass_has_no_annotation_and_an_empty_check_has_one():
    assert on_github(write_log(Path("calls.jsonl"), HEALTHY))[1] == []
    [command] = on_github(write_log(Path("calls.jsonl"), HEALTHY[:1]))[1]
    assert command.startswith("::error title=coldspot check::nothing to compare")


@pytest.mark.parametrize("flags", [(), ("--max-waste", "0")])
def test_a_break_names_its_app_among_several_and_says_if_it_has_stopped(flags):
    day = 86_400
    stamps = ["system"] * 6 + ["last"] * 6
    mended = [agent_loop(2, timestamp=at, start=n * day, seed=n) for n, at in enumerate(stamps)]
    lines = [line | {"labels": {"team": "docs"}} for own in mended for line in exchanges(own)]
    other = [line | {"labels": {"team": "sales"}} for line in exchanges(agent_loop(2, app=1))]

    result, [command], summary = on_github(write_lines(Path("calls.jsonl"), lines + other), *flags)

    for said in result.stdout.split("::error")[0], command, summary:
        assert "App: docs" in said
        assert "It has stopped: last seen on 19 Dec 2026." in said
    alone = check(STAMPED, *flags).stdout
    assert "App:" not in alone
    assert "stopped" not in alone


MARKUP = "`\n::add-mask::a\r ##[error]b %0A \x1b[2J <img src=c> [d](e) **f** @g ``\u2028# h"


@pytest.mark.parametrize("flags", [(), ("--max-waste", "0")])
def test_log_text_is_no_command_and_no_markup_on_github(flags):
    def stamped(turn):
        [block] = STAMPED[turn].body["system"]
        return {"system": f"{turn} {MARKUP} {block['text'].partition(chr(10))[2]}"}

    log = write_log(Path("::a,b: <i>`##[x]\n::y.jsonl"), with_fields(STAMPED, stamped))
    with log.open("a") as file:
        file.write(json.dumps({"request": HELLO | {"messages": MARKUP}}) + "\n")

    result, [command], summary = on_github(log, *flags)

    properties, message = command.removeprefix("::error ").split("::", 1)
    assert [each.partition("=")[0] for each in properties.split(",")] == ["file", "line", "title"]
    assert "%250A" in message
    assert not re.search("[\x1b\r\u2028]", result.output + summary)
    page = MarkdownIt("commonmark", {"html": True}).render(summary)
    assert set(re.findall(r"<(\w+)", page)) == {"h3", "p", "ul", "li", "strong", "code"}
    assert (page.count("<strong>"), page.count("<h3>")) == (1, 1)
    assert "&lt;img src=c&gt; [d](e) **f**" in page
