"""Read a batch of files into chunks, each small beside a shard. Those of a large log go to disk."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from coldspot.logs.found import Columns, Found
from coldspot.logs.pieces import Piece, Reading, read_pieces
from coldspot.logs.reader import Finish, Format
from coldspot.model.calls import Block, Part, Prompt
from coldspot.shards.bundles import index_of
from coldspot.shards.marks import mark
from coldspot.shards.spill import save

RECORD_BYTES, BODY_BYTES, PART_BYTES = 600, 6_000, 200
"""The memory that judging takes, beside the text. `python -m benchmarks flat-memory` checks it."""
CHUNKS_IN_A_SHARD = 4

_text = attrgetter("text")


class Held(NamedTuple):
    """The records of a chunk that is still in memory."""

    found: Found
    weights: list[int]
    """Of each call."""


class Chunk(NamedTuple):
    """Once it is on disk, this is all that the client knows of one."""

    name: str
    finish: Finish
    calls: int
    weight: int
    """About the bytes that it takes in memory while it is judged."""
    held: Held | None
    first: int = 0
    """The position of its first call in the log."""
    lines_before: int = 0


class Records(NamedTuple):
    columns: Columns
    bundle_of: Sequence[int]
    """For each call, and then for each fact."""


def spill(folder: Path, chunk: Chunk) -> Chunk:
    if chunk.held is None:
        return chunk
    found, weights = chunk.held
    index, bundle_of = index_of(found, chunk.finish, weights, RECORD_BYTES * len(found.facts))
    save(folder / f"{chunk.name}.index", index)
    save(folder / f"{chunk.name}.records", Records(Columns.of(found), bundle_of))
    return chunk._replace(held=None)


def read_batch(
    folder: Path | None, shard_bytes: int, log_bytes: int, batch: list[Piece]
) -> tuple[list[list[Reading]], list[Chunk]]:
    """A worker's task. The records come back in the chunks, and not in the readings.

    They stay in memory while the batch is within its share of one shard, or there is no folder.
    """
    share = (sum(piece.size for piece in batch) + 1) / (log_bytes + 1)
    name = f"{mark(batch[0].file.location, batch[0].start):x}"
    chunker = _Chunker(folder, name, shard_bytes // CHUNKS_IN_A_SHARD, share * shard_bytes)
    try:
        sunk = [piece._replace(file=piece.file._replace(sink=chunker.take)) for piece in batch]
        readings = read_pieces(sunk)
        chunker.close()
    except _Stop as stop:
        raise stop.args[0] from None
    return readings, chunker.chunks


class _Stop(BaseException):
    """Carries an error past the readers, which would take it for a fault of the file in hand."""


class _Filling:
    """The next chunk."""

    def __init__(self) -> None:
        self.held, self.weight = Held(Found(), []), 0
        self._parts: set[Part] = set()
        self._blocks: set[Block] = set()

    def add(self, found: Found, start: int, most: int) -> int:
        """Take calls from `start` on, until there is no more room. Gives the position reached."""
        (own, weights), stop = self.held, start
        for call, extra in zip(found.calls[start:], found.extras[start:], strict=True):
            weight = RECORD_BYTES if extra is None else 2 * RECORD_BYTES
            if call.prompt:
                weight += self._weight_of(call.prompt)
            weights.append(weight)
            self.weight, stop = self.weight + weight, stop + 1
            if self.weight >= most:
                break
        own.calls += found.calls[start:stop]
        own.extras += found.extras[start:stop]
        return stop

    def _weight_of(self, prompt: Prompt) -> int:
        """Text that an earlier call holds too takes no more memory."""
        parts = set(prompt.parts) - self._parts
        blocks = {each for part in parts for each in part.blocks} - self._blocks
        self._parts |= parts
        self._blocks |= blocks
        return BODY_BYTES + PART_BYTES * len(prompt.parts) + sum(map(len, map(_text, blocks)))


class _Chunker:
    def __init__(self, folder: Path | None, name: str, most: int, room: float) -> None:
        """A chunk is closed at a weight of `most`. Past `room` in all, they are spilled."""
        self.chunks: list[Chunk] = []
        self._folder, self._name, self._most, self._room = folder, name, most, room
        self._filling: dict[Finish, _Filling] = {}

    def take(self, format: Format, found: Found) -> None:
        finish, start = format.finish, 0
        filling = self._filling.setdefault(finish, _Filling())
        filling.held.found.facts += found.facts
        filling.weight += RECORD_BYTES * len(found.facts)
        while start < len(found.calls) or filling.weight >= self._most:
            start = filling.add(found, start, self._most)
            if filling.weight >= self._most:
                self._close(finish, filling)
                filling = self._filling[finish] = _Filling()

    def close(self) -> None:
        for finish, filling in self._filling.items():
            if filling.weight:
                self._close(finish, filling)

    def _close(self, finish: Finish, filling: _Filling) -> None:
        name, held = f"{self._name}-{len(self.chunks)}", filling.held
        self.chunks.append(Chunk(name, finish, len(held.weights), filling.weight, held))
        self._room -= filling.weight
        if self._folder and self._room < 0:
            try:
                self.chunks = [spill(self._folder, chunk) for chunk in self.chunks]
            except Exception as error:
                raise _Stop(error) from None
