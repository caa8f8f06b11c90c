"""Read some files into chunks, each small beside a batch. Those of a large log are stored."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from coldspot.logs.files import File
from coldspot.logs.found import Found
from coldspot.logs.pieces import Piece, Reading, read_pieces
from coldspot.logs.reader import Finish, Format
from coldspot.logs.sent import Bodies
from coldspot.logs.ties import Ties, ties_of
from coldspot.logs.unfinished import Records
from coldspot.model.calls import Block, Part, Prompt
from coldspot.model.columns import Counts, Flags, Rows
from coldspot.model.table import CallTable
from coldspot.scale.bundles import index_of
from coldspot.scale.marks import mark
from coldspot.scale.shuffle import Keep

RECORD_BYTES, EXTRA_BYTES, BODY_BYTES, PART_BYTES = 2_100, 600, 4_500, 200
"""The weight of each, beside its text. `python -m benchmarks memory` shows what memory results."""
CHUNKS_IN_A_BATCH = 2
WHOLE_BATCHES = 2
"""A log of up to this weight is not cut. No other process then holds a batch beside it."""

_text = attrgetter("text")


class LogFiles(NamedTuple):
    """What a worker knows of the whole log."""

    size: int
    only: str | None
    """The name of its file, if it has just one. The files in an archive have other names."""

    @classmethod
    def of(cls, files: Sequence[File]) -> "LogFiles":
        return cls(
            sum(file.size or 0 for file in files), files[0].name if len(files) == 1 else None
        )


class Held(NamedTuple):
    """The records of a chunk that is still in memory."""

    records: Records
    ties: Ties
    weights: Counts
    """Of each call."""


class Chunk(NamedTuple):
    """Once it is stored, this is all that the client knows of one."""

    name: str
    finish: Finish
    calls: int
    weight: int
    """About the bytes that its calls take in memory."""
    held: Held | None
    first: int = 0
    """The position of its first call in the log."""
    lines_before: int = 0


class StoredRecords(NamedTuple):
    records: Records
    bundle_of: Rows
    """For each call, and then for each fact."""

    def take(self, is_taken: Flags) -> "StoredRecords":
        """Those of the flagged bundles."""
        rows, calls = np.flatnonzero(is_taken[self.bundle_of]), len(self.records.calls)
        taken = self.records.take(rows[rows < calls], rows[rows >= calls] - calls)
        return StoredRecords(taken, self.bundle_of[rows])


def stored(chunk: Chunk, keep: Keep, files: LogFiles) -> Chunk:
    """The chunk without its records. Those and their index are kept under its name."""
    if chunk.held is None:
        return chunk
    records, ties, weights = chunk.held
    may_have_copies = any(file != files.only for file in records.calls.file.values)
    index, bundle_of = index_of(records.calls, ties, weights, EXTRA_BYTES, may_have_copies)
    keep(f"{chunk.name}.index", pickle.dumps(index))
    keep(f"{chunk.name}.records", pickle.dumps(StoredRecords(records, bundle_of)))
    return chunk._replace(held=None)


def read_chunks(
    batch_bytes: int, files: LogFiles, keep: Keep, pieces: list[Piece]
) -> tuple[list[list[Reading]], list[Chunk]]:
    """What a worker found in some pieces. The records are in the chunks, not in the readings.

    They stay in memory while they are within these pieces' share of a log that is not cut.
    """
    own_size = sum(piece.size for piece in pieces)
    room = WHOLE_BATCHES * batch_bytes * (own_size + 1) // (files.size + 1)
    name = f"{mark(pieces[0].file.location, pieces[0].start):x}"
    chunker = _Chunker(
        partial(stored, keep=keep, files=files), name, batch_bytes // CHUNKS_IN_A_BATCH, room
    )
    try:
        sunk = [piece._replace(file=piece.file._replace(sink=chunker.take)) for piece in pieces]
        readings = read_pieces(sunk)
        chunker.close()
    except _Stop as stop:
        raise stop.args[0] from None
    return readings, chunker.chunks


class _Stop(BaseException):
    """Carries an error past the readers, which would take it for a fault of the file in hand."""


class _Filling:
    """The next chunk."""

    def __init__(self, before: "_Filling | None" = None) -> None:
        self.found, self.weights, self.weight = Found(), list[int](), 0
        self._earlier = before and before._parts
        """While these live, the conversations that go on need not be decoded again."""
        self._parts: set[Part] = set()
        self._blocks: set[Block] = set()
        self._bodies = Bodies()

    def add(self, found: Found, start: int, most: int) -> int:
        """Take calls from `start` on, until there is no more room. Gives the position reached."""
        own, weights, stop = self.found, self.weights, start
        for call, extra in zip(found.calls[start:], found.extras[start:], strict=True):
            weight = RECORD_BYTES if extra is None else RECORD_BYTES + EXTRA_BYTES
            if call.prompt:
                # A request holds the text again as it was sent, and once more when repaired.
                weight += self._weight_of(call.prompt) * (3 if call.request else 1)
            if call.clues.hashed_prompt:
                weight += len(call.clues.hashed_prompt.keys)
            weights.append(weight)
            self.weight, stop = self.weight + weight, stop + 1
            if self.weight >= most:
                break
        self._bodies.share(found.calls[start:stop])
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
    def __init__(self, store: Callable[[Chunk], Chunk], name: str, most: int, room: int) -> None:
        """A chunk is closed at a weight of `most`. Past `room` in all, they are stored."""
        self.chunks: list[Chunk] = []
        self._store, self._name, self._most, self._room = store, name, most, room
        self._filling: dict[Finish, _Filling] = {}

    def take(self, format: Format, found: Found | CallTable) -> None:
        finish, start = format.finish, 0
        if isinstance(found, CallTable):
            weights = np.full(len(found), RECORD_BYTES)
            self._add(finish, Held(Records.of(found), Ties(), weights), int(weights.sum()))
            return
        filling = self._filling.setdefault(finish, _Filling())
        filling.found.facts += found.facts
        filling.weight += EXTRA_BYTES * len(found.facts)
        while start < len(found.calls) or filling.weight >= self._most:
            start = filling.add(found, start, self._most)
            if filling.weight >= self._most:
                self._close(finish, filling)
                filling = self._filling[finish] = _Filling(filling)

    def close(self) -> None:
        for finish, filling in self._filling.items():
            if filling.weight:
                self._close(finish, filling)

    def _close(self, finish: Finish, filling: _Filling) -> None:
        ties, weights = ties_of(filling.found, finish), np.array(filling.weights, np.int64)
        self._add(finish, Held(Records.of(filling.found), ties, weights), filling.weight)

    def _add(self, finish: Finish, held: Held, weight: int) -> None:
        name = f"{self._name}-{len(self.chunks)}"
        self.chunks.append(Chunk(name, finish, len(held.weights), weight, held))
        self._room -= weight
        if self._room < 0:
            try:
                self.chunks = list(map(self._store, self.chunks))
            except Exception as error:
                raise _Stop(error) from None
