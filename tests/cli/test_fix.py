"""`coldspot fix`: what it takes, what it leaves out, and what it writes."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx

from coldspot.apis import exchange_call
from coldspot.apis.rejections import new_rejections
from coldspot.capture.exchange import logged_body
from coldspot.capture.redact import Redactor
from coldspot.guard.fixture import PromptCache
from coldspot.providers import Catalog
from tests.capture.clients import lines
from tests.capture.commands import run
from tests.support.command import coldspot_json
from tests.support.fleets import app, repaired
from tests.support.provider import bill
from tests.support.traffic import agent_loop, exchanges, write_lines, write_log

pytestmark = pytest.mark.usefixtures("project")

LOG, REPAIRED = Path("log.jsonl"), Path("repaired.jsonl")
STAMPED = agent_loop(5, timestamp="system")


def three_risks():
    apps = app("a", ["no markers"]), app("b", ["start"]), app("c", ["effort"])
    return write_log(LOG, [request for each in apps for request in each.faulty])


@pytest.mark.parametrize(
    ("flags", "apps"), [("--risk none", "ab"), ("", "ab"), ("--risk REVIEW", "abc")]
)
def test_risk_is_the_highest_to_include_and_the_rest_is_named(flags, apps):
    result = coldspot_json("fix", three_risks(), *flags.split())

    assert {each["app"] for each in result["fixes"]} == set(apps)
    assert {each["app"] for each in result["left_out"]} == set("abc") - set(apps)
    assert all("Add --risk" in each["reason"] for each in result["left_out"])
    assert result["saving_usd"] == approx(sum(each["saving_usd"] for each in result["fixes"]))


def test_past_the_risk_a_finding_gets_its_best_fix_within_it_and_is_told_of_the_other():
    [best] = coldspot_json("fix", write_log(LOG, STAMPED))["fixes"]

    [safest] = coldspot_json("fix", LOG, "--risk", "none", "--requests", REPAIRED)["fixes"]

    assert (safest["id"], safest["quality_risk"], best["riskier"]) == (best["id"], "none", None)
    assert safest["saving_usd"] == approx(
        bill(STAMPED) - bill(repaired(REPAIRED, STAMPED)), rel=0.05
    )
    assert "Move" not in safest["fix"]
    more = approx(best["saving_usd"] - safest["saving_usd"])
    assert safest["riskier"] == {
        "quality_risk": "low",
        "more_usd": more,
        "more_tokens": best["saving_tokens"] - safest["saving_tokens"],
        "fix": best["fix"],
    }
    assert "With --risk low, another fix saves" in run("fix", LOG, "--risk", "none").stdout


def test_only_takes_a_finding_whatever_its_risk_and_refuses_an_unknown_id():
    [risky] = coldspot_json("fix", three_risks())["left_out"]

    [taken] = coldspot_json("fix", LOG, "--only", risky["id"])["fixes"]
    refused = run("fix", LOG, "--only", "nothing")

    assert taken["quality_risk"] == "review"
    assert (refused.exit_code, "No finding has the id" in refused.stderr) == (2, True)


def test_the_repaired_log_keeps_the_order_and_the_ids_and_has_no_usage():
    sent = [each | {"labels": {"team": "search"}} for each in exchanges(STAMPED)][::-1]

    run("fix", write_lines(LOG, sent), "--requests", REPAIRED)

    for was, now in zip(sent, lines(REPAIRED), strict=True):
        assert [now[key] for key in ("id", "url", "labels")] == [
            was["id"],
            was["url"],
            was["labels"],
        ]
        assert "response" not in now
        assert json.dumps(now["request"]["tools"]) == json.dumps(was["request"]["tools"])
    assert REPAIRED.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("fault", ["start", "window", "tool order", "reminder"])
def test_the_repaired_log_passes_the_fixture(fault):
    run(
        "fix",
        write_log(LOG, app("a", [fault], markers="system+auto").faulty),
        "--risk",
        "review",
        "--requests",
        REPAIRED,
    )
    cache = PromptCache()
    for line in lines(REPAIRED):
        cache.add(line["request"])

    cache.expect_cached()


@pytest.mark.parametrize("flag", ["--output", "--requests"])
def test_the_log_is_never_overwritten(flag):
    before = write_log(LOG, STAMPED).read_bytes()

    assert run("fix", LOG, flag, LOG).exit_code == 2
    assert LOG.read_bytes() == before


@pytest.mark.parametrize("format", ["text", "json"])
def test_no_content_quotes_nothing_in_any_output(format):
    flags = "--no-content", "--format", format, "--output", "fixes.toml", "--requests", REPAIRED

    printed = run("fix", write_log(LOG, STAMPED), *flags).stdout

    written = printed + Path("fixes.toml").read_text() + REPAIRED.read_text()
    assert "volatile_text" in printed
    assert "Current time" not in written
    assert STAMPED[0].body["system"][0]["text"][60:90] not in written


def test_a_hashed_log_gets_its_markers():
    redactor, sent = Redactor(bytes(32)), agent_loop(5, markers="none")
    hashed = (
        line
        | {
            "request": json.loads(logged_body(json.dumps(line["request"]).encode(), redactor)),
            "content": False,
        }
        for line in exchanges(sent)
    )

    [fix] = coldspot_json("fix", write_lines(LOG, hashed))["fixes"]

    assert fix["saving_usd"] == approx(bill(sent) - bill(agent_loop(5)), rel=0.05)
    assert fix["not_live"] is None


def test_a_log_of_counts_gets_the_advice_and_is_told_what_needs_bodies():
    write_log(LOG, agent_loop(6, pause=420), bodies=False, session="one")

    [left] = coldspot_json("fix", LOG)["left_out"]

    assert '"ttl": "1h"' in left["reason"]
    assert "record the bodies" in left["reason"]


def test_four_markers_that_stop_too_early_are_not_joined_by_a_fifth():
    def frozen(request):
        system = [request.body["system"][0] | {"cache_control": {"type": "ephemeral"}}] * 3
        return replace(request, body=request.body | {"system": system})

    sent = list(map(frozen, agent_loop(5, markers="tools")))

    result = coldspot_json("fix", write_log(LOG, sent), "--requests", REPAIRED)

    fixed = repaired(REPAIRED, sent)
    assert {json.dumps(each.body).count("cache_control") for each in fixed} <= {1, 2, 3, 4}
    assert 0 < result["saving_usd"] == approx(bill(sent) - bill(fixed), rel=0.05)


def test_every_real_recording_stays_valid(shared_data):
    catalog, changed = Catalog(), 0
    for recording in sorted(shared_data.glob("recordings/*/*.jsonl")):
        result = coldspot_json("fix", recording, "--risk", "review", "--requests", REPAIRED)
        assert all(each["saving_usd"] >= 0 for each in result["fixes"]), recording.name
        for was, now in zip(lines(recording), lines(REPAIRED), strict=True):
            if "fixes" not in now:
                assert now["request"] == was["request"], recording.name
                continue
            changed += 1
            before, after = (exchange_call(e["request"], None, url=e["url"]) for e in (was, now))
            rules = catalog.rules_for(before)
            assert new_rejections(before, before.prompt, after.prompt, rules) == [], recording.name
            assert json.dumps(now["request"]).count('"cache_control"') <= 4
    assert changed > 20
