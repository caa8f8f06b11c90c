"""Which records a format's `finish` must be given together, when a log is finished in parts."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from coldspot.logs.agents import claude_code, transcript
from coldspot.logs.found import Found
from coldspot.logs.gateways import bedrock, litellm
from coldspot.logs.reader import Finish
from coldspot.logs.traces import assemble
from coldspot.logs.traces.spans import TraceSpan


class Ties(NamedTuple):
    """Records that share a name belong together."""

    of_calls: Sequence[tuple[int, str]] = ()
    """Names, each with the position of its call."""
    of_facts: Sequence[tuple[str, ...]] = ()
    """The names of each fact."""
    tasks: Sequence[str | None] = ()
    """Where `finish` changes them: the task or session that each call will then have."""


def ties_of(found: Found, finish: Finish) -> Ties:
    """A format that is not listed here stays in one part, which is right but takes more memory."""
    return _TIES.get(finish, _all_together)(found)


def _all_together(found: Found) -> Ties:
    return Ties([(at, "all") for at in range(len(found.calls))], [("all",)] * len(found.facts))


def _stored_bodies(found: Found) -> Ties:
    """A stored body is a file that starts with half an exchange."""
    halves = [
        (at, call.file)
        for at, call in enumerate(found.calls)
        if call.line == 1 and not (call.prompt and call.usage)
    ]
    return Ties(halves, [(file,) for file in found.facts])


def _claude_code(found: Found) -> Ties:
    return Ties([(at, str(call.id)) for at, call in enumerate(found.calls)])


def _transcripts(found: Found) -> Ties:
    return Ties(list(enumerate(map(str, found.extras))))


def _litellm(found: Found) -> Ties:
    """Where most sessions have one call, they may be made up. Those calls count as having none."""
    tasks = [call.task or call.session for call in found.calls]
    sizes = Counter(tasks)
    lone = [(at, task) for at, task in enumerate(tasks) if task and sizes[task] == 1]
    if 2 * len(lone) <= len(tasks):
        return Ties()
    return Ties(lone, tasks=[task if sizes[task] > 1 else None for task in tasks])


def _spans(found: Found) -> Ties:
    tasks, names = [], []
    for at, (call, span) in enumerate(zip(found.calls, found.extras, strict=True)):
        if isinstance(span, TraceSpan):
            tasks.append(span.session or span.trace or None)
            names += [(at, name) for name in _of_span(span)]
            call.labels = span.labels  # Until `finish` adds those of its ancestors.
        else:
            tasks.append(call.session)
            names.append((at, str(call.session)))
        if call.id and call.usage:
            names.append((at, f"{call.id} {call.usage.output}"))
    return Ties(names, list(map(_of_span, found.facts)), tasks)


def _of_span(span: TraceSpan) -> tuple[str, ...]:
    return tuple(filter(None, (span.trace or span.id, span.session)))


_TIES: dict[Finish, Callable[[Found], Ties]] = {
    None: lambda _: Ties(),
    bedrock.drop_stored_bodies: _stored_bodies,
    claude_code.finish: _claude_code,
    transcript.without_copies: _transcripts,
    litellm.finish: _litellm,
    assemble.finish: _spans,
}
