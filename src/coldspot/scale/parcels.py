"""Pack each chunk's records for the batches that need them, and put a batch together again."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from coldspot.logs import assemble
from coldspot.logs.found import Found, Notes
from coldspot.logs.reader import Finish
from coldspot.model.calls import Call
from coldspot.scale.chunks import Chunk, StoredRecords
from coldspot.scale.places import Cut, Places


class Parcel(NamedTuple):
    """Records of one chunk, for one batch."""

    chunk: Chunk
    is_lent: bool
    positions: Sequence[int]
    """Of their calls, in the chunk."""
    records: bytes


class Batch(NamedTuple):
    calls: list[Call]
    numbers: list[int]
    """The position of each in the log."""
    neighbours: set[int]
    """The numbers of those that other batches own."""
    notes: Notes


def dealing_jobs(chunks: Sequence[Chunk], cut: Cut) -> list[tuple[str, tuple[Chunk, Places]]]:
    """For each chunk, the name of its records, and what `pack_parcels` needs beside them."""
    bundles, batches, is_lent = cut.places
    rows = (slice(*ends) for ends in pairwise(np.searchsorted(bundles, cut.starts)))
    return [
        (f"{chunk.name}.records", (chunk, Places(bundles[own] - start, batches[own], is_lent[own])))
        for chunk, start, own in zip(chunks, cut.starts, rows, strict=False)
    ]


def pack_parcels(data: bytes, job: tuple[Chunk, Places]) -> Iterator[tuple[int, bytes]]:
    """The parcels of one chunk, each with its batch. A batch that needs all gets it unopened."""
    chunk, places = job
    records: StoredRecords | None = None
    addresses = 2 * places.batches + places.is_lent
    for address in np.unique(addresses).tolist():
        batch, is_lent = divmod(address, 2)
        bundles = places.bundles[addresses == address]
        if len(bundles) > places.bundles[-1]:
            parcel = Parcel(chunk, bool(is_lent), range(chunk.calls), data)
        else:
            records = records or pickle.loads(data)
            positions = np.flatnonzero(np.isin(records.bundle_of, bundles))
            calls = positions[positions < chunk.calls].tolist()
            facts = (positions[len(calls) :] - chunk.calls).tolist()
            taken = StoredRecords(records.columns.take(calls, facts), ())
            parcel = Parcel(chunk, bool(is_lent), calls, pickle.dumps(taken))
        yield batch, pickle.dumps(parcel)


def unpack(parcels: Iterable[bytes], source_ranks: Mapping[str, int], each_cassette: bool) -> Batch:
    """The batch that these parcels make: its calls finished, each once, in the order of the log."""
    own, lent = defaultdict[Finish, Found](Found), defaultdict[Finish, Found](Found)
    numbers: dict[int, int] = {}
    read: list[Call] = []  # While a call lives, no other has its id().
    opened: Iterable[Parcel] = map(pickle.loads, parcels)
    for chunk, is_lent, positions, records in sorted(opened, key=_order):
        found = pickle.loads(records).columns.found()
        (lent if is_lent else own)[chunk.finish].extend(found, chunk.lines_before)
        numbers.update(zip(map(id, found.calls), map(chunk.first.__add__, positions), strict=True))
        read += found.calls

    notes = Notes()
    calls = assemble(own, source_ranks, notes, each_cassette=each_cassette)
    neighbours = assemble(lent, source_ranks, Notes(), each_cassette=each_cassette)
    foreign = {numbers[id(call)] for call in neighbours}
    calls += neighbours
    in_log = np.array([numbers[id(call)] for call in calls])
    order = np.argsort(in_log, kind="stable")
    return Batch([calls[at] for at in order.tolist()], in_log[order].tolist(), foreign, notes)


def _order(parcel: Parcel) -> tuple[int, str]:
    return parcel.chunk.first, parcel.chunk.name
