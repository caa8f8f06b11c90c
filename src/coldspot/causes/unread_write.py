"""Cache writes are paid for and never read."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from coldspot.apis.spelling import sentence, spelling
from coldspot.caches.entries import first_writers
from coldspot.caches.misses import Sign
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import AtPath, Fault, Option, counted_place
from coldspot.causes.shared.explicit_caches import find_readers
from coldspot.causes.shared.lifetimes import are_many
from coldspot.causes.shared.marked import last_marker
from coldspot.fixes.markers import LAST_BLOCK
from coldspot.fixes.placement import Placement, Side
from coldspot.link.columns import Columns
from coldspot.link.steps import Sender, Step
from coldspot.link.table import Steps
from coldspot.model.columns import Flags
from coldspot.remedies.markers import DropExplicitCaches, NoCaching, UnmarkFirstCalls
from coldspot.remedies.remedy import Rewrites

LONE_WRITERS = 5
"""By counts alone, fewer are conversations that happened to end at once."""
FEEDS_OTHERS = 0.1
"""If this share of an app's writes serves other apps, stopping them would raise those bills."""
_TITLE = "Cache writes are paid for and never read"


def _in_markers(case: Case, placement: Placement) -> Iterator[Fault]:
    lacks_fork = any(each.place == "fork" and each.side is Side.BEFORE for each in placement.wanted)
    writers, unmark = _writers(case), placement.unmark_openings()
    is_habit = are_many(writers) or placement.shared
    if unmark and is_habit and not (lacks_fork or _feeds_others(case, writers)):
        yield _in_bodies(Option(Rewrites((unmark,))))


def _in_bodies(option: Option) -> Fault:
    locate = AtPath("unread_write", last_marker)
    return Fault("unread_write", "request", _TITLE, options=[option], locate=locate)


def _writers(case: Case) -> Steps:
    return case.app.steps.at(case.traffic.billed.write > 0)


def _feeds_others(case: Case, writers: Sequence[Step]) -> bool:
    return case.traffic.log.as_sent.read_by_others[case.app] > FEEDS_OTHERS * len(writers)


def _in_misses(case: Case) -> Iterator[Fault]:
    for sender, writers in first_writers(case.unclaimed(Sign.COLD, Sign.LOOKALIKE)).items():
        yield from _first_calls(case, sender, writers)
    yield from _explicit_caches(case)
    yield from _all_calls(case)


def _first_calls(case: Case, sender: Sender, writers: Sequence[Step]) -> Iterator[Fault]:
    """A rule that a client can follow: write nothing new on a conversation's first call."""
    calls, continued = case.traffic.calls, case.traffic.counted.continued
    sizes, times = np.unique(calls.read[calls.is_counted], return_counts=True)
    # A read of a size of its own continues something that the log does not show.
    is_start = (calls.read == 0) | np.isin(calls.read, sizes[times >= LONE_WRITERS])
    firsts = calls.flags_of(writers) & is_start
    is_alone = firsts & ~continued & ~_is_read_in_time(calls)
    # Where the calls read a shared prefix, somebody has to write it.
    sharing = firsts & (calls.read > 0)
    only_endings = 2 * sharing.sum() > firsts.sum()
    option = Option(
        UnmarkFirstCalls(sharing if only_endings else firsts, is_alone),
        f"unmark first calls {sender.rules.model} {sender.route}",
        "endings" if only_endings else "all",
        is_too_rare=bool(is_alone.sum() < LONE_WRITERS),
    )
    yield replace(_endings(sender) if only_endings else _one_offs(sender), options=[option])


def _is_read_in_time(calls: Columns) -> Flags:
    """Whether any call reads as much as each holds, within about the longest lifetime of it.

    A busy log has a read of nearly every size, so those of a conversation's own entry are left out.
    """
    longest = calls.by_sender(attrgetter("rules.longest")).max()
    periods = calls.time // longest if calls.is_timed.all() else 0  # Else any read may be in time.
    sizes = calls.size.max() + 1
    reads_its_own = calls.follows & (calls.read == calls.held[calls.previous])
    reads = (periods * sizes + calls.read)[calls.is_counted & ~reads_its_own]
    is_read = [np.isin((periods + later) * sizes + calls.held, reads) for later in (-1, 0, 1)]
    return np.asarray(np.any(is_read, axis=0))


def _one_offs(sender: Sender) -> Fault:
    advice = (
        f"For one-off calls, {spelling(sender.route, sender.rules).off}. If these calls do share a "
        "long start, mark the end of that part instead, and make sure that nothing before it "
        "changes."
    )
    return Fault("unread_write", counted_place(sender), _TITLE, advice, evidence="counts")


def _endings(sender: Sender) -> Fault:
    say = spelling(sender.route, sender.rules)
    unmark = say.unmark_last if sender.rules.implicit else say.unmark
    return Fault(
        "unread_write",
        counted_place(sender, "tail"),
        "Each call also writes its own ending, which is never read",
        f"Keep the marker on the shared start. {sentence(unmark.replace('{place}', LAST_BLOCK))}",
        evidence="counts",
    )


def _explicit_caches(case: Case) -> Iterator[Fault]:
    """An explicit cache is paid for by the hour, whether or not it is read."""
    made = case.traffic.log.once(find_readers)
    readers = {step: own for step, own in made.items() if step.app is case.app and step.rates}
    if readers:
        yield Fault(
            "unread_write",
            "storage",
            "An explicit cache costs more to make and store than its reads save",
            f"Caches made: {len(readers):,}; calls that read one: "
            f"{sum(map(len, readers.values())):,}. Send the text with each request instead, or "
            "set a `ttl` that ends with the last read.",
            options=[Option(DropExplicitCaches(readers))],
            evidence="counts",
        )


def _is_mostly_unexplained(case: Case) -> bool:
    """Whether most misses are of an intact prefix. Those writes are due to be read, once mended."""
    missed = {sign: len(own) for sign, own in case.misses.items() if sign is not Sign.COLD}
    intact = missed.get(Sign.INTACT, 0)
    return intact > 1 and 2 * intact > sum(missed.values())


def _all_calls(case: Case) -> Iterator[Fault]:
    """The last resort: to stop caching. A coding agent's user cannot."""
    if case.app.agent or not (writers := _writers(case)) or not writers[0].rules.uses_markers:
        return
    if _feeds_others(case, writers) or _is_mostly_unexplained(case):
        return
    sender, option = writers[0].sender, Option(NoCaching(), "no caching", is_instead=True)
    title = "Cache writes cost more than their reads save"
    off = spelling(sender.route, sender.rules).off
    if case.traffic.calls.clues.column(attrgetter("bucket"), bool)[writers.rows].any():
        advice = (
            f"To stop the loss, {off}. If the prompts should repeat, something early in them "
            "changes, and fixing that saves far more: a log of single calls would show it."
        )
        place = counted_place(sender, "totals")
        yield Fault("unread_write", place, title, advice, options=[option], evidence="totals")
    elif are_many(writers) and writers[0].is_replayed:
        yield _in_bodies(option)
    elif are_many(writers):
        advice = f"Do not cache these calls: {off}."
        yield replace(_one_offs(sender), title=title, advice=advice, options=[option])


CAUSE = Cause(
    "unread_write",
    "none",
    in_markers=_in_markers,
    in_misses=_in_misses,
    is_premium=True,
    needs_every_call=True,
    action="Stop caching what does not pay",
)
