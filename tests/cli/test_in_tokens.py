"""Where there is no price, every output leads with the tokens that were computed."""

import re

import pytest
from click.testing import CliRunner

from coldspot.cli import app
from tests.support.command import coldspot_json
from tests.support.months import month, with_fault, write_csv
from tests.support.traffic import agent_loop, exchanges, write_lines

UNPRICED = "claude-opus-9"


def unpriced_log(path, traffic):
    """The log, and the input that the test's own provider did not read from its cache."""
    lines = list(exchanges(traffic))
    usages = [line["response"]["usage"] for line in lines]
    for line in lines:
        line["request"] = line["request"] | {"model": UNPRICED}
        line["response"]["model"] = UNPRICED
    computed = sum(each["input_tokens"] + each["cache_creation_input_tokens"] for each in usages)
    return write_lines(path, lines), computed


@pytest.fixture
def faulty(tmp_path):
    return unpriced_log(tmp_path / "faulty", agent_loop(5, timestamp="system"))


@pytest.fixture
def fixed(tmp_path):
    return unpriced_log(tmp_path / "fixed", agent_loop(5))


def said(*arguments):
    """Both streams, in the order in which a terminal shows them."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return " ".join(result.output.split())


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_report_leads_with_tokens_now_and_once_fixed(faulty, fixed, format):
    log, computed = faulty
    saving = coldspot_json("report", log)["totals"]["saving_tokens"]

    words = said("report", log, "--format", format)

    assert saving == pytest.approx(computed - fixed[1], rel=0.02)
    order = [f"{computed:,} tokens", f"{computed - saving:,} tokens", f"Save {saving:,} tokens"]
    places = [words.index(each) for each in (*order, "No price is known")]
    assert places == sorted(places)
    assert "$" not in words[places[0] : places[-1]]


def test_fix_gives_its_size_in_tokens(faulty, fixed):
    log, computed = faulty

    result = coldspot_json("fix", log)

    [fix], saving = result["fixes"], result["saving_tokens"]
    assert result["computed_tokens"] == computed
    assert fix["saving_tokens"] == saving == pytest.approx(computed - fixed[1], rel=0.02)
    assert said("fix", log).startswith(f"1 fix saves {saving:,} tokens")


def test_compare_goes_by_tokens_computed(faulty, fixed):
    (before, was), (after, now) = faulty, fixed

    words = said("compare", before, after)

    assert words.startswith(f"1 gone; {1 - now / was:.0%} fewer tokens computed for each call.")
    assert f"Tokens computed {was:,} {now:,}" in words


def test_beside_priced_calls_the_unpriced_ones_still_count_in_tokens(tmp_path, faulty, fixed):
    priced = list(exchanges(agent_loop(5, timestamp="system", seed=1, start=9000)))
    for number, line in enumerate(priced):
        line["id"] = line["response"]["id"] = f"priced-{number}"
    other = write_lines(tmp_path / "priced", priced).read_text()
    for log, _ in faulty, fixed:
        log.write_text(log.read_text() + other)

    compared, offered = said("compare", faulty[0], fixed[0]), said("fix", faulty[0])

    assert re.search(r"the same cost and \d+% fewer tokens computed", compared)
    assert re.search(r"saves? \$.* spent, and [\d,]+ tokens in all", offered)


def one_team(path, start, stop, misses, writes):
    teams = with_fault("docs", start, stop, model="home-made", misses=misses, broken_with={})
    rows = month([team for team in teams if team.name == "docs"])
    return write_csv(path, rows, without=[] if writes else ["cache_write_tokens"])


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize(("stop", "misses"), [(30, 1.0), (30, 0.5), (22, 0.5)])
def test_a_collapse_on_an_unpriced_model_is_something_to_fix(tmp_path, stop, misses, writes):
    report = coldspot_json("report", one_team(tmp_path / "log.csv", 15, stop, misses, writes))

    fixes = {finding["id"]: finding["fix"] for finding in report["findings"]}
    drop = next(c for c in report["changes"] if c["hit_rate_after"] < c["hit_rate_before"])
    assert "nothing to fix" not in fixes[drop["finding"]].lower()


def test_a_providers_usual_slips_are_still_nothing_to_fix(tmp_path):
    report = coldspot_json("report", one_team(tmp_path / "log.csv", 30, 30, 0, writes=False))

    [slips] = (each for each in report["findings"] if each["cause"] == "provider_miss")
    assert slips["fix"].startswith("Nothing to fix")


def test_a_self_hosted_teams_largest_saving_leads_and_no_price_is_missed(tmp_path):
    teams = with_fault("docs", 15, misses=0.5, broken_with={})
    rows = month([team for team in teams if team.name in ("billing", "docs")])
    rows = [row | {"model": "vllm/local", "cache_write_tokens": 0} for row in rows]

    report = coldspot_json("report", write_csv(tmp_path / "log.csv", rows), "--by", "team")

    first, team = report["findings"][0], report["groups"][0]
    assert (team["key"], team["top_finding"]) == ("docs", first["id"])
    assert first["saving_tokens"] == max(each["saving_tokens"] for each in report["findings"]) > 0
    assert report["warnings"] == []
