"""Do what `fix` says, and the tests' own provider bills what it promised."""

import pytest

from tests.fixes.promises import assert_promises_are_kept
from tests.support.fleets import LOOP_FAULTS, QUESTION_FAULTS, WAYS, app, can_have, fleet

FAULTS = (*LOOP_FAULTS, *QUESTION_FAULTS)


def one_way(fault):
    """The faults take the APIs by turns."""
    ways = [way for way in WAYS if can_have(way, fault)]
    return ways[FAULTS.index(fault) % len(ways)]


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault(fault, tmp_path):
    assert_promises_are_kept([app("search", [fault], one_way(fault))], tmp_path)


@pytest.mark.parametrize(
    "faults", [("own block", "start"), ("skills", "tags"), ("start", "pauses", "effort")]
)
def test_faults_that_hide_each_other(faults, tmp_path):
    assert_promises_are_kept([app("search", faults)], tmp_path)


def test_clocks_in_the_system_prompt_and_in_the_first_message_both_move(tmp_path):
    """One clock joins a tool's result, which the implicit marker then writes in vain.

    The move leaves that marker on, since the lookback comes with it.
    """
    apps = [app("search", ["start", "first message"], "chat")]

    assert_promises_are_kept(apps, tmp_path, left=0.05)


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(2, 16))
def test_more_fleets(seed, tmp_path):
    assert_promises_are_kept(fleet(seed), tmp_path)


@pytest.mark.parametrize("seed", range(2))
def test_a_fleet_with_random_faults(seed, tmp_path):
    assert_promises_are_kept(fleet(seed), tmp_path)
