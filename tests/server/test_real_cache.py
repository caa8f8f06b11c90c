"""Each promise is held against the tokens that a real server no longer computes."""

import re

import pytest
from pytest import approx

from tests.support.command import coldspot_json

HEALTHY = {
    "chat": {},
    "responses": {"api": "responses"},
    "messages": {"api": "messages"},
    "streams without usage": {"streams": True},
    "tools first": {"head": "tools first"},
    "tool loop": {"tool_loop": True, "keeps_reasoning": True},
}
CLOCK, LOOP = {"fault": "clock first"}, {"tool_loop": True}
IN_THE_REQUEST = {
    "clock first": ("volatile_text", CLOCK),
    "clock first, responses": ("volatile_text", CLOCK | {"api": "responses"}),
    "clock first, messages": ("volatile_text", CLOCK | {"api": "messages"}),
    "clock first, short prompts": ("volatile_text", CLOCK | {"words": 90}),
    "clock first, tool loop": ("volatile_text", CLOCK | LOOP),
    "clock first, reasoning kept": ("volatile_text", CLOCK | LOOP | {"keeps_reasoning": True}),
    "clock last": ("volatile_text", {"fault": "clock last"}),
    "clock last, tools first": ("volatile_text", {"fault": "clock last", "head": "tools first"}),
    "tools shuffled": ("tools_reordered", {"fault": "tools shuffled"}),
    "tools shuffled, tools first": (
        "tools_reordered",
        {"fault": "tools shuffled", "head": "tools first"},
    ),
    "keys reordered": ("keys_reordered", {"fault": "keys reordered"}),
}
THREE_AT_ONCE = {"conversations": 3, "interleaved": True}
STICKY = {"routing": "sticky"}
# The cause, words of its advice, the faulty set-up, and what following that advice changes.
BY_HAND = {
    # These two fixes need earlier requests, so `--fix` does not make them.
    "reminder deleted": (
        "block_removed",
        "Leave it in",
        {"fault": "reminder deleted"},
        {"fault": "reminder kept"},
    ),
    "history trimmed": (
        "history_trimmed",
        "three times",
        {"fault": "history trimmed"},
        {"fault": ""},
    ),
    "default flags": (
        "evicted",
        "`-np 3`.*`id_slot`",
        THREE_AT_ONCE,
        {"flags": ["-np", "3"], "slots": 3},
    ),
    "one slot": (
        "evicted",
        "`-np 3`.*`id_slot`",
        THREE_AT_ONCE | {"flags": ["-np", "1"]},
        {"flags": ["-np", "3"], "slots": 3},
    ),
    "three replicas": ("scattered", "on one replica", {"replicas": 3}, STICKY),
    "four replicas, at random": (
        "scattered",
        "on one replica",
        {"replicas": 4, "routing": "at random", "conversations": 4, "turns": 7},
        STICKY,
    ),
    "cache off": (
        "missing_cache",
        "without `--no-cache-prompt`",
        {"flags": ["--no-cache-prompt"]},
        {"flags": []},
    ),
    "template moves tools": (
        "miss_pattern",
        "keeps them at the start",
        {"head": "tools last"},
        {"head": "system first"},
    ),
    "template moves both": (
        "miss_pattern",
        "keeps them at the start",
        {"head": "both last"},
        {"head": "system first"},
    ),
    "template drops reasoning": ("miss_pattern", "keeps it", LOOP, {"keeps_reasoning": True}),
}


def findings_of(recording):
    return coldspot_json("report", recording.log)["findings"]


def check_promise(request, finding, before, after, within):
    promised, saved = finding["saving_tokens"], before.computed - after.computed
    print(f"{request.node.callspec.id}: promised {promised:,}, saved {saved:,}")
    assert promised == approx(saved, rel=within)


