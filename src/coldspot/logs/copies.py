"""One call in two files counts once.

Copies share a provider's id and their usage, or are equal in everything and have a time. Records
with neither, and those of cassettes, whose ids are often scrubbed, are copies only if their whole
files are equal.

`key_of` sums a call up in a few numbers that are equal in every process. `find_copies` works from
those alone, and `absorb` moves what a copy knows into the call that stays.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace
from xxhash import xxh3_64_intdigest

from coldspot.logs.found import Notes
from coldspot.logs.reader import shared_labels
from coldspot.model.calls import Call, Clues, Part, Prompt, Route, Usage

Details = TypeVar("Details", Route, Clues)

_ANY_RECORDING = "\0"
"""The origin of every cassette's calls. No file has this name."""


class Key(Struct, frozen=True, gc=False):
    file: str
    record: int
    """A hash of all that is known about the call, but for where it was read."""
    ids: tuple[int, ...]
    """A hash of each id that the provider gave the call, with the size of its input."""
    output: int | None
    """None where the log may have counted the output before the reply was over."""
    ending: int | None
    """A hash of the request's last block, where the log has the request as it was sent."""
    api: str
    is_distinct: bool
    """It has a time or a provider's id, so an equal record is no coincidence."""
    is_recording: bool


def merge_copies(calls: list[Call], notes: Notes, *, each_cassette: bool = False) -> list[Call]:
    """Each call once, in the place where it first appears."""
    files = _overlapping_files(calls)
    if each_cassette:
        files -= {call.file for call in calls if call.route.recording}
    if not files:
        return calls
    suspects = [call for call in calls if call.file in files]
    merged = set()
    for copy, original in find_copies(list(map(key_of, suspects))).items():
        absorb(suspects[original], suspects[copy])
        notes.merge(suspects[original].file, suspects[copy].file)
        merged.add(id(suspects[copy]))
    return [call for call in calls if id(call) not in merged]


def _overlapping_files(calls: list[Call]) -> set[str]:
    """Copies share an id or, with none, their time and usage. Other files need no keys."""
    runs = [(file, list(run)) for file, run in groupby(calls, attrgetter("file"))]
    if len(runs) == 1:
        return set()
    seen: set[object] = set()
    repeated: set[object] = set()
    for _, run in runs:
        marks = _marks(run)
        repeated |= seen & marks
        seen |= marks
    return {file for file, run in runs if repeated and not repeated.isdisjoint(_marks(run))}


def _marks(calls: list[Call]) -> set[object]:
    marks: set[object] = {call.response_id for call in calls} | {call.request_id for call in calls}
    marks.discard(None)
    unnamed = [call for call in calls if not (call.response_id or call.request_id)]
    marks.update(map(hash, map(attrgetter("time", "usage"), unnamed)))
    return marks


def key_of(call: Call) -> Key:
    usage = call.usage
    ids = sorted({id for id in (call.response_id, call.request_id) if id})
    # A log that names no session is given its file's name for one.
    names = f"{call.id} {call.session} {call.task}".replace(call.file, "")
    record = (
        f"{call.time} {call.first_byte} {call.model} {usage} {ids} {names} "
        f"{sorted(call.labels.items())} {_terms_hash(call.route, call.clues)} "
        f"{call.prompt and _prompt_hash(call.prompt)}"
    )
    is_transcript = bool(call.route.agent) and not call.prompt
    return Key(
        call.file,
        _hash(record),
        ids=tuple([_hash(f"{id} {usage.input}") for id in ids]) if usage else (),
        output=usage.output if usage and not is_transcript else None,
        ending=_ending(call.prompt),
        api=call.route.api,
        is_distinct=call.time is not None or bool(ids),
        is_recording=bool(call.route.recording),
    )


def _ending(prompt: Prompt | None) -> int | None:
    if prompt and prompt.faithful and prompt.parts and prompt.parts[-1].blocks:
        return _hash(str(prompt.parts[-1].blocks[-1].key))
    return None


def _prompt_hash(prompt: Prompt) -> int:
    return _hash(f"{list(map(_part_hash, prompt.parts))} {replace(prompt, parts=())}")


@lru_cache(maxsize=2**14)
def _part_hash(part: Part) -> int:
    return _hash(f"{[block.key for block in part.blocks]} {part.markers}")


@lru_cache(maxsize=2**12)
def _terms_hash(route: Route, clues: Clues) -> int:
    return _hash(f"{replace(route, recording='')} {clues}")


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


