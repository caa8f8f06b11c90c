"""An app's calls need not be alike: some lack a body or a time, or go to another region."""

from dataclasses import replace

import pytest
from pytest import approx

import coldspot
from coldspot.engine import judge
from tests.support.counted import (
    CATALOG,
    INPUT,
    READ,
    WRITE,
    WRITE_LONG,
    call,
    loop,
    plain,
    report,
)
from tests.support.provider import bill
from tests.support.traffic import agent_loop, exchanges, write_lines

SIZES = range(5_000, 15_000, 1_000)
CLAUDE_CODE = {"agent": "Claude Code", "labels": {"project": "shop"}}


def turns(**switches):
    return agent_loop(result_tokens=300, **switches)


def with_some_bodies(log, traffic, kept):
    lines = [line | {"session": "s"} for line in exchanges(traffic)]
    for at, line in enumerate(lines):
        if at not in kept:
            del line["request"]
    return coldspot.analyze(write_lines(log, lines))


def slow_loop(session="a", **fields):
    """Ten turns a quarter of an hour apart, each of which writes all again."""
    pauses = dict.fromkeys(range(1, 10), 900)
    return loop(10, pauses=pauses, cold=range(10), session=session, **fields)


@pytest.mark.parametrize("kept", [[0], [0, 1], [9, 10, 11]], ids=str)
@pytest.mark.parametrize(
    ("faulty", "fixed", "cause"),
    [
        ({"ttl": "1h"}, {}, "ttl_too_long"),
        ({"pause": 900}, {"pause": 900, "ttl": "1h"}, "expired"),
    ],
)
def test_a_few_bodies_change_neither_a_lifetime_nor_its_saving(log, faulty, fixed, cause, kept):
    [finding] = with_some_bodies(log, turns(**faulty), kept).findings

    assert finding.cause == cause
    assert finding.saving_usd == approx(bill(turns(**faulty)) - bill(turns(**fixed)), rel=0.02)
    assert finding.fix.count('"ttl"') == 1


def test_a_first_call_with_a_body_pays_for_its_write_too(log):
    traffic = turns(markers="none", pause=900)

    saving = with_some_bodies(log, traffic, [0]).totals.saving_usd

    assert saving == approx(bill(traffic) - bill(turns(pause=900, ttl="1h")), rel=0.03)


def test_a_saving_that_rests_on_the_long_lifetime_asks_for_it(log):
    """The calls with bodies come quickly, and only those without them pause."""
    times = [20 * turn if turn < 4 else 900 * turn for turn in range(12)]
    traffic = [replace(r, time=at) for r, at in zip(turns(markers="none"), times, strict=True)]

    [finding] = with_some_bodies(log, traffic, range(4)).findings

    assert finding.cause == "no_marker"
    assert '"ttl": "1h"' in finding.fix


def test_a_marker_is_priced_in_every_region():
    home, abroad = plain(SIZES, session="a"), plain(SIZES, session="b", start=7, geo="us")
    apart = [report(calls).totals.saving_usd for calls in (home, abroad)]

    [finding] = report(home + abroad).findings

    assert finding.calls == 18
    assert finding.saving_usd == approx(sum(apart))


def test_a_later_marker_is_priced_in_every_region():
    def stuck(start, **fields):
        turns = (call(start + 20 * n, 1_000 * n, 5_000, output=0, **fields) for n in range(1, 9))
        return [call(start, write=5_000, output=0, **fields), *turns]

    [finding] = report(stuck(0, session="a") + stuck(7, session="b", geo="us")).findings
    [alone] = report(stuck(0, session="a")).findings

    assert (finding.cause, finding.calls) == ("marker_too_early", 2 * alone.calls)
    assert finding.saving_usd >= 2 * alone.saving_usd > 0


def test_a_lifetime_chosen_on_slow_calls_is_priced_on_quick_ones():
    choices = judge(plain(SIZES, pause=900, session="a", output=0), CATALOG).choices

    [fault] = judge(plain(SIZES, session="b", output=0), CATALOG, choices).faults

    cached = SIZES[-1] * WRITE_LONG + sum(SIZES[:-1]) * READ
    assert fault.shares.saving.sum() == approx(sum(SIZES) * INPUT - cached)


@pytest.mark.parametrize("fields", [{}, CLAUDE_CODE], ids=["a program", "an agent"])
def test_a_call_with_no_time_pays_for_the_long_lifetime_and_does_not_hide_it(fields):
    calls = [*slow_loop(**fields), call(None, write=10_000, session="b", **fields)]

    [finding] = report(calls).findings

    resent = sum(range(10_000, 19_000, 1_000))
    premium = (19_000 + 10_000) * (WRITE_LONG - WRITE)
    assert finding.saving_usd == approx(resent * (WRITE - READ) - premium)


@pytest.mark.parametrize(("read", "saving"), [(0, 20_000 * (WRITE_LONG - WRITE)), (19_000, 0)])
def test_a_read_with_no_time_may_have_needed_the_long_lifetime(read, saving):
    untimed = call(None, read=read, write=1_000, long=True, session="b")

    found = report([*loop(10, long=True, session="a"), untimed])

    assert found.totals.saving_usd == approx(saving)


def test_a_lifetime_that_saves_less_than_no_caching_is_not_said_to_lose():
    """Each pair costs 2.5 + 2.5 now, 4 + 0.2 with the long lifetime, and 2 + 2 uncached."""
    calls = [
        each
        for at, size in enumerate((20_000, 30_000, 40_000))
        for each in loop(2, first=size, pauses={1: 900}, cold=[1], start=9e3 * at, session=str(at))
    ]

    advice = {finding.cause: finding.fix for finding in report(calls).findings}

    assert "Do not cache" in advice["unread_write"]
    assert "would save less than not caching" in advice["expired"]
    assert "cost more than it saves" not in advice["expired"]
    again = judge(calls, CATALOG, judge(calls, CATALOG).choices)
    assert {fault.cause: fault.advice for fault in again.faults} == advice


def test_a_setting_is_not_said_to_pay_for_the_sub_agents_that_lose_by_it():
    main = slow_loop(agent="pi", labels={"project": "shop"})
    helper = {"agent": "pi", "labels": {"project": "shop", "agent": "subagent"}, "session": "b"}
    helping = loop(10, first=2_000, step=3_000, pauses={1: 900}, cold=[1], **helper)

    gaining, losing = report(main + helping).findings

    assert "pays for its dearer writes" in gaining.fix
    assert losing.saving_usd == 0
    assert losing.fix.startswith("No setting pays on these calls alone.")


@pytest.mark.parametrize("pauses", [True, False])
def test_a_lifetime_is_asked_for_in_the_words_of_each_api_that_it_is_priced_on(pauses):
    def conversation(**fields):
        return slow_loop(**fields) if pauses else loop(10, long=True, **fields)

    direct = conversation(session="a", api="messages")
    bedrock = conversation(session="b", start=5, provider="bedrock", api="converse")

    [finding] = report(direct + bedrock).findings

    assert finding.fix.count("cache_control") == finding.fix.count("cachePoint") == 1
