"""`fix`, `check` and `compare` say of a log in batches what they say of it whole."""

import gc
import tomllib

import pytest
from click.testing import CliRunner
from pytest import approx

from coldspot.apis.tree import Node
from coldspot.cli import app
from tests.scale.test_cut import chats, without_sessions
from tests.support import fleets
from tests.support.batches import in_batches, rounded
from tests.support.command import coldspot_json
from tests.support.fleets import repaired
from tests.support.provider import bill
from tests.support.traffic import write_log

TRAFFIC = without_sessions(chats(9, timestamp="system", markers="system+auto"))
BATCH_BYTES = 200_000


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write_log(tmp_path_factory.mktemp("log") / "log.jsonl", TRAFFIC)


def test_fix_writes_the_same_fixes_and_requests_and_saves_what_it_says(log, tmp_path):
    def written(name):
        return "--output", tmp_path / f"{name}.toml", "--requests", tmp_path / f"{name}.jsonl"

    whole = coldspot_json("fix", log, *written("whole"))
    cut = in_batches("fix", log, *written("cut"), batch_bytes=BATCH_BYTES)

    assert [each["id"] for each in cut["fixes"]] == [each["id"] for each in whole["fixes"]] != []
    assert cut["saving_usd"] == approx(whole["saving_usd"], rel=0.01)
    gain = bill(TRAFFIC) - bill(repaired(tmp_path / "cut.jsonl", TRAFFIC))
    assert cut["saving_usd"] == approx(gain, rel=0.05)
    for suffix, parse in (".toml", tomllib.loads), (".jsonl", str.splitlines):
        ours, theirs = ((tmp_path / f"{name}{suffix}").read_text() for name in ("cut", "whole"))
        assert parse(ours) == parse(theirs)


def test_fix_makes_a_marker_that_only_the_sample_has_conversations_enough_to_show(tmp_path):
    traffic = fleets.app("search", ["arguments", "tools change"], "responses", "last", 6).faulty
    log = write_log(tmp_path / "log.jsonl", traffic)

    [marker] = [
        each
        for each in in_batches("fix", log, batch_bytes=600_000)["fixes"]
        if each["cause"] == "marker_too_late"
    ]

    [whole] = [each for each in coldspot_json("fix", log)["fixes"] if each["id"] == marker["id"]]
    assert marker["title"] == whole["title"]
    assert marker["saving_usd"] == approx(whole["saving_usd"], rel=0.01)


@pytest.mark.parametrize("gate", ["", "--max-waste 1"])
@pytest.mark.parametrize("is_exempt", [False, True])
def test_check_has_the_same_verdict(log, gate, is_exempt, tmp_path):
    exemption = '[[exemptions]]\ncause = "volatile_text"\nreason = "A clock."\n'
    (config := tmp_path / "coldspot.toml").write_text(exemption if is_exempt else "")

    def check():
        result = CliRunner().invoke(
            app, ["check", str(log), "--config", str(config), *gate.split()]
        )
        headings = [line for line in result.stdout.splitlines() if "volatile_text" in line]
        return result.exit_code, [line.partition("$")[0] for line in headings]

    status, headings = in_batches(batch_bytes=BATCH_BYTES, fewest=2, run=check)

    assert (status, headings) == check()
    assert (status, bool(headings)) == (0 if is_exempt else 1, True)


def test_compare_has_the_same_sides(log, tmp_path):
    healthy = without_sessions(chats(9, markers="system+auto"))
    after = write_log(tmp_path / "after.jsonl", healthy)

    cut = in_batches("compare", log, after, batch_bytes=BATCH_BYTES, fewest=2)

    assert [each["cause"] for each in cut["gone"]] == ["volatile_text"]
    assert rounded(cut["after"]) == rounded(coldspot_json("compare", log, after)["after"])
    assert cut["before"]["cost_usd"] == approx(bill(TRAFFIC))


def test_fix_leaves_no_request_body_to_the_garbage_collector(tmp_path):
    """The command seldom runs it, so bodies that waited for it would fill the memory."""
    log = write_log(tmp_path / "log.jsonl", chats(3, turns=6, reminder="deleted"))
    gc.collect()
    gc.disable()
    try:
        result = coldspot_json("fix", log, "--requests", tmp_path / "repaired.jsonl")
        left = [each for each in gc.get_objects() if isinstance(each, Node)]
    finally:
        gc.enable()

    assert result["fixes"]
    assert not any(b'"max_tokens"' in each.dump() for each in left)
