"""Results go to stdout or a file; warnings and progress go to stderr."""

import codecs
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import monotonic
from typing import TextIO

from coldspot.model.calls import InputError
from coldspot.render.escape import inert, plain_lines

PROGRESS_AFTER_SECONDS = 0.5

_STYLE = re.compile("\x1b\\[[0-9;]*m")
_TO_ASCII = str.maketrans("█▒░▼▲·–−…×≤’", "#+.v^|--~x<'")


def _nearest_ascii(error: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    lacking = error.object[error.start : error.end]
    return lacking.translate(_TO_ASCII).encode("ascii", "backslashreplace"), error.end


codecs.register_error("coldspot.nearest_ascii", _nearest_ascii)


def show(result: str | bytes, output: Path | None = None) -> None:
    """Write text that is meant for a terminal, or the bytes of a document as they are."""
    if isinstance(result, str):
        result = result.removesuffix("\n") + "\n"
    try:
        if output is None or str(output) == "-":
            _write(sys.stdout, result)
        else:
            output.write_bytes(_for_a_file(result))
    except OSError as error:
        raise _cannot_write(output or "the result", error) from error


def show_in_parts(parts: Iterable[str | bytes], output: Path | None = None) -> None:
    """Write a long result as it is made, until its reader has seen enough."""
    try:
        if output:
            with output.open("wb") as file:
                file.writelines(map(_for_a_file, parts))
        else:
            for part in parts:
                if not _write(sys.stdout, part):
                    break
    except OSError as error:
        raise _cannot_write(output or "the result", error) from error


def _for_a_file(result: str | bytes) -> bytes:
    return _STYLE.sub("", result).encode() if isinstance(result, str) else result


def _cannot_write(what: object, error: OSError) -> InputError:
    return InputError(f"Cannot write {what}: {error.strerror}. Choose another place for it.")


def show_aside(result: str) -> None:
    """Write a result to stderr, where stdout belongs to another program."""
    _write(sys.stderr, inert(result.removesuffix("\n")) + "\n")


def warn(messages: Iterable[str], label: str = "warning") -> None:
    """A message's later lines are indented, so that only the label ever starts a line."""
    for message in messages:
        indented = re.sub(r"\n(?=\S)", "\n  ", plain_lines(message))
        show_aside(f"{label}: {indented}")


@contextmanager
def warning(messages: Iterable[str], *, afterwards: bool) -> Iterator[None]:
    """Warn before what the block shows, or `afterwards`.

    A result in tokens needs no price, so it does not open with the lack of one.
    """
    if not afterwards:
        warn(messages)
    yield
    if afterwards:
        warn(messages)


def _write(stream: TextIO, result: str | bytes) -> bool:
    """False if nobody reads the stream any more."""
    if isinstance(result, str):
        if not stream.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
            result = _STYLE.sub("", result)
        result = result.encode(stream.encoding, "coldspot.nearest_ascii")
    try:
        stream.buffer.write(result)
        stream.flush()
    except OSError as error:
        # Python flushes again at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # A reader such as `head` has seen enough. The exit code stays the command's own.
        if not isinstance(error, BrokenPipeError):
            raise
        return False
    return True


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """A bar on a terminal's stderr. It appears, and loads rich, only once a run proves long."""
    if not sys.stderr.isatty():
        yield None
        return
    due, bar = monotonic() + PROGRESS_AFTER_SECONDS, None

    def advance(stage: str, done: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            if monotonic() < due:
                return
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            stack.enter_context(bar).add_task(stage, total=None)
        if (task := bar.tasks[0]).description != stage or not done:
            bar.remove_task(task.id)  # A finished task would show no time left.
            bar.add_task(stage, total=None)
        bar.update(bar.task_ids[0], completed=done, total=total or None)

    with ExitStack() as stack:
        yield advance
