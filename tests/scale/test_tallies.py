"""A verdict that takes many calls is the whole log's, though no batch has enough of them."""

import pytest
from pytest import approx

from coldspot.scale.chunks import RECORD_BYTES
from tests.scale.test_cut import HOUR, chats, without_sessions
from tests.scale.test_cut_equals_whole import assert_alike
from tests.support.batches import in_batches
from tests.support.command import coldspot_json
from tests.support.counted import loop, plain, write_rows
from tests.support.provider import bill
from tests.support.traffic import (
    exchanges,
    marked,
    prose,
    text,
    with_fields,
    write_lines,
    write_log,
)


def with_system(traffic, words):
    return with_fields(traffic, lambda _: {"system": [marked(text(words))]})


def test_a_cache_that_is_turned_on_late_is_not_taken_for_an_automatic_one(tmp_path):
    def session(number):
        own = {"start": HOUR * number, "session": f"s{number}", "model": "gpt-5.6"}
        return plain(range(9_000, 14_000, 1_000), **own) if number < 12 else loop(5, **own)

    log = write_rows(tmp_path / "log.csv", [each for n in range(16) for each in session(n)])
    cut = in_batches("report", log, batch_bytes=20 * RECORD_BYTES)

    assert [each["title"] for each in cut["findings"]] == [
        "A growing conversation is sent again and again, uncached"
    ]
    assert_alike(cut, coldspot_json("report", log))


def test_brief_conversations_that_miss_are_no_habit_where_most_of_the_log_hits(tmp_path):
    calls = []
    for number in range(30):
        own = {"start": 600 * number, "session": f"s{number}", "model": "gpt-5.4"}
        calls += plain([9_000, 10_000, 11_000], **own) if number < 10 else loop(4, **own)
    log = write_rows(tmp_path / "log.csv", calls)

    cut = in_batches("report", log, batch_bytes=20 * RECORD_BYTES)

    assert [(each["cause"], each["calls"]) for each in cut["findings"]] == [("provider_miss", 20)]


def test_a_saving_is_scaled_by_the_hit_rate_of_the_whole_log(tmp_path, monkeypatch):
    monkeypatch.setattr("coldspot.scale.SAMPLE_BYTES", 20 * RECORD_BYTES)
    calls = []
    for number in range(42):
        own = {"start": 600 * number, "session": f"s{number}", "model": "gpt-5.4"}
        if number < 40:  # Of 40 * 5 turns, 10 miss.
            calls += loop(6, cold=[3] if 10 <= number < 20 else [], **own)
        else:
            calls += plain(range(9_000, 17_000, 1_000), **own)
    log = write_rows(tmp_path / "log.csv", calls)

    cut = in_batches("report", log, batch_bytes=40 * RECORD_BYTES)

    [churn] = [each for each in cut["findings"] if each["cause"] == "prefix_churn"]
    assert churn["detail"]["expected_hit_rate"] == approx(0.95)


def test_a_prompt_that_changes_by_the_hour_is_no_few_variants(tmp_path):
    traffic = []
    for hour in range(8):
        own = chats(3, turns=2, every=100, start=hour * HOUR, markers="auto")
        traffic += with_system(own, f"It is {hour + 9}:00 now.\n{prose('brief', 3_000)}")
    log = write_log(tmp_path / "log.jsonl", without_sessions(traffic))

    def check():
        return coldspot_json("report", log)["checked"]["breaks"]

    assert in_batches(batch_bytes=150_000, run=check) == check() == 7


def test_a_variant_whose_users_are_in_different_batches_is_no_fault(tmp_path):
    traffic = []
    for number in range(24):
        tone = "playful" if number in (5, 20) else ("brief", "thorough")[number % 2]
        own = chats(1, turns=2, start=60 * number, markers="auto")
        traffic += with_system(own, f"Be {tone}.\n{prose('brief', 3_000)}")
    log = write_log(tmp_path / "log.jsonl", without_sessions(traffic))

    assert in_batches("report", log, batch_bytes=150_000)["checked"]["breaks"] == 0


def test_a_date_that_changes_at_a_local_midnight_is_no_fault(tmp_path):
    traffic = []
    for day in range(5):
        for second in 0, 200, 24 * HOUR - 200:
            own = chats(1, turns=2, start=24 * HOUR * day + second, markers="auto")
            traffic += with_system(own, f"Today is 2026-12-{14 + day}.\n{prose('brief', 3_000)}")
    log = write_log(tmp_path / "log.jsonl", without_sessions(traffic))

    assert in_batches("report", log, batch_bytes=100_000)["checked"]["breaks"] == 0


def test_hits_in_a_busy_batch_show_that_another_missed_by_its_pauses(tmp_path):
    calls, idle = [], {"pauses": {1: 250, 2: 250, 3: 250}, "cold": [1, 2, 3]}
    for number in range(30):
        own = {"start": HOUR * number, "session": f"s{number}", "model": "gpt-4o"}
        calls += loop(4, **own, **(idle if number >= 10 else {}))

    cut = in_batches("report", write_rows(tmp_path / "log.csv", calls), batch_bytes=40_000)

    assert [(each["cause"], each["calls"]) for each in cut["findings"]] == [("expired", 60)]


def test_an_agents_lifetime_that_is_lost_on_the_way_is_found_in_batches(tmp_path):
    def lines(ttl):
        own = {"pause": 600, "every": 3_000, "markers": "system+auto", "billing_line": True}
        return exchanges(chats(10, turns=4, ttl=ttl, **own))

    pairs = zip(lines("5m"), lines("1h"), strict=True)
    log = write_lines(tmp_path / "log.jsonl", (got | {"request": s["request"]} for got, s in pairs))

    [finding] = in_batches("report", log, batch_bytes=150_000)["findings"]

    assert "is lost on the way" in finding["title"]


def test_a_lifetime_that_is_lost_on_the_way_is_billed_as_short_in_every_batch(tmp_path):
    def traffic(ttl):
        own = {"ttl": ttl, "markers": "system+auto"}
        slow = [chats(1, turns=2, pause=600, start=start, **own) for start in (0, 9_000)]
        return [*slow[0], *chats(12, start=2_000, **own), *slow[1]]

    lines = list(exchanges(traffic("5m")))
    for line, asked in zip(lines, exchanges(traffic("1h")), strict=True):
        line["request"] = asked["request"]
        del line["response"]["usage"]["cache_creation"]
    log = write_lines(tmp_path / "log.jsonl", lines)

    cut = in_batches("report", log, batch_bytes=150_000)

    assert cut["totals"]["cost_usd"] == approx(bill(traffic("5m")))


@pytest.mark.parametrize(("passes", "is_told"), [(1, True), (2, False)])
def test_a_last_pass_that_its_sums_overrule_says_so(passes, is_told, tmp_path, monkeypatch):
    monkeypatch.setattr("coldspot.scale.batches.MOST_PASSES", passes)
    monkeypatch.setattr("coldspot.scale.SAMPLE_BYTES", 2 * RECORD_BYTES)
    monkeypatch.setattr("coldspot.scale.places.STRETCHES", 2)
    calls = []
    for number in range(13):  # The sample lacks the one that writes.
        own = {"start": HOUR * number, "session": f"s{number}", "model": "gpt-5.6"}
        calls += loop(5, **own) if number == 6 else plain(range(9_000, 14_000, 1_000), **own)
    log = write_rows(tmp_path / "log.csv", calls)

    warnings = in_batches("report", log, batch_bytes=20 * RECORD_BYTES)["warnings"]

    assert any("did not agree" in each for each in warnings) == is_told
