"""Token counts under a log's own names."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from coldspot.logs.traces.values import count, find
from coldspot.model.calls import Usage


class UsageFields(Struct, frozen=True, kw_only=True):
    """Where a record keeps each count: dotted paths, of which the first with a value is taken."""

    input: str
    read: str
    write: str
    output: str
    write_long: str = ""

    def usage(self, record: Mapping[str, Any], *, inclusive: bool = False) -> Usage | None:
        """None if the record has no input count. An `inclusive` input holds the cached tokens."""
        if (whole := find(record, self.input)) is None:
            return None
        read, write = find(record, self.read), find(record, self.write)
        is_known = read is not None or write is not None
        read, write = count(read), count(write)
        uncached = count(whole) - read - write if inclusive else count(whole)
        long = min(count(find(record, self.write_long)), write)
        return Usage(uncached, read, write, long, count(find(record, self.output)), is_known)


def has_tokens(usage: Usage) -> bool:
    """A call that was cancelled before the provider answered is logged with zeros."""
    return any((usage.uncached, usage.read, usage.write, usage.output))


def text(record: Mapping[str, Any], paths: str) -> str:
    """The name or id at the first of these paths that has a value; empty if it is neither."""
    value = find(record, paths)
    return str(value) if type(value) in (str, int) else ""
