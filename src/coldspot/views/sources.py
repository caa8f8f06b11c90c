"""Find the line of a program's own source that holds the fixed words beside a change.

A call's origin is where it was made. The text was often built somewhere else.
"""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

from coldspot.link.align import common_head
from coldspot.model.calls import Call
from coldspot.model.report import Break

MOST_ENTRIES = 5_000
LARGEST_FILE = 512 << 10
MOST_BYTES = 16 << 20
"""Files and folders that are listed, and bytes that are read, nearest first."""
DISTINCTIVE = 16
"""Characters. A shorter phrase counts only where the source goes on with a placeholder."""
_NEAREST_TOKENS = 12

_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".rb", ".cs")
_TEMPLATES = (".txt", ".md", ".j2", ".jinja", ".jinja2", ".prompt", ".tmpl", ".yaml", ".yml")
_PROJECT_FILES = (".git", "pyproject.toml", "setup.py", "requirements.txt", "package.json")
_NOT_THE_PROGRAM = {
    *("site-packages", "dist-packages", "node_modules", "vendor", "__pycache__"),
    *("build", "dist", "docs", "test", "tests", "cassettes"),
}

_TOKEN = re.compile(r"\\n|\w+|\S")
_VALUE_OR_JSON = re.compile(r'\\n|.*\d.*|["{}\[\]…]')
_GAP = r"""(?:\s|\\n?|\+|f?["'`]){0,200}"""
"""Between two words, a string may end and the next one begin."""
_PLACEHOLDER = r"""(?=[ \t]*(?:[{$]|%[s(]|["'`]\s*\+))"""
_TEMPLATED = re.compile(r"\{\{? ?\w|\$\{?\w|%[s(]")


class Source(NamedTuple):
    path: Path
    text: str


class Phrase(NamedTuple):
    tokens: Sequence[str]
    precedes: bool
    """It stands before the change, and not behind it."""

    def lines(self, source: Source) -> set[int]:
        """Of each occurrence, the line that is nearest to the change."""
        text = source.text
        if not all(token in text for token in self.tokens):
            return set()
        pattern = r"(?:(?<!\w)|(?<=\\n))" + _GAP.join(map(re.escape, self.tokens))
        pattern += "" if self.is_distinctive else _PLACEHOLDER
        if not self.precedes and source.path.suffix not in _CODE and not _TEMPLATED.search(text):
            return set()  # It is a fixed text, to which other code joins what changes.
        ends = (
            each.end() if self.precedes else each.start() for each in re.finditer(pattern, text)
        )
        own = (end for end in ends if not _is_in_comment(source, end))
        return {text.count("\n", 0, end) + 1 for end in islice(own, 2)}

    @property
    def is_distinctive(self) -> bool:
        return len(" ".join(self.tokens)) >= DISTINCTIVE


class Sources:
    """It reads source files only, and gives nothing of them but a path and a line."""

    def __init__(self, *, is_in_program: bool = False) -> None:
        """`is_in_program`: also calls with no origin are taken to come from the current folder."""
        self._is_in_program = is_in_program
        self._read: dict[Path, list[Source]] = {}

    def text_origin(self, call: Call, change: Break | None) -> str | None:
        """None where the words stand nowhere, or in several places."""
        if not (change and change.was and change.now) or call.route.agent:
            return None
        with suppress(OSError, ValueError, RuntimeError):  # A log's origin can be any text.
            own, others = self._of_program(call.origin)
            others = [each for each in others if not _is_a_copy(each, change)]
            for phrase in _phrases(change.was, change.now) if own or others else ():
                for sources in own, others:
                    places = [(each.path, line) for each in sources for line in phrase.lines(each)]
                    if places:
                        return _named(*places[0]) if len(places) == 1 else None
        return None

    def _of_program(self, origin: str | None) -> tuple[list[Source], list[Source]]:
        """The file that made the call, and the program's other files."""
        if origin is None:
            is_known = self._is_in_program and _is_project(Path.cwd())
            return [], self._under(Path.cwd()) if is_known else []
        file = Path(origin.rpartition(":")[0]).resolve()
        if file.suffix not in _CODE or not (own := list(_read([file]))):
            return [], []
        folders = [each for each in file.parents if each.is_relative_to(Path.cwd())]
        if not folders:  # A log cannot have other folders than the current one searched.
            return own, []
        return own, self._under(next(filter(_is_project, folders), folders[0]))

    def _under(self, folder: Path) -> list[Source]:
        if folder not in self._read:
            paths = islice(_walk(folder), MOST_ENTRIES)
            self._read[folder] = list(_read([p for p in paths if p.suffix in _CODE + _TEMPLATES]))
        return self._read[folder]


def _is_project(folder: Path) -> bool:
    return any((folder / name).exists() for name in _PROJECT_FILES)


def _walk(top: Path) -> Iterator[Path]:
    """Nearest first. What lies below a home folder is not one program."""
    goes_down = not Path.home().is_relative_to(top)
    folders = deque([top])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in sorted(islice(entries, MOST_ENTRIES), key=lambda entry: entry.name):
                if entry.name.startswith(".") or entry.is_symlink():
                    continue
                yield (path := Path(entry.path))
                is_own = goes_down and entry.is_dir() and entry.name not in _NOT_THE_PROGRAM
                if is_own and not (path / "pyvenv.cfg").exists():
                    folders.append(path)


def _read(paths: Sequence[Path]) -> Iterator[Source]:
    room = MOST_BYTES
    for path in paths:
        with suppress(OSError):
            if path.is_file() and (size := path.stat().st_size) <= min(room, LARGEST_FILE):
                room -= size
                yield Source(path, path.read_text("utf-8", "replace"))


def _is_a_copy(source: Source, change: Break) -> bool:
    """A file that has the changing text too, such as a saved report, did not build it."""
    head = common_head(change.was, change.now)
    around = (text[max(0, head - DISTINCTIVE) : head + 1] for text in (change.was, change.now))
    return source.path.suffix not in _CODE and all(each in source.text for each in around)


def _is_in_comment(source: Source, at: int) -> bool:
    line = source.text[source.text.rfind("\n", 0, at) + 1 : at].lstrip()
    return source.path.suffix in _CODE and line.startswith(("#", "//"))


def _phrases(was: str, now: str) -> Iterator[Phrase]:
    """Nearest first, then longest first. What agrees may still be part of a value, as a month."""
    old, new = _TOKEN.findall(was), _TOKEN.findall(now)
    head = common_head(old, new)
    before = _runs(old[:head])[-1:]
    for run in (each[-_NEAREST_TOKENS:] for each in before):
        for stop in range(len(run), 1, -1):
            yield from (Phrase(run[start:stop], True) for start in range(stop - 1))

    later_runs = _runs(new[head:])
    for run in (each[:_NEAREST_TOKENS] for each in _runs(old[head:])[:2]):
        for start in range(len(run)):
            for stop in range(len(run), start, -1):
                phrase = Phrase(run[start:stop], False)
                words = " ".join(phrase.tokens)
                if phrase.is_distinctive and any(words in " ".join(each) for each in later_runs):
                    yield phrase


def _runs(tokens: Sequence[str]) -> list[list[str]]:
    """The stretches of words between numbers, which are likely to be values."""
    groups = groupby(tokens, key=lambda token: bool(_VALUE_OR_JSON.fullmatch(token)))
    runs = (list(run) for is_value, run in groups if not is_value)
    return [run for run in runs if any(len(token) > 1 for token in run)]


def _named(path: Path, line: int) -> str:
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{shown.as_posix()}:{line}"
