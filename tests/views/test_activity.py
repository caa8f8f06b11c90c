"""When a fault counts as past."""

import pytest

from tests.support.counted import loop, report


def is_active(history):
    """One conversation for each letter. Those with an x have the fault."""
    calls = [
        each
        for i, letter in enumerate(history)
        for each in loop(3, cold=[2] * (letter == "x"), start=100 * i, session=str(i))
    ]
    [finding] = report(calls).findings
    return finding.active


@pytest.mark.parametrize(("since", "active"), [(2, True), (3, False)])
def test_it_takes_three_conversations_without_the_fault(since, active):
    assert is_active("x" * 20 + "." * since) == active


@pytest.mark.parametrize(("since", "active"), [(5, True), (6, False)])
def test_the_run_without_it_must_be_rarer_than_one_in_fifty(since, active):
    """It struck about every second time, and 1/2⁵ > 1/50 > 1/2⁶."""
    assert is_active("x.x.x.x.x" + "." * since) == active
