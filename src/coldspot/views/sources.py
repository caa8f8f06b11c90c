"""Find the line of a program's own source that holds the fixed words beside a change.

A call's origin is where it was made. The text was often built somewhere else.
"""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from string import ascii_letters, digits
from typing import NamedTuple

from coldspot.fixes.file import HEADING
from coldspot.link.stamps import SLOT, shape_of
from coldspot.link.text import common_start, sentences
from coldspot.model.calls import Call
from coldspot.model.report import Break

MOST_ENTRIES = 5_000
LARGEST_FILE = 512 << 10
MOST_BYTES = 16 << 20
"""Files and folders that are listed, and bytes that are read, nearest first."""
FEWEST_CHARACTERS, MOST_WORDS = 4, 5
"""Of the words that are searched for. "at" stands anywhere, and a longer run may hold a value."""

_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".rb", ".cs")
_TEMPLATES = (".txt", ".md", ".j2", ".jinja", ".jinja2", ".prompt", ".tmpl", ".yaml", ".yml")
_PROJECT_FILES = (".git", "pyproject.toml", "setup.py", "requirements.txt", "package.json")
_NOT_THE_PROGRAM = {
    *("site-packages", "dist-packages", "node_modules", "vendor", "__pycache__"),
    *("build", "dist", "docs", "test", "tests", "cassettes"),
}

_STRING_EDGE = re.compile(r'\\n|["…]')
"""In an excerpt, a string of JSON or the excerpt itself may end amid a sentence."""
_VALUE_EDGE = re.compile(rf"{re.escape(SLOT)}|(?<=: )")
_GAP = r"""(?:\s|\\n?|\+|f?["'`]){1,200}"""
"""Between two words, a string may end and the next one begin."""
_PLACEHOLDER = r"\$?\{+ ?[\w}:]|\$[A-Za-z_]|%[sd(]", r"\}|%[sd]"
_JOINED = r"""["'`]\s*[+,]""", r"""[+,]\s*["'`]"""
"""How a value opens and how it closes: in a template, and joined to a string by code."""


class SourceFile(NamedTuple):
    path: Path
    text: str


class Phrase(NamedTuple):
    """Fixed words beside a change."""

    words: Sequence[str]
    precedes: bool

    def lines(self, source: SourceFile) -> set[int]:
        """The lines where a value is put in beside these words.

        A saved prompt or report has the words too, but beside the value itself.
        """
        text = source.text
        if not all(word in text for word in self.words):
            return set()
        marks = (_PLACEHOLDER, _JOINED) if source.path.suffix in _CODE else (_PLACEHOLDER,)
        opens, closes = map("|".join, zip(*marks, strict=True))
        words = _GAP.join(map(re.escape, self.words))
        if self.precedes:
            pattern = rf"(?:(?<!\w)|(?<=\\n)){words}[ \t]*(?P<value>{opens})"
        else:
            pattern = rf"(?P<value>{closes})[ \t]*{words}"
        places = (found.start("value") for found in re.finditer(pattern, text))
        own = (place for place in places if not _is_in_comment(source, place))
        return {text.count("\n", 0, place) + 1 for place in islice(own, 2)}


class Sources:
    """It reads source files only, and gives nothing of them but a path and a line."""

    def __init__(self, *, is_in_program: bool = False) -> None:
        """`is_in_program`: also calls with no origin are taken to come from the current folder."""
        self._is_in_program = is_in_program
        self._read: dict[Path, list[SourceFile]] = {}

    def text_origin(self, call: Call, change: Break | None) -> str | None:
        """None where the words stand nowhere, or in several places."""
        if not (change and change.was and change.now) or call.route.agent:
            return None
        with suppress(OSError, ValueError, RuntimeError):  # A log's origin can be any text.
            own, others = self._of_program(call.origin)
            for phrase in _phrases(change.was, change.now):
                # Where the value itself looks like a placeholder, so does any saved copy of it.
                is_ambiguous = phrase.lines(SourceFile(Path(), f"{change.was}\n{change.now}"))
                code = [each for each in others if each.path.suffix in _CODE]
                for sources in own, code if is_ambiguous else others:
                    places = [(each.path, line) for each in sources for line in phrase.lines(each)]
                    if places:
                        return _named(*places[0]) if len(places) == 1 else None
        return None

    def _of_program(self, origin: str | None) -> tuple[list[SourceFile], list[SourceFile]]:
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

    def _under(self, folder: Path) -> list[SourceFile]:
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


def _read(paths: Sequence[Path]) -> Iterator[SourceFile]:
    room = MOST_BYTES
    for path in paths:
        with suppress(OSError):
            if path.is_file() and (size := path.stat().st_size) <= min(room, LARGEST_FILE):
                room -= size
                text = path.read_text("utf-8", "replace")
                if not text.startswith(HEADING):  # A fixes file spells a line as a template does.
                    yield SourceFile(path, text)


def _is_in_comment(source: SourceFile, at: int) -> bool:
    line = source.text[source.text.rfind("\n", 0, at) + 1 : at].lstrip()
    return source.path.suffix in _CODE and line.startswith(("#", "//"))


def _phrases(was: str, now: str) -> list[Phrase]:
    """The runs of fixed words in the sentence that changes: those before it, then those behind.

    "It is 09:00 in Oslo" and "It is 09:01 in Oslo" give "It is" and "in Oslo".
    """
    pairs = zip_longest(_pieces(was), _pieces(now), fillvalue="")
    ours, theirs = next((pair for pair in pairs if pair[0] != pair[1]), ("", ""))
    before = _VALUE_EDGE.split(shape_of(_shared_words(ours, theirs)))
    behind = shape_of(_shared_words(ours[::-1], theirs[::-1])[::-1])
    phrases = [Phrase(run.split()[-MOST_WORDS:], precedes=True) for run in reversed(before)]
    phrases.append(Phrase(behind.rpartition(SLOT)[2].split()[:MOST_WORDS], precedes=False))
    return [each for each in phrases if len(" ".join(each.words)) >= FEWEST_CHARACTERS]


def _pieces(excerpt: str) -> list[str]:
    """Its sentences, without their endings."""
    strings = _STRING_EDGE.split(excerpt)
    return [each.rstrip("\n.!?。 ") for string in strings for each in sentences(string)]


def _shared_words(one: str, other: str) -> str:
    """The common start of two texts, without a word that goes on in either."""
    start = common_start([one, other])
    goes_on = any(text[len(start) : len(start) + 1].isalnum() for text in (one, other))
    return start.rstrip(ascii_letters + digits) if goes_on else start


def _named(path: Path, line: int) -> str:
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{shown.as_posix()}:{line}"
