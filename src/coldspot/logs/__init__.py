"""Log files in, Calls out. Only this package knows a log format."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Executor

from msgspec import Struct

from coldspot.apis import follow_chains
from coldspot.apis.recount import recount
from coldspot.logs.copies import merge_copies
from coldspot.logs.files import Paths, find_files
from coldspot.logs.found import Found, Notes
from coldspot.logs.pieces import PIECE_BYTES, Piece, Reading, read_pieces, split
from coldspot.logs.retold import merge_retold
from coldspot.logs.sent import Bodies
from coldspot.model.calls import Call, InputError

Progress = Callable[[int, int], object]


class Log(Struct):
    calls: list[Call]
    skipped_records: int = 0
    warnings: list[str] = []


def read(
    paths: Paths,
    *,
    executor: Executor | None = None,
    progress: Progress | None = None,
    each_cassette: bool = False,
    bodies: bool = False,
) -> Log:
    """Every call in these files, folders, globs and URLs, in the same order for any executor.

    With `each_cassette`, equal cassettes all count, so that one's exemption covers no other.
    With `bodies`, a call keeps its `request` where the log holds that as it was sent.
    """
    notes = Notes()
    files = [file._replace(bodies=bodies) for file in find_files(paths, notes)]
    pieces = [piece for file in files for piece in split(file)]
    kept = Bodies()
    unfinished: dict[Callable[[Found], list[Call]] | None, Found] = defaultdict(Found)
    lines_before, recognised, is_known = 0, Notes(), False
    hearsay: dict[str, int] = {}
    for piece, (file, format, found, lines) in _readings(pieces, executor, progress):
        lines_before = lines_before if piece.start else 0
        notes.extend(found.notes, lines_before)
        if bodies:
            kept.share(found.calls)
        unfinished[format.finish if format else None].extend(found, lines_before)
        lines_before += lines
        is_known |= format is not None
        if format and format.hearsay:
            hearsay[file] = format.hearsay
        if format and not found.calls and not found.notes.skipped:
            recognised.warn(file, f"no billed call in this log ({format.name})")

    calls: list[Call] = []
    for finish, found in unfinished.items():
        found.notes = notes
        calls += finish(found) if finish else found.calls
    if not calls:
        notes.extend(recognised)
        advice = "Give a log that holds calls to a model. docs/inputs.md lists the formats."
        if is_known:
            advice = "Mend what is named above, or give a log that holds calls to a model."
        raise InputError("\n".join(["No call could be read.", *notes.lines(), advice]))
    calls = merge_retold(calls, hearsay, notes)
    calls = merge_copies(calls, notes, each_cassette=each_cassette)
    follow_chains(calls)
    return Log(calls, notes.skipped, [*notes.lines(), *recount(calls)])


def _readings(
    pieces: list[Piece], executor: Executor | None, progress: Progress | None
) -> Iterator[tuple[Piece, Reading]]:
    batches = _batches(pieces)
    # A lone task gains nothing by being sent, and a pipe can be read by this process alone.
    is_local = len(batches) == 1 or any(piece.file.size is None for piece in pieces)
    spread = map if executor is None or is_local else executor.map
    done, total = 0, sum(piece.size for piece in pieces)
    for batch, readings in zip(batches, spread(read_pieces, batches), strict=True):
        for piece, of_piece in zip(batch, readings, strict=True):
            yield from ((piece, reading) for reading in of_piece)
        done += sum(piece.size for piece in batch)
        if progress:
            progress(done, total)


def _batches(pieces: list[Piece]) -> list[list[Piece]]:
    """Small files travel together, because a task costs more to send than one takes to read."""
    batches: list[list[Piece]] = []
    room = 0
    for piece in pieces:
        if room <= 0:
            batches.append([])
            room = PIECE_BYTES // 8
        batches[-1].append(piece)
        room -= max(piece.size, 2**14)
    return batches