@pytest.mark.parametrize("setup", HEALTHY.values(), ids=HEALTHY)
def test_healthy_traffic_gets_no_finding_and_its_reads_are_predicted(record, request, setup):
    recording = record(**setup)

    calls = coldspot_json("explain", recording.log)["calls"]
    worst = max(abs(c["predicted"]["cache_read"] - c["observed"]["cache_read"]) for c in calls)

    print(f"{request.node.callspec.id}: reads within {worst}")
    assert findings_of(recording) == []
    assert sum(call["observed"]["uncached_input"] for call in calls) == recording.computed
    assert worst <= 32


@pytest.mark.parametrize(("cause", "setup"), IN_THE_REQUEST.values(), ids=IN_THE_REQUEST)
def test_a_fix_to_the_request_saves_what_it_promised(record, request, tmp_path, cause, setup):
    before, fixes = record(**setup), tmp_path / "fixes.toml"
    [finding] = [each for each in findings_of(before) if "template" not in each["title"]]
    coldspot_json("fix", before.log, "--risk", "review", "--output", fixes)

    after = record(**setup, fixes=fixes)

    assert finding["cause"] == cause
    check_promise(request, finding, before, after, within=0.05)
    changes = coldspot_json("compare", before.log, after.log)
    assert [each["cause"] for each in changes["gone"]] == [cause]
    # Under a clock, nothing was read that the template could have lost.
    assert all("template" in each["title"] for each in changes["new"])
    assert coldspot_json("fix", after.log, "--risk", "review")["fixes"] == []


@pytest.mark.parametrize("keeps_reasoning", [False, True])
def test_nothing_is_promised_for_reasoning_that_the_template_may_drop(record, keeps_reasoning):
    recording = record(**LOOP, fault="reasoning dropped", keeps_reasoning=keeps_reasoning)

    [finding] = findings_of(recording)

    assert finding["cause"] == "block_removed"
    assert finding["saving_tokens"] < 0.1 * recording.computed


@pytest.mark.parametrize(("cause", "advice", "setup", "mended"), BY_HAND.values(), ids=BY_HAND)
def test_advice_that_is_followed_saves_what_it_promised(
    record, request, cause, advice, setup, mended
):
    before = record(**setup)
    report = coldspot_json("report", before.log)
    [finding] = report["findings"]

    after = record(**setup | mended)

    assert finding["cause"] == cause
    assert re.search(advice, finding["fix"])
    check_promise(request, finding, before, after, within=0.05 if "fault" in setup else 0.2)
    mended = coldspot_json("report", after.log)
    assert report["warnings"] == mended["warnings"] == mended["findings"] == []


def test_two_apps_that_share_one_slot_are_told_to_take_one_each(record):
    setup = {"desks": 2, "conversations": 30, "turns": 1}
    before = record(**setup, flags=["-np", "1", "--cache-ram", "0"])
    findings = findings_of(before)

    after = record(**setup, flags=["-np", "2", "--cache-ram", "0"], slots=2)

    promised = sum(finding["saving_tokens"] for finding in findings)
    print(f"two apps: promised {promised:,}, saved {before.computed - after.computed:,}")
    assert {(each["cause"], "`-np 2`" in each["fix"]) for each in findings} == {("evicted", True)}
    assert promised == approx(before.computed - after.computed, rel=0.2)
    assert findings_of(after) == []


def test_a_fix_on_pinned_slots_leaves_each_conversation_its_slot(record, tmp_path):
    setup, fixes = THREE_AT_ONCE | CLOCK | {"flags": ["-np", "3"], "slots": 3}, tmp_path / "fixes"
    before = record(**setup)
    result = coldspot_json("fix", before.log, "--risk", "review", "--output", fixes)

    after = record(**setup, fixes=fixes)

    assert [fix["cause"] for fix in result["fixes"]] == ["volatile_text"]
    assert "id_slot" not in fixes.read_text()
    assert findings_of(after) == []


def test_too_few_pinned_slots_are_told_to_become_more(record):
    [finding] = findings_of(record(**THREE_AT_ONCE, flags=["-np", "2"], slots=2))

    assert finding["cause"] == "evicted"
    assert "`-np 3`" in finding["fix"]
