"""From the spans of all files to calls: each counted once, with what its ancestors know."""

from collections import defaultdict
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from coldspot.logs.agents.claude_threads import take_events, with_events
from coldspot.logs.found import Found
from coldspot.logs.reader import shared_labels
from coldspot.logs.traces.duplicates import absorb, drop_totals, merge_layers, merge_responses
from coldspot.logs.traces.spans import CALLS, Emitter, TraceSpan, overlap, started
from coldspot.model.calls import Call, Usage

_UNCOUNTED = (
    "traced model call(s) have no token counts and are left out. "
    "For streamed OpenAI calls, set stream_options.include_usage."
)


def finish(found: Found) -> list[Call]:
    events = take_events(found)
    for call, span in zip(found.calls, found.extras, strict=True):
        span.call = call
    _settle_counts(found.extras)
    traces: dict[str, dict[str, TraceSpan]] = defaultdict(dict)
    for span in chain(found.extras, found.facts):
        first = traces[span.trace].setdefault(span.id or str(id(span)), span)
        if first is not span:
            first.parent = first.parent or span.parent
            first.kind = span.kind if span.kind == "other" else first.kind or span.kind
            if first.call and span.call and _is_copy(first.call, span.call):
                found.notes.merge(first.call.file, span.call.file)
            absorb(first, span)

    for spans in traces.values():
        _resolve(spans)
    merge_responses(found.extras)
    calls, uncounted = [], 0
    for span in found.extras:
        if (call := span.call) and call.usage:
            call.response_id = call.id
            call.id, call.model = call.id or span.id or None, call.model or "unknown"
            call.session, call.task, call.labels = span.session, span.task or None, span.labels
            calls.append(call)
        elif call:
            uncounted += 1
    if uncounted:
        found.notes.counted[_UNCOUNTED] += uncounted
    return with_events(calls, events)


def _is_copy(call: Call, other: Call) -> bool:
    """Not the other half of a run, which has no counts."""
    return call.file != other.file and bool(call.usage and other.usage)


def _settle_counts(spans: list[TraceSpan]) -> None:
    """Make every usage exclusive, by what all the spans of its emitter show."""
    groups: dict[Emitter, list[tuple[Call, Usage]]] = defaultdict(list)
    for span in spans:
        if span.emitter and span.call and span.call.usage:
            groups[span.emitter].append((span.call, span.call.usage))
    for emitter, group in groups.items():
        known = [usage for _, usage in group if usage.cache_known]
        # A span that lacks its input count proves nothing about the others.
        exclusive = emitter.exclusive or any(0 < u.uncached < u.read + u.write for u in known)
        omits_zeros = bool(known) and all(u.read or u.write for u in known)
        for call, u in group:
            if omits_zeros and not u.cache_known:
                call.usage = replace(u, cache_known=True)
            elif not exclusive and u.uncached and (cached := u.read + u.write):
                call.usage = Usage(u.uncached - cached, u.read, u.write, u.write_long, u.output)


def _resolve(spans: dict[str, TraceSpan]) -> None:
    """Leave a call only on those spans of one trace that stand for a request of their own."""
    reports = [span for span in spans.values() if span.call]
    sessions = {span.session for span in spans.values() if span.session and span.trace}
    session = min(sessions) if len(sessions) == 1 else None
    for span in reports:
        _inherit(span, spans, session)
    calls = [span for span in reports if span.kind in CALLS]
    is_nested = any(map(attrgetter("above"), calls))
    if is_nested or len(set(map(attrgetter("layer"), calls))) > 1:
        merge_layers(calls)
    if is_nested or len(calls) < len(reports):
        drop_totals(reports)
    if sessions:
        _continue_session([span for span in reports if span.call])


def _continue_session(spans: list[TraceSpan]) -> None:
    """Many apps start a trace for each user turn, so a trace's main task is its session's."""
    tasks = {span.task or "" for span in spans}
    main = min(tasks, default="")
    if all(task.startswith(main) for task in tasks):
        for span in spans:
            if span.session and span.task == main:
                agent = span.labels.get("agent")
                span.task = agent and f"{span.session}/{agent}"


def _inherit(span: TraceSpan, spans: dict[str, TraceSpan], session: str | None) -> None:
    """Pass the session, the labels and the task down to a span from its ancestors."""
    lineage = []
    parent: TraceSpan | None = span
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


def _is_apart(span: TraceSpan, call: TraceSpan) -> bool:
    """Some frameworks hang tools, other agents or the next call from the span of a call."""
    is_timed = started(span) and span.end and call.end
    return span.kind in ("agent", "tool") or bool(is_timed and not overlap(span, call))
