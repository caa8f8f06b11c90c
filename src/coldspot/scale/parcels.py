"""Pack each chunk's records for the batches that need them, and put a batch together again."""

import pickle
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from coldspot.logs.found import Notes
from coldspot.logs.reader import Finish
from coldspot.logs.unfinished import Records, finished
from coldspot.model.columns import Counts, Groups, joined
from coldspot.model.table import CallTable
from coldspot.scale.chunks import Chunk, StoredRecords
from coldspot.scale.places import Places


class Parcel(NamedTuple):
    """Records of one chunk, for one batch."""

    chunk: Chunk
    is_lent: bool
    records: bytes


class Batch(NamedTuple):
    calls: CallTable
    numbers: Counts
    """The position of each in the log."""
    neighbours: Counts
    """The numbers of those that other batches own."""
    notes: Notes


def pack_parcels(data: bytes, job: tuple[Chunk, Places]) -> Iterator[tuple[int, bytes]]:
    """The parcels of one chunk, each with its batch. A batch that needs all gets it unopened."""
    chunk, places = job
    stored: StoredRecords | None = None
    for rows in Groups(places.batches, places.is_lent).rows():
        records, is_taken = data, np.zeros(int(places.bundles[-1]) + 1, np.bool_)
        is_taken[places.bundles[rows]] = True
        if not is_taken.all():
            stored = stored or pickle.loads(data)
            records = pickle.dumps(stored.take(is_taken))
        parcel = Parcel(chunk, bool(places.is_lent[rows[0]]), records)
        yield int(places.batches[rows[0]]), pickle.dumps(parcel)


def unpack(parcels: Iterable[bytes], source_ranks: Mapping[str, int], each_cassette: bool) -> Batch:
    """The batch that these parcels make: its calls finished, each once, in the order of the log."""
    own, lent = defaultdict[Finish, list[Records]](list), defaultdict[Finish, list[Records]](list)
    opened: Iterable[Parcel] = map(pickle.loads, parcels)
    for chunk, is_lent, data in sorted(opened, key=_order):
        records = pickle.loads(data).records.behind(chunk.first, chunk.lines_before)
        (lent if is_lent else own)[chunk.finish].append(records)

    notes = Notes()
    calls, numbers = finished(own, source_ranks, notes, each_cassette)
    foreign = numbers[:0]
    if lent:
        neighbours, foreign = finished(lent, source_ranks, Notes(), each_cassette)
        calls, numbers = joined([calls, neighbours]), joined([numbers, foreign])
    order = np.argsort(numbers, kind="stable")
    return Batch(calls.in_order(order), numbers[order], foreign, notes)


def _order(parcel: Parcel) -> tuple[int, str]:
    return parcel.chunk.first, parcel.chunk.name
