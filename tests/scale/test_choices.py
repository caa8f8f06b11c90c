"""An app gets one piece of advice, priced on all its calls, though its batches would disagree."""

from dataclasses import replace

import pytest
from pytest import approx

from coldspot.scale.chunks import RECORD_BYTES
from tests.engine.test_levers import session, transcripts
from tests.scale.test_cut import chats
from tests.support.batches import in_batches
from tests.support.command import coldspot_json
from tests.support.counted import call, loop, write_rows
from tests.support.provider import bill
from tests.support.traffic import write_log

DAY = 86_400
APART = 10_000
"""Seconds between two conversations, so that they share no entry."""
BATCH_BYTES = {True: 200_000, False: 15_000}
"""With bodies and without: about five conversations."""
WITH_AND_WITHOUT = [pytest.param(True, marks=pytest.mark.heavy), False]


def savings(report):
    return {each["cause"]: each["saving_usd"] for each in report["findings"] if each["saving_usd"]}


def slow_then_quick(slow, quick, ttl, bodies):
    """Counts cannot show that conversations share a start, so without bodies none is marked."""
    markers = "system+auto" if bodies else "auto"
    options = {"turns": 5, "every": APART, "ttl": ttl, "markers": markers}
    return chats(slow, pause=1_500, **options) + chats(quick, start=9 * DAY, **options)


@pytest.mark.parametrize("bodies", WITH_AND_WITHOUT)
@pytest.mark.parametrize(
    ("slow", "quick", "was", "better", "cause"),
    [(8, 10, "5m", "1h", "expired"), (1, 17, "1h", "5m", "ttl_too_long")],
)
def test_a_lifetime_is_priced_also_where_it_loses(
    bodies, slow, quick, was, better, cause, tmp_path
):
    sent, fixed = (slow_then_quick(slow, quick, ttl, bodies) for ttl in (was, better))
    log = write_log(tmp_path / "log.jsonl", sent, bodies=bodies)

    report = in_batches("report", log, batch_bytes=BATCH_BYTES[bodies])

    assert savings(report) == {cause: approx(bill(sent) - bill(fixed), rel=0.01)}


@pytest.mark.parametrize("bodies", WITH_AND_WITHOUT)
@pytest.mark.parametrize(
    ("slow", "quick", "was", "worse"), [(1, 17, "5m", "1h"), (8, 10, "1h", "5m")]
)
def test_a_lifetime_that_pays_only_in_some_batches_is_not_advised(
    bodies, slow, quick, was, worse, tmp_path
):
    sent = slow_then_quick(slow, quick, was, bodies)
    assert bill(slow_then_quick(slow, quick, worse, bodies)) > bill(sent)
    log = write_log(tmp_path / "log.jsonl", sent, bodies=bodies)

    assert savings(in_batches("report", log, batch_bytes=BATCH_BYTES[bodies])) == {}


@pytest.mark.parametrize(("slow", "quick", "pays"), [(8, 10, True), (1, 17, False)])
def test_a_coding_agent_gets_one_setting(slow, quick, pays, tmp_path):
    def traffic(ttl):
        pauses = [1_500] * slow + [20] * quick
        loops = (
            session(f"s{i}", 5, start=APART * i, pause=pause, ttl=ttl)
            for i, pause in enumerate(pauses)
        )
        return [request for loop in loops for request in loop]

    report = in_batches("report", transcripts(tmp_path, traffic("5m")), batch_bytes=15_000)

    gain = bill(traffic("5m")) - bill(traffic("1h"))
    assert (gain > 0) == pays
    assert savings(report) == ({"expired": approx(gain, rel=0.01)} if pays else {})


def test_pings_are_paid_for_also_in_the_batches_where_they_rescue_nothing(tmp_path):
    once_late = [
        replace(request, time=request.time + 400 * (at % 5 == 4))
        for at, request in enumerate(chats(6, turns=5, every=APART))
    ]
    traffic = once_late + chats(12, turns=5, every=APART, start=9 * DAY)
    log = write_log(tmp_path / "log.jsonl", traffic, bodies=False)

    [whole] = coldspot_json("report", log)["findings"]
    [cut] = in_batches("report", log, batch_bytes=15_000)["findings"]

    assert cut["detail"]["pings"] == 18 + 6  # After each last call, and in each pause.
    assert (cut["fix"], cut["saving_usd"]) == (whole["fix"], approx(whole["saving_usd"]))


def test_a_start_that_no_call_reads_alone_has_one_size_in_every_batch(tmp_path):
    """To keep only the start for an hour saves nearly as much as to keep all."""
    options = {"turns": 5, "every": 8_000, "markers": "system+auto"}
    traffic = chats(8, pause=1_500, **options) + chats(10, start=9 * DAY, **options)
    log = write_log(tmp_path / "log.jsonl", traffic)

    whole, cut = coldspot_json("report", log), in_batches("report", log, batch_bytes=200_000)

    assert cut["findings"][0]["fix"] == whole["findings"][0]["fix"]
    assert cut["totals"]["saving_usd"] == approx(whole["totals"]["saving_usd"], rel=0.01)


