"""Text from a log stays text: it never acts on a terminal, a Markdown viewer or a spreadsheet."""

import re
import shlex
import sys

from coldspot.model.text import plain as plain

_MARKDOWN = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])")
_COMMAND_START = re.compile(r"^(?=(?:[^\S\n]|\x1b\[[\d;]*m)*::)", re.MULTILINE)
_LIST_START = re.compile(r"^(?=[-+])|^\d+(?=[.)](?: |$))")
# GitHub makes links of these even where they are escaped, and a mention notifies somebody.
_LINKED = r"(?<!\S)\S*(?:://|www\.|@|#\d)\S*"
_CODE = r"(?<![^\s(])`[^`]+`(?![^\s.,:;)])"


def plain_lines(text: str) -> str:
    """As `plain`, for a message of several lines."""
    return "\n".join(map(plain, text.split("\n")))


def inert(text: str) -> str:
    """Text that a CI runner cannot take for a command, in the new or the old spelling."""
    return _COMMAND_START.sub("|", text.replace("##[", "## ["))


def shell_word(text: str) -> str:
    """A path as one word of a command. cmd.exe would keep single quotes as part of the name."""
    if sys.platform == "win32":
        return plain(text if re.fullmatch(r"[\w:./\\-]+", text) else f'"{text}"')
    return plain(shlex.quote(text))


def markdown(text: str, keep_code: bool = False) -> str:
    """Prose that is safe within a Markdown line or table cell. `keep_code` is not for cells."""
    spans = f"{_CODE}|{_LINKED}" if keep_code else _LINKED
    pieces = re.split(f"({spans})", plain(text).strip(), flags=re.IGNORECASE)
    pieces[::2] = [_MARKDOWN.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
    pieces[1::2] = [
        piece if keep_code and re.fullmatch(_CODE, piece) else code(piece.replace("|", "%7C"))
        for piece in pieces[1::2]
    ]
    return _LIST_START.sub(r"\g<0>\\", "".join(pieces))


def code(text: str) -> str:
    """A Markdown code span that the text cannot close. Not for table cells."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text or text != text.strip() or not text else ""
    return f"{fence}{padding}{plain(text)}{padding}{fence}"


def cell(text: str) -> str:
    """A CSV field that no spreadsheet runs as a formula, even one that splits at semicolons."""
    return re.sub(r'(^|;)(?=[ "]*[-=+@])', r"\1'", plain(text))
