"""What the readings tell of their files, apart from the calls."""

from collections.abc import Iterator

from coldspot.logs.files import Proofs
from coldspot.logs.found import Notes, RecordCounts
from coldspot.logs.pieces import Piece, Reading
from coldspot.model.calls import InputError


class Inventory:
    def __init__(self) -> None:
        self.notes = Notes()
        self.source_ranks: dict[str, int] = {}
        """The `source_rank` of each file where it is above 0."""
        self.proven: Proofs = frozenset()
        """If any of these was not known from the start, the log must be read again."""
        self.files = 0
        self._lines_before = 0
        self._tally, self._has_given_calls = RecordCounts(), False
        self._without_calls = Notes()
        self._has_known_format = False

    def take(
        self, batch: list[Piece], readings: list[list[Reading]]
    ) -> Iterator[tuple[Reading, int]]:
        """Note each reading, and give it with the number of its file's lines that precede it."""
        for piece, of_piece in zip(batch, readings, strict=True):
            for reading in of_piece:
                if not piece.start:
                    self.files += 1
                    self._lines_before = 0
                    self._tally, self._has_given_calls = RecordCounts(), False
                self._note(reading)
                if piece.start + piece.size >= (piece.file.size or 0):
                    self._refuse_if_misread(reading)
                yield reading, self._lines_before
                self._lines_before += reading.lines

    def _note(self, reading: Reading) -> None:
        file, format, found, _, proven = reading
        self.proven |= {(file, fact) for fact in proven}
        self.notes.extend(found.notes, self._lines_before)
        if format is None:
            return
        self._has_known_format = True
        if format.source_rank:
            self.source_ranks[file] = format.source_rank
        self._tally.good += found.notes.tally.good
        self._tally.bad += found.notes.tally.bad
        if found.calls or found.notes.handed_over:
            self._has_given_calls = True
        elif not found.notes.skipped:
            self._without_calls.warn(file, f"no billed call in this log ({format.name})")

    def _refuse_if_misread(self, last: Reading) -> None:
        """A large file's calls are passed on before its end shows that. They cannot be dropped."""
        if last.format and self._has_given_calls and self._tally.is_mostly_bad:
            skips = [line for line in self.notes.lines() if line.startswith(f"{last.file}:")]
            raise InputError(f"{last.file}: {self._tally.refusal(last.format.name)}.", *skips)

    def nothing_read(self) -> InputError:
        self.notes.extend(self._without_calls)
        advice = "Give a log that holds calls to a model. docs/inputs.md lists the formats."
        if self._has_known_format:
            advice = "Mend what is named above, or give a log that holds calls to a model."
        return InputError("No call could be read.", *self.notes.lines(), advice)