def test_unmarked_first_calls_are_paid_for_also_in_the_batches_where_all_go_on(tmp_path):
    lone = [call(30 * at, write=20_000 + 7 * at) for at in range(60)]
    going_on = [
        each
        for at in range(20)
        for each in loop(3, first=5_000 + 11 * at, start=DAY + 100 * at, session=str(at))
    ]
    log = write_rows(tmp_path / "usage.csv", lone + going_on + loop(2, first=90_000, start=2 * DAY))

    [whole] = coldspot_json("report", log)["findings"]
    [cut] = in_batches("report", log, batch_bytes=20 * RECORD_BYTES)["findings"]

    assert (cut["cause"], cut["fix"]) == (whole["cause"], whole["fix"])
    assert cut["saving_usd"] == approx(whole["saving_usd"])


def with_a_small_sample(log):
    """The report, where the stretches have 400 calls, and a batch has 200."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coldspot.scale.SAMPLE_BYTES", 400 * RECORD_BYTES)
        patch.setattr("coldspot.scale.places.STRETCHES", 2)
        return in_batches("report", log, batch_bytes=200 * RECORD_BYTES)


def with_a_spell(before, during, after, ttl="5m", **switches):
    options = {"turns": 4, "every": APART, "ttl": ttl}
    return [
        *chats(before, **options),
        *chats(during, start=APART * before, **options | switches),
        *chats(after, start=APART * (before + during), **options),
    ]


def test_one_batch_chooses_no_lifetime_that_all_others_would_pay_for(tmp_path):
    sent, longer = (with_a_spell(120, 12, 118, ttl, pause=1_500) for ttl in ("5m", "1h"))
    assert bill(longer) > bill(sent)

    report = with_a_small_sample(write_log(tmp_path / "log.jsonl", sent, bodies=False))

    assert [(f["cause"], f["calls"], f["saving_usd"]) for f in report["findings"]] == [
        ("expired", 36, 0)
    ]


def test_pauses_that_start_late_get_the_lifetime_and_all_calls_pay_for_it(tmp_path):
    sent, longer = (with_a_spell(150, 100, 0, ttl, pause=3_000) for ttl in ("5m", "1h"))

    report = with_a_small_sample(write_log(tmp_path / "log.jsonl", sent, bodies=False))

    assert savings(report) == {"expired": approx(bill(sent) - bill(longer), rel=0.01)}


@pytest.mark.parametrize(("pause", "pings"), [(3_000, False), (400, True)], ids=["1h", "pings"])
def test_a_spell_of_pauses_between_the_stretches_gets_its_fix(pause, pings, tmp_path):
    sent = with_a_spell(55, 140, 55, pause=pause)
    log = write_log(tmp_path / "log.jsonl", sent, bodies=False)

    [whole], [cut] = coldspot_json("report", log)["findings"], with_a_small_sample(log)["findings"]

    assert whole["saving_usd"] > 0
    assert (cut["fix"], cut["saving_usd"]) == (whole["fix"], approx(whole["saving_usd"]))
    if not pings:
        longer = with_a_spell(55, 140, 55, "1h", pause=pause)
        assert cut["saving_usd"] == approx(bill(sent) - bill(longer), rel=0.01)


def test_a_lifetime_that_pays_only_on_the_stretches_is_not_advised(tmp_path):
    def traffic(ttl):
        return with_a_spell(0, 50, 700, ttl, pause=1_500)

    def of_stretches(ttl):
        return bill(traffic(ttl)[:200] + traffic(ttl)[-200:])

    assert bill(traffic("1h")) > bill(traffic("5m"))
    assert of_stretches("1h") < of_stretches("5m")

    report = with_a_small_sample(write_log(tmp_path / "log.jsonl", traffic("5m"), bodies=False))

    assert [f["cause"] for f in report["findings"]] == ["expired"]
    assert "would cost more than it saves" in report["findings"][0]["fix"]


def test_an_agents_setting_is_chosen_on_all_its_sessions(tmp_path, monkeypatch):
    monkeypatch.setattr("coldspot.scale.SAMPLE_BYTES", 20 * RECORD_BYTES)
    monkeypatch.setattr("coldspot.scale.places.STRETCHES", 2)

    def traffic(ttl):
        pauses = [20] * 4 + [1_500] * 10 + [20] * 4
        loops = (
            session(f"s{i}", 5, start=APART * i, pause=pause, ttl=ttl)
            for i, pause in enumerate(pauses)
        )
        return [request for loop in loops for request in loop]

    report = in_batches("report", transcripts(tmp_path, traffic("5m")), batch_bytes=30_000)

    gain = bill(traffic("5m")) - bill(traffic("1h"))
    assert savings(report) == {"expired": approx(gain, rel=0.01)}


def test_a_spell_with_the_long_lifetime_is_found_though_the_sample_lacks_it(tmp_path):
    short = with_a_spell(120, 12, 118)
    sent = [*short[:480], *with_a_spell(120, 12, 0, "1h")[480:], *short[528:]]

    report = with_a_small_sample(write_log(tmp_path / "log.jsonl", sent, bodies=False))

    assert savings(report) == {"ttl_too_long": approx(bill(sent) - bill(short), rel=0.01)}
