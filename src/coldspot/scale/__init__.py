"""Judge a log of any size in bounded memory: cut it into batches, and judge each on a worker.

The cut depends on the log alone, so the result is the same for any number of workers.

1. Workers read files, or ranges of them, and give each call a few hashes.
2. DuckDB joins the hashes, to keep each call with the one that it continues, and with its copies.
3. Workers deal whole conversations into batches. An app that fills several is cut up. A batch
   borrows neighbours: the calls that left a shared start warm for it. They are in no sum.
4. An app that is cut has its fixes chosen on a sample. Each batch prices those on its own calls,
   and chooses its own for a fault that the sample lacks. Where the sums of all batches overrule a
   choice, they are judged again.
5. Each batch's calls and shares go into two tables in DuckDB, on which the views are queries.

docs/scale.md says what that means for the results.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from coldspot.engine import judge
from coldspot.logs import is_piped, pieces_to_read, read_as_proven, with_progress
from coldspot.logs.files import File, Paths
from coldspot.logs.inventory import Inventory
from coldspot.logs.reader import Finish
from coldspot.logs.unfinished import Records, finished
from coldspot.model.table import CallTable
from coldspot.providers import Catalog
from coldspot.scale.batches import Batches, Judging, ManyBatches, OneBatch, ReadingOptions
from coldspot.scale.chunks import Chunk, LogFiles, read_chunks, stored
from coldspot.scale.database import MEGABYTES, database
from coldspot.scale.parcels import pack_parcels
from coldspot.scale.places import Cut, Places, place, places_by_chunk
from coldspot.scale.shuffle import DiskShuffle, Shuffle
from coldspot.scale.threads import find_threads, load_indexes
from coldspot.scale.workers import Workers

BATCH_BYTES = 22 * 2**20
"""The weight of one batch. To judge it and make its tables takes about twice that memory."""
SAMPLE_BYTES = 12 * 2**20
"""Of an app that is cut, so much is judged first, to choose its fixes."""


class Chunked(NamedTuple):
    """A log that has been read."""

    chunks: list[Chunk]
    """Those of one kind of format together, and else in the log's order."""
    files: LogFiles
    shuffle: Shuffle
    """It keeps those that are stored."""


def cut_log(
    paths: Paths, catalog: Catalog, options: ReadingOptions, folder: Path, workers: Workers
) -> Batches:
    """The log in batches. A small one is one batch, and needs no disk."""
    read, each_cassette = partial(_read, folder, workers), options.each_cassette
    (chunks, log_files, shuffle), inventory = read_as_proven(paths, options.bodies, read)
    workers.rest()  # One that has read a CSV keeps DuckDB, which is as large as a batch.

    if all(chunk.held for chunk in chunks):
        calls = _whole(chunks, inventory, each_cassette)
        workers.tell("Judging", 0, 0)
        return OneBatch(judge(calls, catalog), inventory.notes)

    workers.wake()
    chunks = [stored(chunk, shuffle.keep, log_files) for chunk in chunks]
    cut, places = _cut(chunks, inventory, shuffle, folder, workers)
    jobs = [
        (f"{chunk.name}.records", (chunk, own)) for chunk, own in zip(chunks, places, strict=True)
    ]
    dealt = shuffle.deal(pack_parcels, jobs, cut.batches + cut.samples)
    for _ in workers.counted("Sorting", dealt, len(chunks)):
        pass
    judging = Judging(catalog, inventory.source_ranks, each_cassette)
    return ManyBatches(cut, judging, inventory, shuffle, workers)


def _read(folder: Path, workers: Workers, files: list[File], inventory: Inventory) -> Chunked:
    log_files, shuffle = LogFiles.of(files), workers.shuffle or DiskShuffle(folder, workers.map)
    if is_piped(files):
        shuffle = DiskShuffle(folder, map)
    task = partial(read_chunks, BATCH_BYTES, log_files)
    by_finish: dict[Finish, list[Chunk]] = defaultdict(list)
    tasks, progress = pieces_to_read(files), partial(workers.tell, "Reading")
    for pieces, (readings, chunks) in with_progress(tasks, shuffle.read(task, tasks), progress):
        # Only a range has lines before it, and a range is read on its own.
        lines_before = max(lines for _, lines in inventory.take(pieces, readings))
        for chunk in chunks:
            by_finish[chunk.finish].append(chunk._replace(lines_before=lines_before))

    numbered, first = [], 0
    for own in by_finish.values():
        for chunk in own:
            numbered.append(chunk._replace(first=first))
            first += chunk.calls
    return Chunked(numbered, log_files, shuffle)


def _whole(chunks: Sequence[Chunk], inventory: Inventory, each_cassette: bool) -> CallTable:
    parts: dict[Finish, list[Records]] = defaultdict(list)
    for chunk in chunks:
        assert chunk.held
        parts[chunk.finish].append(chunk.held.records.behind(chunk.first, chunk.lines_before))
    calls, _ = finished(parts, inventory.source_ranks, inventory.notes, each_cassette)
    if not len(calls):
        raise inventory.nothing_read()
    return calls


def _cut(
    chunks: Sequence[Chunk], inventory: Inventory, shuffle: Shuffle, folder: Path, workers: Workers
) -> tuple[Cut, list[Places]]:
    indexes = shuffle.fetch([f"{chunk.name}.index" for chunk in chunks])
    stage = "Finding conversations"
    with database(folder, MEGABYTES * workers.cores, threads=workers.cores) as db:
        loaded = workers.counted(stage, indexes, len(chunks))
        starts = load_indexes(db, loaded, is_retold=bool(inventory.source_ranks))
        workers.tell(stage, 0, 0)
        find_threads(db, BATCH_BYTES)
        return place(db, BATCH_BYTES, SAMPLE_BYTES), places_by_chunk(db, starts)
