"""Records as columns, between their reader and their format's `finish`. So they travel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from coldspot.logs import assemble
from coldspot.logs.found import Found, Notes
from coldspot.logs.reader import Finish
from coldspot.model.columns import Counts, Distinct, Rows, joined
from coldspot.model.table import CallTable


class Records(Struct):
    """The first three mean what they do in `Found`."""

    calls: CallTable
    extras: Distinct[Any]
    facts: Sequence[Any]
    numbers: Counts
    """The position of each call in the log or, until that is known, in its part of it."""

    @classmethod
    def of(cls, found: Found | CallTable) -> "Records":
        if isinstance(found, CallTable):
            return cls(found, Distinct.same(None, len(found)), (), np.arange(len(found)))
        calls = CallTable.of(found.calls)
        return cls(calls, Distinct.each(found.extras), found.facts, np.arange(len(calls)))

    def take(self, calls: Rows, facts: Rows) -> "Records":
        own = [self.facts[at] for at in facts.tolist()]
        return Records(self.calls[calls], self.extras[calls], own, self.numbers[calls])

    def behind(self, calls: int, lines: int) -> "Records":
        """With so many calls before them in the log, and so many lines in their file."""
        moved = replace(self.calls, line=self.calls.line + lines)
        return replace(self, calls=moved, numbers=self.numbers + calls)

    def found(self) -> Found:
        found = Found()
        found.calls, found.facts = self.calls.tolist(), list(self.facts)
        found.extras = self.extras.tolist(np.arange(len(self.calls)))
        return found


def finished(
    parts: Mapping[Finish, Sequence[Records]],
    source_ranks: Mapping[str, int],
    notes: Notes,
    each_cassette: bool,
) -> tuple[CallTable, Counts]:
    """The calls that `assemble` makes of these records, and their numbers."""
    every = [records for own in parts.values() for records in own]
    if list(parts) == [None] and not source_ranks and _are_plain_counts(every):
        return joined([each.calls for each in every]), joined([each.numbers for each in every])

    unfinished = {finish: Found() for finish in parts}
    for finish, own in parts.items():
        for records in own:
            unfinished[finish].extend(records.found())
    read = [call for found in unfinished.values() for call in found.calls]
    in_log = [number for records in every for number in records.numbers.tolist()]
    numbers = dict(zip(map(id, read), in_log, strict=True))
    calls = assemble(unfinished, source_ranks, notes, each_cassette=each_cassette)
    return CallTable.of(calls), np.array([numbers[id(call)] for call in calls], np.int64)


def _are_plain_counts(parts: Sequence[Records]) -> bool:
    """Whether there is nothing to assemble: no second file, prompt or self-hosted server."""
    files = {file for each in parts for file in each.calls.file.values}
    has_prompts = any(prompt for each in parts for prompt in each.calls.prompt.values)
    routes = (route for each in parts for route in each.calls.route.values)
    return len(files) == 1 and not (has_prompts or any(r.private or r.server for r in routes))
