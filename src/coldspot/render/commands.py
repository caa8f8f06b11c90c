"""The commands that a report names, ready to be pasted."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

from coldspot.model.report import Filter
from coldspot.render.escape import shell_word

MOST_PATHS = 3


class Invocation(NamedTuple):
    """How the log was read. A command that is to show the same calls repeats it."""

    paths: Sequence[str] = ("-",)
    are_found: bool = False
    """The user gave none, and they are those of coding agents' logs."""
    no_content: bool = False
    config: str | None = None

    def command(self, name: str, chosen: Filter, *flags: str) -> str:
        """Such as `coldspot fix logs/ --where team=ads`."""
        words = [word for pair in chosen.where.items() for word in ("--where", "=".join(pair))]
        if since := chosen.since:
            words += ["--since", _date_or_time(since, since.time() == time.min)]
        if until := chosen.until:  # The flag includes its date or time, and a filter does not.
            words += [
                "--until",
                _date_or_time(until - timedelta.resolution, until.time() == time.min),
            ]
        words += ["--config", self.config] if self.config else []
        words += ["--no-content"] if self.no_content else []
        log = [] if self.are_found and name == "report" else [log_words(self.paths)]
        return " ".join(["coldspot", name, *log, *map(shell_word, [*words, *flags])])


PIPED = Invocation()
"""Stands for a log that cannot be named."""


def log_words(paths: Sequence[str]) -> str:
    """LOG stands for stdin, for a pattern's many files, and for a URL, which may hold a secret."""
    is_unnamed = paths[MOST_PATHS:] or any(path == "-" or "://" in path for path in paths)
    no_flags = (f"./{path}" if path.startswith("-") else path for path in paths)
    return "LOG" if is_unnamed else " ".join(map(shell_word, no_flags))


def _date_or_time(moment: datetime, is_whole_day: bool) -> str:
    return f"{moment:%Y-%m-%d}" if is_whole_day else moment.replace(tzinfo=None).isoformat()


def one_log(paths: Sequence[str]) -> str:
    """For a command that takes just one path in this place."""
    return log_words(paths) if len(paths) == 1 else "LOG"
