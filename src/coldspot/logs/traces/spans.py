"""From the spans of all files to calls: each counted once, with what its ancestors know."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from coldspot.calls import NO_CLUES, NO_LABELS, Call, Usage
from coldspot.logs.found import Found
from coldspot.logs.reader import Source, shared_labels

Kind = Literal["call", "agent", "tool", "total", "other", ""]
"""What a span says it is: a model call, an agent's or a tool's run, a sum, no call, or untold."""

_CALLS = ("call", "")
_NEIGHBOURS = 16
"""Spans of one call start within moments of each other, so only so many are compared."""


class Emitter(Struct, frozen=True, cache_hash=True, gc=False):
    """An instrumentation, in one version and for one provider. All its spans count one way."""

    name: str
    exclusive: bool = False
    """It is known to log cache reads and writes on top of the input."""


class Span(Struct, gc=False):
    trace: str
    id: str
    parent: str | None
    kind: Kind
    session: str | None = None
    labels: Mapping[str, str] = NO_LABELS
    end: float | None = None
    layer: str = ""
    """The code that made it. One layer reports a call once."""
    emitter: Emitter | None = None
    """Set while `usage.uncached` is the input as logged, which may hold the cached tokens."""
    # The rest is worked out by `finish`.
    call: Call | None = None
    task: str | None = None
    above: "Span | None" = None
    """The nearest ancestor that has a call."""
    below: tuple[int, int] | None = None
    """The uncached input and the output of the calls beneath it, if there are any."""


def add(source: Source, span: Span, call: Call | None, *, failed: bool = False) -> None:
    """Keep a span, with its call unless the provider billed nothing."""
    if call is None or (failed and not (call.usage and call.usage.output)):
        span.kind = "other" if failed and span.kind in _CALLS else span.kind
        source.facts.append(span)
    else:
        source.add(call, span)


def finish(found: Found) -> list[Call]:
    for call, span in zip(found.calls, found.extras, strict=True):
        span.call = call
    _settle_counts(found.extras)
    traces: dict[str, dict[str, Span]] = defaultdict(dict)
    for span in chain(found.extras, found.facts):
        first = traces[span.trace].setdefault(span.id or str(id(span)), span)
        if first is not span:
            first.parent = first.parent or span.parent
            first.kind = span.kind if span.kind == "other" else first.kind or span.kind
            _absorb(first, span)

    for spans in traces.values():
        _resolve(spans)
    _merge_responses(found.extras)
    calls, uncounted = [], 0
    for span in found.extras:
        if (call := span.call) and call.usage:
            call.id, call.model = call.id or span.id or None, call.model or "unknown"
            call.session, call.task, call.labels = span.session, span.task or None, span.labels
            calls.append(call)
        elif call:
            uncounted += 1
    if uncounted:
        found.notes.warn(
            "",
            f"{uncounted:,} traced model call(s) have no token counts and are left out. "
            "For streamed OpenAI calls, set stream_options.include_usage.",
        )
    return calls


def _settle_counts(spans: list[Span]) -> None:
    """Make every usage exclusive, by what all the spans of its emitter show."""
    groups: dict[Emitter, list[tuple[Call, Usage]]] = defaultdict(list)
    for span in spans:
        if span.emitter and span.call and span.call.usage:
            groups[span.emitter].append((span.call, span.call.usage))
    for emitter, group in groups.items():
        known = [usage for _, usage in group if usage.cache_known]
        exclusive = emitter.exclusive or any(u.uncached < u.read + u.write for u in known)
        omits_zeros = bool(known) and all(u.read or u.write for u in known)
        for call, u in group:
            if omits_zeros and not u.cache_known:
                call.usage = replace(u, cache_known=True)
            elif not exclusive and (cached := u.read + u.write):
                call.usage = Usage(u.uncached - cached, u.read, u.write, u.write_long, u.output)


def _resolve(spans: dict[str, Span]) -> None:
    """Leave a call only on those spans of one trace that stand for a request of their own."""
    reports = [span for span in spans.values() if span.call]
    sessions = {span.session for span in spans.values() if span.session and span.trace}
    session = sessions.pop() if len(sessions) == 1 else None
    for span in reports:
        _inherit(span, spans, session)
    calls = [span for span in reports if span.kind in _CALLS]
    if len({span.layer for span in calls}) > 1 or any(span.above for span in calls):
        _merge_layers(calls)
    if len(calls) < len(reports) or any(span.above for span in calls):
        _drop_totals(reports)
    _continue_session([span for span in reports if span.call])


def _continue_session(spans: list[Span]) -> None:
    """Many apps start a trace for each user turn, so a trace's main task is its session's."""
    tasks = {span.task or "" for span in spans}
    main = min(tasks, default="")
    if all(task.startswith(main) for task in tasks):
        for span in spans:
            if span.session and span.task == main:
                agent = span.labels.get("agent")
                span.task = agent and f"{span.session}/{agent}"


def _inherit(span: Span, spans: dict[str, Span], session: str | None) -> None:
    """Pass the session, the labels and the task down to a span from its ancestors."""
    lineage = []
    parent: Span | None = span
    while parent and parent.task is None:
        parent.task = ""  # Ends the walk even if the links form a loop.
        lineage.append(parent)
        # Langfuse and LangSmith keep a record of the trace itself, under the trace's id.
        parent = spans.get(parent.parent or "") or spans.get(parent.trace)
    for child in reversed(lineage):
        child.task = child.trace
        if parent and parent.task and parent is not child:
            child.task, child.session = parent.task, child.session or parent.session
            child.above = parent if parent.call else parent.above
            if child.labels is not parent.labels:
                child.labels = shared_labels({**parent.labels, **child.labels})
        if child.kind == "agent":
            child.task = f"{child.task}/{child.id}"
        if (outer := child.above) and outer.kind == "call" and _is_apart(child, outer):
            child.above = outer.above
        child.session = child.session or session
        parent = child


def _is_apart(span: Span, call: Span) -> bool:
    """Some frameworks hang tools, other agents or the next call from the span of a call."""
    is_timed = _start(span) and span.end and call.end
    return span.kind in ("agent", "tool") or bool(is_timed and not _overlap(span, call))


def _merge_layers(spans: list[Span]) -> None:
    """A framework, an SDK and an HTTP client can each report one call. The innermost keeps it."""
    spans = sorted(spans, key=lambda span: (-_start(span), span.end or 0))
    for span in spans:
        while (outer := span.above) and outer.kind in _CALLS and _nested(span, outer):
            _absorb(span, outer)
            span.above = outer.above
    spans = [span for span in spans if span.call]
    layers = [{span.layer} for span in spans]
    for index, span in enumerate(spans):
        for inner in range(index - 1, max(index - _NEIGHBOURS, 0) - 1, -1):
            if span.layer not in layers[inner] and _side_by_side(spans[inner], span):
                _absorb(spans[inner], span)
                layers[inner].add(span.layer)
                break


def _merge_responses(spans: list[Span]) -> None:
    """Layers that share no trace still share the response's id."""
    groups: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.call and span.call.id:
            groups[span.call.id].append(span)
    for group in groups.values():
        if len(group) > 1:
            for outer, inner in pairwise(sorted(group, key=_start)):
                if _side_by_side(inner, outer):
                    _absorb(inner, outer)


