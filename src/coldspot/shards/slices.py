"""Move each chunk's records to the shards that need them, and put a shard together again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from coldspot.logs import assemble
from coldspot.logs.found import Columns, Found, Notes
from coldspot.logs.reader import Finish
from coldspot.model.calls import Call
from coldspot.shards.chunks import Chunk, Records
from coldspot.shards.cut import Places
from coldspot.shards.spill import load, save

MOST_READERS = 2
"""So few shards read a chunk where it is. For more, it is cheaper to copy out each one's slice."""


class Slice(NamedTuple):
    """What one shard has of one chunk."""

    chunk: Chunk
    own: set[int]
    """The bundles that it owns."""
    neighbours: set[int]
    records: Records | None = None
    """None: they are still in the chunk's file."""
    positions: Sequence[int] = ()
    """Of those records' calls, in the chunk."""


class Loaded(NamedTuple):
    calls: list[Call]
    numbers: list[int]
    """The position of each in the log."""
    neighbours: set[int]
    """The numbers of those that other shards own."""
    notes: Notes


def shard_folder(folder: Path, shard: int) -> Path:
    return folder / f"shard-{shard}"


def deal(folder: Path, chunk: Chunk) -> None:
    """A worker's task."""
    places: Places = load(folder / f"{chunk.name}.places")
    own, neighbours = defaultdict[int, set[int]](set), defaultdict[int, set[int]](set)
    for bundle, shard in enumerate(places.shards):
        own[shard].add(bundle)
    for bundle, shard in places.neighbours:
        neighbours[shard].add(bundle)
    slices = {shard: Slice(chunk, own[shard], neighbours[shard]) for shard in {*own, *neighbours}}
    if len(slices) > MOST_READERS:
        records = load(folder / f"{chunk.name}.records")
        members = _members(records)
        for shard, each in slices.items():
            taken, positions = _take(records, members, own[shard] | neighbours[shard])
            slices[shard] = each._replace(records=taken, positions=positions)
    for shard, each in slices.items():
        save(shard_folder(folder, shard) / f"{chunk.first:016}-{chunk.name}.slice", each)


def found_in(folder: Path, chunk: Chunk) -> Found:
    """All its records, wherever they are."""
    if chunk.held:
        return chunk.held.found
    records: Records = load(folder / f"{chunk.name}.records")
    return records.columns.found()


def _members(records: Records) -> dict[int, list[int]]:
    members = defaultdict(list)
    for position, bundle in enumerate(records.bundle_of):
        members[bundle].append(position)
    return members


def _take(
    records: Records, members: Mapping[int, list[int]], bundles: set[int]
) -> tuple[Records, list[int]]:
    """Those of these bundles, and the positions of their calls."""
    positions = sorted([at for bundle in bundles for at in members[bundle]])
    count = len(records.columns.extras)
    calls = [at for at in positions if at < count]
    facts = [at - count for at in positions[len(calls) :]]
    bundle_of = [records.bundle_of[at] for at in positions]
    return Records(records.columns.take(calls, facts), bundle_of), calls


def load_shard(folder: Path, shard: int, hearsay: Mapping[str, int]) -> Loaded:
    """Its calls, finished and each once, in the order of the log."""
    own, others = defaultdict[Finish, Found](Found), defaultdict[Finish, Found](Found)
    numbers: dict[int, int] = {}
    read: list[Call] = []  # While a call lives, no other has its id().
    for path in sorted(shard_folder(folder, shard).glob("*.slice")):
        slice: Slice = load(path)
        chunk = slice.chunk
        records = slice.records or load(folder / f"{chunk.name}.records")
        positions = slice.positions or range(chunk.calls)
        for unfinished, bundles in (own, slice.own), (others, slice.neighbours):
            if bundles:
                columns, taken = _columns(records, bundles)
                found = columns.found()
                unfinished[chunk.finish].extend(found, chunk.lines_before)
                in_log = [chunk.first + positions[at] for at in taken]
                numbers.update(zip(map(id, found.calls), in_log, strict=True))
                read += found.calls

    notes = Notes()
    calls, neighbours = assemble(own, hearsay, notes), assemble(others, hearsay, Notes())
    foreign = {numbers[id(call)] for call in neighbours}
    calls = sorted(calls + neighbours, key=lambda call: numbers[id(call)])
    return Loaded(calls, [numbers[id(call)] for call in calls], foreign, notes)


def _columns(records: Records, bundles: set[int]) -> tuple[Columns, Sequence[int]]:
    if bundles.issuperset(records.bundle_of):
        return records.columns, range(len(records.columns.extras))
    taken, positions = _take(records, _members(records), bundles)
    return taken.columns, positions
