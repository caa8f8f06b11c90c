"""The totals that Copilot CLI writes when it exits, made to count each token once.

Earlier versions start again from zero when a session is resumed, and later ones carry on.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from coldspot.apis.usage import total
from coldspot.logs.found import Notes
from coldspot.model.calls import NO_CLUES, Call, Usage
from coldspot.providers.names import parse_model

_UNCOUNTED = (
    "of Copilot CLI's calls have no counts and are left out. This version writes a total only "
    "when it exits; give its session-store.db too, if it has one"
)


class CopilotRun(Struct, frozen=True):
    """A session from one exit to the next."""

    sessions: frozenset[str]
    """Its own and, in a fork, those whose calls were copied."""
    start: float
    end: float
    """Infinite for one that has not ended."""
    replies: int
    input: int
    """Its tokens, over all models."""


def split_into_runs(
    sessions: frozenset[str], shutdowns: list[tuple[float, list[Call]]], replies: list[float]
) -> Iterator[tuple[CopilotRun, list[Call]]]:
    """Each run with its own totals, one for each model."""
    start, earlier = -inf, list[Call]()
    for end, totals in [*sorted(shutdowns, key=lambda each: each[0]), (inf, [])]:
        if end == start:
            continue  # The same exit, written twice.
        times = [time for time in replies if start < time <= end]
        own = _less(totals, earlier) if _carries_on(totals, earlier, len(times)) else totals
        for call in own:
            call.time = min(times, default=end) or None
            call.id = f"{end}:{call.model}"
        if own or times:
            yield CopilotRun(sessions, start, end, len(times), _usage(own).input), own
        start, earlier = end, totals or earlier


def _carries_on(totals: Sequence[Call], earlier: Sequence[Call], replies: int) -> bool:
    """Whether the totals hold the earlier ones: none shrank, and the run's replies bear it out.

    After 10 requests and 3 more replies, a total of 13 carries on. After 12 more, it does not.
    """
    now = {call.model: call.usage or Usage() for call in totals}
    for call in earlier:
        was, usage = call.usage or Usage(), now.get(call.model, Usage())
        if usage.input < was.input or usage.read < was.read or usage.output < was.output:
            return False
    return 2 * (_requests(totals) - replies) >= _requests(earlier)


def not_yet_counted(
    runs: Iterable[CopilotRun],
    totals: Iterable[tuple[Call, CopilotRun]],
    calls: Iterable[Call],
    notes: Notes,
) -> list[Call]:
    """What the totals hold beyond these single calls. Tells of the runs that have neither."""
    by_session: dict[str | None, list[Call]] = defaultdict(list)
    for call in calls:
        by_session[call.session].append(call)

    def calls_in(copies: Sequence[CopilotRun]) -> list[Call]:
        run, sessions = copies[0], {session for each in copies for session in each.sessions}
        own = (call for session in sessions for call in by_session[session])
        return [call for call in own if run.start < (call.time or 0) <= run.end]

    # A fork copies a run under another session, with the same end and totals.
    copies: dict[object, list[CopilotRun]] = defaultdict(list)
    first: dict[object, Call] = {}
    for call, run in totals:
        copies[call.id, call.usage].append(run)
        kept = first.setdefault((call.id, call.usage), call)
        if kept.file != call.file and kept.session in (call.session, kept.file):
            notes.merge(kept.file, call.file)
    rest = []
    for key, call in first.items():
        counted = calls_in(copies[key])
        # The sum is asked first, since a total may name its model otherwise than its calls do.
        if _usage(counted).input < copies[key][0].input and (left := _less([call], counted)):
            # A `finish` returns the very calls that it was given, which keep their place by that.
            call.usage, call.clues = left[0].usage, left[0].clues
            rest.append(call)
    for call in rest:
        if call.clues.requests == 1:
            call.clues, call.task = NO_CLUES, f"{call.session}/{call.id}"

    if uncounted := sum(run.replies for run in set(runs) if run.end == inf and not calls_in([run])):
        notes.counted[_UNCOUNTED] += uncounted
    return rest


def _less(totals: Iterable[Call], counted: Sequence[Call]) -> list[Call]:
    """Each model's total less that model's counted calls, where anything is left."""
    models = {name: parse_model(name).name for name in {call.model for call in counted}}
    rest = []
    for call in totals:
        model = parse_model(call.model).name
        own = [each for each in counted if models[each.model] == model]
        whole, part = _usage([call]), _usage(own)
        if whole.input > part.input:
            usage = Usage(
                uncached=max(whole.uncached - part.uncached, 0),
                read=max(whole.read - part.read, 0),
                write=max(whole.write - part.write, 0),
                output=max(whole.output - part.output, 0),
            )
            requests = call.clues.requests and max(call.clues.requests - _requests(own), 1)
            rest.append(replace(call, usage=usage, clues=replace(call.clues, requests=requests)))
    return rest


def _requests(calls: Iterable[Call]) -> int:
    return sum(call.clues.requests or 1 for call in calls)


def _usage(calls: Iterable[Call]) -> Usage:
    return total([Usage(), *(call.usage for call in calls if call.usage)])
