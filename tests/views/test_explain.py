"""Call by call."""

import pytest
from pytest import approx

from tests.support.command import coldspot_json
from tests.support.counted import READ, WRITE, call, explained, loop
from tests.support.traffic import agent_loop, write_log


def test_each_call_has_its_breaks_and_a_cold_start_has_none():
    calls = [*loop(3, cold=[2], session="s"), call(5, 100, id="own", miss_reason="unavailable")]

    first, other, _, last = listed = explained(calls)

    assert [c.id for c in listed] == ["call-1", "own", "call-2", "call-3"]
    assert [c.conversation for c in listed] == [1, 2, 1, 1]
    assert (first.breaks, first.pause_seconds, other.provider_reason) == ([], None, "unavailable")
    assert [each.cause for each in last.breaks] == ["rewritten"]
    assert (last.pause_seconds, last.lost_usd) == (20, approx(11_000 * (WRITE - READ)))
    assert (last.observed.cache_read, last.repaired.cache_read) == (0, 11_000)


@pytest.mark.parametrize("bodies", [True, False])
def test_a_call_served_in_full_has_no_break_though_its_write_was_too_dear(tmp_path, bodies):
    log = write_log(tmp_path / "log.jsonl", agent_loop(ttl="1h"), bodies=bodies, session="s")

    first, *served = coldspot_json("explain", log)["calls"]

    assert [each["cause"] for each in first["breaks"]] == ["ttl_too_long"]
    assert [each["breaks"] for each in served] == [[]] * 11
