"""Read a log in flat memory. A large one is cut into shards of whole conversations, on disk.

The cut depends on the log alone, so the result is the same for any number of workers.
docs/scale.md walks through the stages.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from coldspot.logs import Log, read_batches, whole_log
from coldspot.logs.files import File, Paths, find_files
from coldspot.logs.found import Found
from coldspot.logs.inventory import Inventory
from coldspot.logs.reader import Finish
from coldspot.shards.chunks import Chunk, read_batch, spill
from coldspot.shards.cut import cut
from coldspot.shards.judging import Shards
from coldspot.shards.slices import deal, found_in, shard_folder
from coldspot.workers import Crew

SHARD_BYTES = 32 * 2**20
"""About the memory that judging one shard takes: a little less than Python and the libraries do."""

_NOT_SHARED = (
    "The cluster only read the log, and this machine judged it. For the workers to do both, set "
    "TMPDIR to a folder that they can write to under the same path."
)


def read_or_cut(paths: Paths, folder: Path, crew: Crew) -> Log | Shards:
    """A log that fits in one shard is given whole."""
    inventory, is_shared = Inventory(), crew.can_write_to(folder)
    files = find_files(paths, inventory.notes)
    chunks = _numbered(_read(files, inventory, folder, crew, is_shared))
    if sum(chunk.weight for chunk in chunks) <= SHARD_BYTES:
        unfinished: dict[Finish, Found] = defaultdict(Found)
        for chunk in chunks:
            unfinished[chunk.finish].extend(found_in(folder, chunk), chunk.lines_before)
        return whole_log(unfinished, inventory)
    if not is_shared:
        inventory.notes.warn("", _NOT_SHARED)
        crew = Crew(progress=crew.progress)
    return Shards(folder, _cut(chunks, inventory, folder, crew), inventory, crew)


def _read(
    files: Sequence[File], inventory: Inventory, folder: Path, crew: Crew, is_shared: bool
) -> Iterable[list[Chunk]]:
    """The chunks of each kind of format, in the order of the log."""
    size = sum(file.size or 0 for file in files)
    task = partial(read_batch, folder if is_shared else None, SHARD_BYTES, size)
    by_finish: dict[Finish, list[Chunk]] = defaultdict(list)
    held: list[tuple[list[Chunk], int]] = []
    weight = 0
    for batch, (readings, chunks) in read_batches(
        files, task, crew.map, partial(crew.tell, "Reading")
    ):
        # Only a range has lines before it, and a range is a batch of its own.
        lines_before = max(lines for _, lines in inventory.take(batch, readings))
        for chunk in chunks:
            own = by_finish[chunk.finish]
            held.append((own, len(own)))
            own.append(chunk._replace(lines_before=lines_before))
            weight += chunk.weight
        while held and weight > SHARD_BYTES:
            own, at = held.pop()
            own[at] = spill(folder, own[at])
    return by_finish.values()


def _numbered(kinds: Iterable[list[Chunk]]) -> list[Chunk]:
    chunks, first = [], 0
    for own in kinds:
        for chunk in own:
            chunks.append(chunk._replace(first=first))
            first += chunk.calls
    return chunks


def _cut(chunks: Sequence[Chunk], inventory: Inventory, folder: Path, crew: Crew) -> int:
    """Leaves the shards in the folder, and gives their number."""
    optional = ["ids"] * (inventory.files > 1) + ["sizes"] * bool(inventory.hearsay)
    task = partial(cut, folder, optional=optional, shard_bytes=SHARD_BYTES)
    [count] = crew.run("Finding conversations", task, [[chunk.name for chunk in chunks]])
    for shard in range(count):
        shard_folder(folder, shard).mkdir()
    for _ in crew.run("Sorting", partial(deal, folder), chunks):
        pass
    return count
