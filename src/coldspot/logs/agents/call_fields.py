"""One call from one record, by a table of the places where the record keeps each item."""

from collections.abc import Mapping
from sys import intern
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from coldspot.logs.reader import Source, shared_route
from coldspot.logs.times import epoch
from coldspot.logs.traces.values import find
from coldspot.logs.usage_fields import UsageFields, has_tokens, text
from coldspot.model.calls import Call, Clues, InputError

Record = Mapping[str, Any]

_DAY_MS = 86_400_000


class CallFields(Struct, frozen=True, kw_only=True):
    """Its strings after `provider` are paths, as `find` takes them."""

    usage: UsageFields
    inclusive: bool = False
    """The input count holds the cached tokens."""
    agent: str
    provider: str = ""
    model: str = ""
    time: str = ""
    """When the request started or, with `duration_ms`, when its reply ended."""
    duration_ms: str = ""
    first_token_ms: str = ""
    response_id: str = ""
    effort: str = ""

    def call(self, record: Record, source: Source) -> Call | None:
        """None for one that was cancelled before the provider answered, and so has only zeros."""
        if not (usage := self.usage.usage(record, inclusive=self.inclusive)):
            raise InputError("the call has no count of its input tokens")
        if not has_tokens(usage):
            return None
        model = intern(text(record, self.model) or "unknown")
        route = shared_route(self.provider, agent=self.agent)
        # These agents leave out a count that is zero.
        call = Call(source.file, source.line, model, route, replace(usage, cache_known=True))
        if (time := epoch(find(record, self.time))) is not None:
            call.time = time - (seconds(find(record, self.duration_ms)) or 0)
        call.first_byte = seconds(find(record, self.first_token_ms))
        call.response_id = text(record, self.response_id) or None
        # A fork copies its history, and the copy of a call must get the same id.
        call.id = f"{call.time or call.source}:{usage.input}"
        if effort := text(record, self.effort):
            call.clues = Clues(effort=effort)
        return call


def seconds(milliseconds: object) -> float | None:
    """None for what is no length of time that a call could take."""
    if isinstance(milliseconds, int | float) and 0 <= milliseconds < _DAY_MS:
        return milliseconds / 1000
    return None
