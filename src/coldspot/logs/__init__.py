"""Log files in, Calls out. Only this package knows a log format."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from coldspot.apis import follow_chains
from coldspot.apis.recount import recount
from coldspot.apis.servers import hidden_counts
from coldspot.logs.copies import merge_copies
from coldspot.logs.files import File, Paths, Proofs, find_files
from coldspot.logs.found import Found, Notes
from coldspot.logs.inventory import Inventory
from coldspot.logs.pieces import PIECE_BYTES, Piece, read_pieces, split
from coldspot.logs.reader import Finish
from coldspot.logs.retold import merge_retold
from coldspot.logs.sent import Bodies
from coldspot.model.calls import Call

Progress = Callable[[int, int], object]
Spread = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
"""As `map`, on any number of workers."""
Result = TypeVar("Result")


class Log(Struct):
    calls: list[Call]
    skipped_records: int = 0
    warnings: list[str] = []


def read(paths: Paths, *, bodies: bool = False) -> Log:
    """Every call in these files, folders, globs and URLs, all in memory.

    With `bodies`, a call keeps its `request` where the log holds that as it was sent.
    """
    unfinished, inventory = read_as_proven(paths, bodies, _read_into_memory)
    notes = inventory.notes
    if not (calls := assemble(unfinished, inventory.source_ranks, notes)):
        raise inventory.nothing_read()
    return Log(calls, notes.skipped, notes.lines())


def read_as_proven(
    paths: Paths, bodies: bool, read_files: Callable[[list[File], Inventory], Result]
) -> tuple[Result, Inventory]:
    """What `read_files` gives once it knows all that the files prove of how they are meant.

    A table's last rows may show how its first must be read. Only a pipe cannot be read again.
    """
    paths, proven = list(paths), Proofs()
    while True:
        inventory = Inventory()
        found = find_files(paths, inventory.notes)
        files = [file._replace(bodies=bodies, proven=proven) for file in found]
        result = read_files(files, inventory)
        if inventory.proven <= proven or is_piped(files):
            return result, inventory
        proven |= inventory.proven
        del result  # Two readings need not be in memory together.


def _read_into_memory(files: list[File], inventory: Inventory) -> dict[Finish, Found]:
    unfinished, kept = defaultdict[Finish, Found](Found), Bodies()
    for pieces in pieces_to_read(files):
        for reading, lines_before in inventory.take(pieces, read_pieces(pieces)):
            if pieces[0].file.bodies:
                kept.share(reading.found.calls)
            finish = reading.format.finish if reading.format else None
            unfinished[finish].extend(reading.found, lines_before)
    return unfinished


def assemble(
    unfinished: Mapping[Finish, Found],
    source_ranks: Mapping[str, int],
    notes: Notes,
    *,
    each_cassette: bool = False,
) -> list[Call]:
    """From the records of many files to calls: each whole, and each once.

    With `each_cassette`, equal cassettes all count, so that one's exemption covers no other.
    """
    calls: list[Call] = []
    for finish, found in unfinished.items():
        found.notes = notes
        calls += finish(found) if finish else found.calls
    calls = merge_retold(calls, source_ranks, notes)
    calls = merge_copies(calls, notes, each_cassette=each_cassette)
    follow_chains(calls)
    notes.corrections |= dict.fromkeys(recount(calls) + hidden_counts(calls))
    return calls


def pieces_to_read(files: Iterable[File]) -> list[list[Piece]]:
    """The files cut into pieces, in lists that are one worker's task each.

    Small files travel together, because a task costs more to send than one takes to read.
    A range is a task of its own, since its lines are counted from its start.
    """
    tasks: list[list[Piece]] = []
    room = 0
    for piece in (piece for file in files for piece in split(file)):
        if room <= 0 or piece.format:
            tasks.append([])
            room = 0 if piece.format else PIECE_BYTES // 8
        tasks[-1].append(piece)
        room -= max(piece.size, 2**14)
    return tasks


def is_piped(files: Iterable[File]) -> bool:
    """Whether any is a pipe, which this process alone can read."""
    return any(file.size is None for file in files)


def with_progress(
    tasks: list[list[Piece]], results: Iterable[Result], progress: Progress | None
) -> Iterator[tuple[list[Piece], Result]]:
    """Each task with its result. The progress is told in bytes."""
    done, total = 0, sum(piece.size for pieces in tasks for piece in pieces)
    for pieces, result in zip(tasks, results, strict=True):
        yield pieces, result
        done += sum(piece.size for piece in pieces)
        if progress:
            progress(done, total)