def _nested(inner: Span, outer: Span) -> bool:
    if not inner.call or not outer.call or _differ(inner.call.id, outer.call.id):
        return False
    if inner.call.usage and outer.call.usage:
        return _same_input(inner, outer)
    return inner.parent == outer.id and inner.kind == outer.kind and _same_model(inner, outer)


def _side_by_side(a: Span, b: Span) -> bool:
    if not (a.call and b.call and a.call.usage and b.call.usage) or _differ(a.call.id, b.call.id):
        return False
    same_counts = a.call.usage.output == b.call.usage.output and _same_input(a, b)
    return same_counts and _overlap(a, b) and _same_model(a, b)


def _differ(a: str | None, b: str | None) -> bool:
    return bool(a and b and a != b)


def _same_model(a: Span, b: Span) -> bool:
    short, long = sorted(
        (s.call.model.rpartition("/")[2] if s.call else "" for s in (a, b)), key=len
    )
    return short in long


def _same_input(a: Span, b: Span) -> bool:
    x, y = a.call and a.call.usage, b.call and b.call.usage
    if not x or not y:
        return False
    # A layer that logs no cache counts may log only the uncached input.
    return x.input == y.input or (x.uncached == y.uncached and x.uncached in (x.input, y.input))


def _start(span: Span) -> float:
    return (span.call and span.call.time) or 0.0


def _overlap(a: Span, b: Span) -> bool:
    start = max(_start(a), _start(b))
    return start < min(a.end or 0, b.end or 0) or _start(a) == _start(b) > 0


def _absorb(span: Span, other: Span) -> None:
    """Take from another report of the same call whatever it alone knows."""
    call, twin, other.call = span.call, other.call, None
    span.session, span.end = span.session or other.session, span.end or other.end
    span.labels = shared_labels({**other.labels, **span.labels})
    if not call or not twin:
        return
    if usages := [usage for usage in (call.usage, twin.usage) if usage]:
        best = max(usages, key=lambda u: (u.read + u.write, u.write_long, u.cache_known))
        call.usage = replace(best, output=max(usage.output for usage in usages))
    for name in ("model", "prompt", "time", "first_byte", "id"):
        setattr(call, name, getattr(call, name) or getattr(twin, name))
    call.route = call.route if call.route.provider else twin.route
    call.clues = twin.clues if call.clues == NO_CLUES else call.clues


def _drop_totals(spans: list[Span]) -> None:
    """A sum counts only where the calls that it adds up are not in the log."""
    counted = [(span, span.call.usage) for span in spans if span.call and span.call.usage]
    for span, _ in counted:
        while (outer := span.above) and outer.below is None:
            outer.below, span = (0, 0), outer
    for span, usage in counted:
        outer = span.above if span.below is None else None
        while outer and outer.below:
            outer.below = outer.below[0] + usage.uncached, outer.below[1] + usage.output
            outer = outer.above
    starts = sorted(_start(span) for span, _ in counted if span.kind in _CALLS)
    for span in spans:
        if span.call and _is_covered(span, span.call.usage, starts):
            span.call = None
        elif span.call and span.kind not in _CALLS:
            span.call.clues = replace(span.call.clues, summed=True)


def _is_covered(span: Span, usage: Usage | None, starts: list[float]) -> bool:
    if span.kind not in _CALLS:
        # Dumps often lose the links to parents, so go by time as well.
        first = bisect_left(starts, _start(span))
        holds_calls = first < len(starts) and starts[first] <= (span.end or starts[first])
        return holds_calls or span.below is not None or span.kind == "other"
    if span.below is None or usage is None:
        return span.below is not None
    return usage.input >= span.below[0] and usage.output >= span.below[1]
