"""The commands that a report names, ready to be pasted."""

from collections.abc import Sequence

from coldspot.model.report import Filter
from coldspot.render.escape import shell_word

MOST_PATHS = 3
UNNAMED = ("-",)
"""In place of the paths of a log that cannot be read again."""


def log_words(paths: Sequence[str]) -> str:
    """LOG stands for stdin, for a pattern's many files, and for a URL, which may hold a secret."""
    is_unnamed = paths[MOST_PATHS:] or any(path == "-" or "://" in path for path in paths)
    return "LOG" if is_unnamed else " ".join(map(shell_word, paths))


def command(name: str, paths: Sequence[str], chosen: Filter, *flags: str) -> str:
    """Such as `coldspot fix logs/ --where team=ads`."""
    words = [word for pair in chosen.where.items() for word in ("--where", "=".join(pair))]
    for flag, time in ("--since", chosen.since), ("--until", chosen.until):
        words += [flag, f"{time:%Y-%m-%dT%H:%M:%S}"] if time else []
    parts = "coldspot", name, log_words(paths), *map(shell_word, [*words, *flags])
    return " ".join(filter(None, parts))
