"""However a fleet's log is ordered, filed, cut and spread, it has the report that it has whole."""

import random

import pytest
from pytest import approx

from tests.scale.test_cut import chats, without_sessions
from tests.support import fleets
from tests.support.batches import in_batches
from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.traffic import exchanges, write_lines, write_log
from tests.support.wire import convert

EXACT = (
    "calls",
    "conversations",
    "uncached_input",
    "cache_read",
    "cache_write",
    "output",
    "cost_usd",
)
SENDS_TEXT_AGAIN = "block_removed", "history_edited", "history_trimmed", "tools_changed"
"""Such text is sized by how its batch's conversations grow. Here a batch may have only one."""
QUICK = range(2)
SEEDS = [*range(12), 16, 17, 20, 22]
"""The last four have tools that change, or calls that race."""


def fleet_lines(seed, bodies):
    """Three apps of five conversations each. Every third fleet is healthy."""
    lines = []
    for number, drawn in enumerate(fleets.fleet(seed)):
        faults = drawn.faults if seed % 3 else ()
        app = fleets.app(drawn.name, faults, drawn.way, "system+auto", 5, start=number)
        lines += exchanges(app.faulty, bodies=bodies)
    return lines


def assert_alike(cut, whole):
    def findings(report):
        return {each["id"]: each for each in report["findings"]}

    assert [cut["totals"][key] for key in EXACT] == [whole["totals"][key] for key in EXACT]
    assert cut["app_keys"] == whole["app_keys"]
    assert findings(cut).keys() == findings(whole).keys()
    for id, finding in findings(whole).items():
        for key in "calls", "path", "fix_with":
            assert findings(cut)[id][key] == finding[key], (id, key)
    for key in "saving_usd", "saving_tokens":
        total = whole["totals"][key]
        assert cut["totals"][key] == approx(total, rel=0.01)
        for id, finding in findings(whole).items():
            slack = 0.01 * total if finding["cause"] in SENDS_TEXT_AGAIN else 0
            expected = approx(finding[key], rel=0.01, abs=slack)
            assert findings(cut)[id][key] == expected, (id, key)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fleet_has_the_same_findings_however_it_is_cut(seed, tmp_path):
    draw, lines = random.Random(seed), fleet_lines(seed, bodies=True)
    whole = coldspot_json("report", write_lines(tmp_path / "whole.jsonl", lines))
    (parts := tmp_path / "parts").mkdir()
    draw.shuffle(lines)
    files = draw.choice([1, 2, 7])
    for number in range(files):
        write_lines(parts / f"{number}.jsonl", lines[number::files])
    jobs = 1 if seed in QUICK else draw.choice([1, 2])

    size = draw.choice([150_000, 300_000, 600_000])
    cut = in_batches("report", parts, "--jobs", jobs, batch_bytes=size, fewest=2)

    assert_alike(cut, whole)


@pytest.mark.parametrize("switches", [{}, {"markers": "none"}, {"pause": 420}, {"ttl": "1h"}])
@pytest.mark.parametrize("batch_bytes", [9_000, 40_000])
def test_counts_have_the_same_findings_however_they_are_cut(switches, batch_bytes, tmp_path):
    log = write_log(tmp_path / "log.jsonl", chats(40, turns=4, **switches), bodies=False)

    assert_alike(in_batches("report", log, batch_bytes=batch_bytes), coldspot_json("report", log))


@pytest.mark.parametrize("at", [13, 37, 39], ids=["rare", "lent", "late"])
def test_a_rare_or_late_fault_still_gets_its_fix(at, tmp_path, monkeypatch):
    monkeypatch.setattr("coldspot.scale.SAMPLE_BYTES", 100_000)
    monkeypatch.setattr("coldspot.scale.places.STRETCHES", 2)

    def traffic(reminder):
        healthy = chats(at, reminder="kept") + chats(39 - at, start=40 * (at + 1), reminder="kept")
        return without_sessions(healthy + chats(1, start=40 * at, reminder=reminder))

    log = write_log(tmp_path / "log.jsonl", traffic("deleted"))
    report = in_batches("report", log, batch_bytes=300_000)

    [finding] = [each for each in report["findings"] if each["cause"] == "block_removed"]
    gain = bill(traffic("deleted")) - bill(traffic("kept"))
    assert finding["saving_usd"] == approx(gain, rel=0.05)


def test_a_start_that_always_expires_is_not_sized_by_what_a_neighbour_read(tmp_path):
    """No call reads the start alone, so the log never shows its size."""
    traffic = without_sessions(chats(12, every=450, markers="system+auto", result_tokens=600))
    log = write_log(tmp_path / "log.jsonl", traffic)

    assert_alike(in_batches("report", log, batch_bytes=200_000), coldspot_json("report", log))


def test_batches_that_are_all_faulty_have_the_hit_rate_of_the_healthy_ones(tmp_path):
    """An automatic cache's savings are scaled by how often it hits an intact prefix."""
    traffic = chats(12) + chats(12, start=1_000, tools="shuffled", turns=2)
    traffic = convert(without_sessions(traffic), "gemini", None)
    log = write_log(tmp_path / "log.jsonl", traffic)

    assert_alike(in_batches("report", log, batch_bytes=200_000), coldspot_json("report", log))
