"""Spans that tell of the same tokens: one call in several layers, and the totals of parents."""

from bisect import bisect_left
from collections import Counter
from itertools import compress, pairwise

from msgspec.structs import replace

from coldspot.logs.copies import filled, fuller_usage
from coldspot.logs.reader import shared_labels
from coldspot.logs.traces.spans import CALLS, TraceSpan, overlap, started
from coldspot.model.calls import NO_CLUES, Usage

_NEIGHBOURS = 16
"""Spans of one call start within moments of each other, so only so many are compared."""


def merge_layers(spans: list[TraceSpan]) -> None:
    """A framework, an SDK and an HTTP client can each report one call. The innermost keeps it."""
    spans = sorted(spans, key=lambda span: (-started(span), span.end or 0))
    for span in spans:
        while (outer := span.above) and outer.kind in CALLS and _nested(span, outer):
            absorb(span, outer)
            span.above = outer.above
    spans = [span for span in spans if span.call]
    layers = [{span.layer} for span in spans]
    for index, span in enumerate(spans):
        for inner in range(index - 1, max(index - _NEIGHBOURS, 0) - 1, -1):
            if span.layer not in layers[inner] and _side_by_side(spans[inner], span):
                absorb(spans[inner], span)
                layers[inner].add(span.layer)
                break


def merge_responses(spans: list[TraceSpan]) -> None:
    """Layers that share no trace still share the response's id."""
    ids = [span.call and span.call.id for span in spans]
    if len(set(ids)) == len(ids):
        return
    groups: dict[object, list[TraceSpan]] = {
        id: [] for id, n in Counter(ids).items() if id and n > 1
    }
    for id, span in compress(zip(ids, spans, strict=True), map(groups.__contains__, ids)):
        groups[id].append(span)
    for group in groups.values():
        for outer, inner in pairwise(sorted(group, key=started)):
            if _side_by_side(inner, outer):
                absorb(inner, outer)


def _nested(inner: TraceSpan, outer: TraceSpan) -> bool:
    if not inner.call or not outer.call or _differ(inner.call.id, outer.call.id):
        return False
    if inner.call.usage and outer.call.usage:
        return _same_input(inner, outer)
    return inner.parent == outer.id and inner.kind == outer.kind and _same_model(inner, outer)


def _side_by_side(a: TraceSpan, b: TraceSpan) -> bool:
    if not (a.call and b.call and a.call.usage and b.call.usage) or _differ(a.call.id, b.call.id):
        return False
    same_counts = a.call.usage.output == b.call.usage.output and _same_input(a, b)
    return same_counts and overlap(a, b) and _same_model(a, b)


def _differ(a: str | None, b: str | None) -> bool:
    return bool(a and b and a != b)


def _same_model(a: TraceSpan, b: TraceSpan) -> bool:
    short, long = sorted(
        (s.call.model.rpartition("/")[2] if s.call else "" for s in (a, b)), key=len
    )
    return short in long


def _same_input(a: TraceSpan, b: TraceSpan) -> bool:
    x, y = a.call and a.call.usage, b.call and b.call.usage
    if not x or not y:
        return False
    # A layer that logs no cache counts may log only the uncached input.
    return x.input == y.input or (x.uncached == y.uncached and x.uncached in (x.input, y.input))


def absorb(span: TraceSpan, other: TraceSpan) -> None:
    """Take from another report of the same call whatever it alone knows."""
    call, twin, other.call = span.call, other.call, None
    span.session, span.end = span.session or other.session, span.end or other.end
    span.labels = shared_labels({**other.labels, **span.labels})
    if not call or not twin:
        return
    if usages := [usage for usage in (call.usage, twin.usage) if usage]:
        call.usage = fuller_usage(*usages)
    for name in ("model", "prompt", "time", "first_byte", "id"):
        setattr(call, name, getattr(call, name) or getattr(twin, name))
    call.route = filled(call.route, twin.route)
    call.clues = twin.clues if call.clues == NO_CLUES else call.clues


def drop_totals(spans: list[TraceSpan]) -> None:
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
    starts = sorted(started(span) for span, _ in counted if span.kind in CALLS)
    for span in spans:
        if span.call and _is_covered(span, span.call.usage, starts):
            span.call = None
        elif span.call and span.kind not in CALLS:
            span.call.clues = replace(span.call.clues, summed=True)


def _is_covered(span: TraceSpan, usage: Usage | None, starts: list[float]) -> bool:
    if span.kind not in CALLS:
        # Dumps often lose the links to parents, so go by time as well.
        first = bisect_left(starts, started(span))
        holds_calls = first < len(starts) and starts[first] <= (span.end or starts[first])
        return holds_calls or span.below is not None or span.kind == "other"
    if span.below is None or usage is None:
        return span.below is not None
    return usage.input >= span.below[0] and usage.output >= span.below[1]
