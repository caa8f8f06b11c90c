"""What every tracer's reader makes of a record: a span, with or without a call."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from coldspot.logs.reader import Source
from coldspot.model.calls import NO_LABELS, Call

Kind = Literal["call", "agent", "tool", "total", "other", ""]
"""What a span says it is: a model call, an agent's or a tool's run, a sum, no call, or untold."""

CALLS = ("call", "")

EMBEDDING = re.compile("embed(?!ded)", re.IGNORECASE)
"""In the name of a model or an operation that embeds text."""


class Emitter(Struct, frozen=True, cache_hash=True, gc=False):
    """An instrumentation, in one version and for one provider. All its spans count one way."""

    name: str
    exclusive: bool = False
    """It is known to log cache reads and writes on top of the input."""


class TraceSpan(Struct, gc=False):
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
    above: "TraceSpan | None" = None
    """The nearest ancestor that has a call."""
    below: tuple[int, int] | None = None
    """The uncached input and the output of the calls beneath it, if there are any."""


def add(source: Source, span: TraceSpan, call: Call | None, *, failed: bool = False) -> None:
    """Keep a span, with its call unless the provider billed nothing."""
    if call is None or (failed and not (call.usage and call.usage.output)):
        span.kind = "other" if failed and span.kind in CALLS else span.kind
        source.facts.append(span)
    else:
        source.add(call, span)


def started(span: TraceSpan) -> float:
    return (span.call and span.call.time) or 0.0


def overlap(a: TraceSpan, b: TraceSpan) -> bool:
    return (started(a) < (b.end or 0) and started(b) < (a.end or 0)) or started(a) == started(b) > 0
