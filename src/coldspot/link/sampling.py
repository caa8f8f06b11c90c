"""Tell a log that holds only some of an app's calls."""

from collections import Counter
from collections.abc import Sequence

from coldspot.link.loose import LooseApp, LooseStep
from coldspot.link.steps import FRAMING

FEWEST_GAPS = 5
"""Fewer are calls that failed to be logged, or conversations that began before the log."""
GAP_SHARE = 1 / 3
"""Of the calls that could show a gap. In a sample of one in two, half of them do."""


def mark_sampled(apps: Sequence[LooseApp], steps: Sequence[LooseStep]) -> None:
    written = {step.held for step in steps if step.write}
    for app in apps:
        app.app.sampled = _is_common(_reads_of_strangers(app, written)) or _is_common(_skips(app))


def _is_common(gaps: Sequence[bool]) -> bool:
    return sum(gaps) >= max(FEWEST_GAPS, GAP_SHARE * len(gaps))


def _reads_of_strangers(app: LooseApp, written: set[int]) -> list[bool]:
    """For each call that wrote and read: was what it read written by a call that the log lacks?"""
    readers = [step for step in app.steps if step.read and step.write and not step.is_neighbour]
    # An entry that many read is a shared start, and may end at a marker before the last one.
    times_read = Counter(step.read for step in app.steps)
    return [
        step.read not in written
        and times_read[step.read] <= 2
        and (step.previous is None or step.read > step.previous.held + FRAMING)
        for step in readers
    ]


def _skips(app: LooseApp) -> list[bool]:
    """For each body that continues another: did it read more than that one sent?"""
    return [
        step.read > step.previous.size + step.previous.reply + step.sender.slack
        for step in app.steps
        if step.body and step.previous and step.previous.size and step.read
        if not step.is_neighbour
    ]
