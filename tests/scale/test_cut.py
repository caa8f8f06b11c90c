"""However a log is cut, each call counts once, and no conversation loses a miss."""

import random
from dataclasses import replace

import pytest
from pytest import approx

import coldspot
from coldspot import scale
from coldspot.providers import Catalog
from coldspot.scale.chunks import RECORD_BYTES
from coldspot.scale.workers import Workers
from tests.logs.samples import TEXTS
from tests.support.batches import in_batches, rounded
from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.traffic import agent_loop, exchanges, write_lines, write_log

HOUR = 3_600


def chats(count, turns=3, every=40, start=0, **switches):
    switches.setdefault("result_tokens", 60)
    loops = (
        agent_loop(turns, seed=(start, i), start=start + every * i, **switches)
        for i in range(count)
    )
    return [
        replace(request, line={"session": f"{start}-{i}"})
        for i, loop in enumerate(loops)
        for request in loop
    ]


def without_sessions(traffic):
    return [replace(request, line={}) for request in traffic]


@pytest.mark.parametrize(("calls", "is_cut"), [(20, False), (21, True)])
def test_a_log_is_cut_only_if_it_outweighs_two_batches(calls, is_cut, tmp_path, monkeypatch):
    monkeypatch.setattr(scale, "BATCH_BYTES", 10 * RECORD_BYTES)
    log = write_log(tmp_path / "log.jsonl", chats(calls, turns=1), bodies=False)
    (folder := tmp_path / "spill").mkdir()

    assert (
        scale.cut_log([log], Catalog(), scale.ReadingOptions(), folder, Workers()).is_cut == is_cut
    )
    assert any(folder.iterdir()) == is_cut


@pytest.mark.parametrize(
    ("bodies", "sessions", "batch_bytes"),
    [(True, False, 150_000), (False, True, 12_000), (False, False, 12_000)],
)
def test_a_user_who_returns_after_twenty_hours_is_an_expiry(
    bodies, sessions, batch_bytes, tmp_path
):
    *before, back = chats(1, turns=4, app="returning")
    others = chats(20, start=1_000, every=3_000)
    traffic = [*before, replace(back, time=20 * HOUR), *others]
    if not (bodies or sessions):  # Nothing but its label ties the late call to the others.
        traffic = [replace(r, line={"labels": {"user": r.line["session"]}}) for r in traffic]
    elif not sessions:
        traffic = without_sessions(traffic)
    log = write_log(tmp_path / "log.jsonl", traffic, bodies=bodies)

    report = in_batches("report", log, batch_bytes=batch_bytes)

    expired = [each["last_seen"] for each in report["findings"] if each["cause"] == "expired"]
    assert "2026-12-15T05:00:00Z" in expired
    assert report["totals"]["conversations"] == 21


def test_one_endless_session_is_cut_and_keeps_every_expiry(tmp_path):
    loop = agent_loop(40, pause=2 * HOUR, result_tokens=60)
    log = write_log(tmp_path / "log.jsonl", loop, bodies=False, session="one")

    report = in_batches("report", log, batch_bytes=6_000)

    assert [each["calls"] for each in report["findings"] if each["cause"] == "expired"] == [39]
    assert report["totals"]["conversations"] == 1


def test_one_app_in_shuffled_and_overlapping_files_has_one_finding_with_its_saving(tmp_path):
    sent, fixed = (without_sessions(chats(16, reminder=how)) for how in ("deleted", "kept"))
    lines = list(exchanges(sent))
    for number, line in enumerate(lines):
        line["response"]["id"] = f"msg_{number}"
    random.Random(0).shuffle(lines)
    for number in range(4):
        write_lines(tmp_path / f"{number}.jsonl", lines[12 * number : 12 * number + 15])

    report = in_batches("report", tmp_path, batch_bytes=200_000)

    [finding] = [each for each in report["findings"] if each["cause"] == "block_removed"]
    totals = report["totals"]
    assert (totals["calls"], totals["conversations"], report["apps"]) == (48, 16, 1)
    assert totals["cost_usd"] == approx(bill(sent))
    assert finding["saving_usd"] == approx(bill(sent) - bill(fixed), rel=0.05)
    assert report["warnings"][0].startswith("9 duplicate record(s) merged")


def test_a_start_that_another_batch_wrote_is_still_warm(tmp_path):
    traffic = without_sessions(chats(16, markers="system+auto"))

    report = in_batches("report", write_log(tmp_path / "log.jsonl", traffic))

    assert report["findings"] == []
    assert report["replay"] == {"compared": 48, "matched": 48}


@pytest.mark.heavy
def test_a_fault_that_stopped_in_an_earlier_batch_is_not_active(tmp_path):
    traffic = chats(6, reminder="deleted") + chats(14, start=1_000, reminder="kept")

    report = in_batches("report", write_log(tmp_path / "log.jsonl", traffic))

    assert [f["active"] for f in report["findings"] if f["cause"] == "block_removed"] == [False]


def spending(report):
    totals = report.totals
    figures = [totals.calls, totals.conversations, totals.cache_read, totals.cost_usd]
    return rounded([*figures, totals.skipped_records, report.apps])


def test_every_format_has_the_totals_that_it_has_in_memory(tmp_path):
    for name, text in TEXTS.items():
        (tmp_path / name).write_text(text)

    report = in_batches(tmp_path, batch_bytes=4_000, fewest=1, run=coldspot.analyze)

    assert spending(report) == spending(coldspot.analyze(tmp_path))


@pytest.mark.heavy
def test_real_sessions_have_the_findings_that_they_have_in_memory(shared_data):
    logs = shared_data / "logs" / "claude-code"

    whole, cut = coldspot_json("report", logs), in_batches("report", logs, batch_bytes=500_000)

    def findings(report):
        keys = "id", "app", "calls", "cost_usd", "saving_usd"
        return rounded([[each[key] for key in keys] for each in report["findings"]])

    assert findings(cut) == findings(whole)
    for part, every in zip(cut["findings"], whole["findings"], strict=True):
        assert part["fix"] == every["fix"] or "These counts are from the part" in part["fix"]