def find_copies(keys: Sequence[Key]) -> dict[int, int]:
    """For the position of each copy, the position of the call that stays in its place.

    Two calls of one file are never the same call. Nor are those of two cassettes, whose ids and
    dates are often scrubbed alike, unless the whole cassettes are equal.
    """
    files: dict[str, list[int]] = defaultdict(list)
    for position, key in enumerate(keys):
        files[key.file].append(position)

    matches = _Matches(keys)
    contents: dict[tuple[int, ...], list[int]] = {}
    for positions in files.values():
        twin = contents.setdefault(tuple([keys[at].record for at in positions]), positions)
        if twin is positions:
            matches.add_file(positions)
        else:
            for copy, original in zip(positions, twin, strict=True):
                matches.copies[copy] = matches.copies.get(original, original)
    return matches.copies


class _Matches:
    """Pairs each call of a file with at most one call of the files before it."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.copies: dict[int, int] = {}
        self._keys = keys
        self._earlier: dict[int, list[int]] = {}
        """For a hash of a record or an id, the calls that stay and are known by it."""
        self._taken: dict[str, set[int]] = defaultdict(set)
        """For each file, the calls that stay and that it already has."""

    def add_file(self, positions: list[int]) -> None:
        first = self._keys[positions[0]]
        taken = self._taken[_ANY_RECORDING if first.is_recording else first.file]
        placeholders = self._placeholders(positions)
        untried: dict[int, Iterator[int]] = {}
        learnt: list[tuple[int, int]] = []
        for position in positions:
            key = self._keys[position]
            hashes = [id for id in key.ids if id not in placeholders]
            if key.is_distinct:
                hashes.append(key.record)
            original = self._original(key, hashes, untried, taken)
            if original is None:
                original = position
            else:
                self.copies[position] = original
            taken.add(original)
            learnt += [(each, original) for each in hashes]
        for each, original in learnt:
            self._earlier.setdefault(each, []).append(original)

    def _placeholders(self, positions: list[int]) -> set[int]:
        """The ids that one file gives to different calls, as a mock or a scrubber does."""
        records: dict[int, int] = {}
        return {
            id
            for key in map(self._keys.__getitem__, positions)
            for id in key.ids
            if records.setdefault(id, key.record) != key.record
        }

    def _original(
        self, key: Key, hashes: list[int], untried: dict[int, Iterator[int]], taken: set[int]
    ) -> int | None:
        for each in filter(self._earlier.__contains__, hashes):
            # Each is tried once, so that a million equal rows take no longer than others.
            for position in untried.setdefault(each, iter(self._earlier[each])):
                if position not in taken and _can_be_one_call(key, self._keys[position]):
                    return position
        return None


def _can_be_one_call(key: Key, other: Key) -> bool:
    """A mock gives one id to every reply. A gateway may translate a request to another API."""
    outputs = {key.output, other.output} - {None}
    endings = {key.ending, other.ending} - {None}
    return len(outputs) <= 1 and (len(endings) <= 1 or key.api != other.api)


def absorb(call: Call, copy: Call) -> None:
    """Give a call the richer evidence of the two, and whatever its copy alone knows."""
    if _evidence(copy) > _evidence(call):
        call.file, call.line, call.prompt = copy.file, copy.line, copy.prompt
        call.request = copy.request
        call.model = copy.model or call.model
        call.time, call.first_byte = copy.time or call.time, copy.first_byte
        call.route = filled(copy.route, call.route)
    if call.parent is None and copy.parent is not None:
        # The links of a transcript name its calls by its own ids.
        call.id, call.session, call.task, call.parent = (
            copy.id,
            copy.session,
            copy.task,
            copy.parent,
        )
    for name in Call.__struct_fields__:
        if getattr(call, name) is None:
            setattr(call, name, getattr(copy, name))
    call.route, call.clues = filled(call.route, copy.route), filled(call.clues, copy.clues)
    if call.labels != copy.labels:
        call.labels = shared_labels({**copy.labels, **call.labels})
    if call.usage and copy.usage and call.usage != copy.usage:
        call.usage = fuller_usage(call.usage, copy.usage)


def _evidence(call: Call) -> tuple[bool, ...]:
    return (call.prompt.faithful, call.prompt.quotable) if call.prompt else ()


@lru_cache(maxsize=2**12)
def filled(details: Details, other: Details) -> Details:
    missing = {name: value for name, value in asdict(other).items() if not getattr(details, name)}
    return replace(details, **missing)


def fuller_usage(*usages: Usage) -> Usage:
    """Of several accounts of one call, the one that tells most about the cache."""
    best = max(usages, key=lambda each: (each.read + each.write, each.write_long, each.cache_known))
    return replace(best, output=max(usage.output for usage in usages))
