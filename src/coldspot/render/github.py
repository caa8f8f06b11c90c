"""A verdict for GitHub Actions: annotations on the lines at fault, and a step summary."""

from os.path import isfile
from pathlib import Path

from coldspot.render.escape import code, markdown, plain
from coldspot.render.verdict import Offence, Verdict, status
from coldspot.render.wording import code_lines

MOST_SHOWN = 50
"""GitHub keeps no more annotations of one job, and refuses a summary of over 1 MB."""

_MESSAGE = {ord(char): f"%{ord(char):02X}" for char in "%\r\n"}
_PROPERTY = {ord(char): f"%{ord(char):02X}" for char in "%\r\n:,"}


def annotations(verdict: Verdict, checkout: Path) -> str:
    commands = [_error(drop.lines, {"title": drop.heading}) for drop in verdict.drops[:MOST_SHOWN]]
    for offence in verdict.offences[:MOST_SHOWN]:
        quotes = [f"{label}: {quote}" for label, quote in offence.quotes]
        place = _place(offence, checkout) | {"title": offence.heading}
        commands.append(_error([offence.title, *offence.context, *quotes, offence.fix], place))
    if not (verdict.passed or commands):
        commands.append(_error([verdict.summary], {"title": "coldspot check"}))
    return "\n".join(commands)


def _place(offence: Offence, checkout: Path) -> dict[str, str]:
    """The line of source, if the checkout has its file, or else the log's."""
    for source in filter(None, (offence.text_origin, offence.origin)):
        file, _, line = source.rpartition(":")
        path = Path(file).absolute()
        if line.isdecimal() and path.is_relative_to(checkout) and isfile(path):  # noqa: PTH113
            return {"file": path.relative_to(checkout).as_posix(), "line": line}
    return {"file": offence.file, "line": str(offence.line)}


def summary(verdict: Verdict) -> str:
    lines = [f"### coldspot check: {status(verdict).lower()}", "", markdown(verdict.summary), ""]
    for drop in verdict.drops[:MOST_SHOWN]:
        lines += [f"- **{markdown(drop.heading)}**", *(f"  - {markdown(s)}" for s in drop.lines)]
    for offence in verdict.offences[:MOST_SHOWN]:
        source = code(f"{offence.file}:{offence.line}")
        places = code_lines(offence.origin, offence.text_origin)
        lines += [
            f"- **{markdown(offence.heading)}**, first at {source}. {markdown(offence.title)}",
            *(f"  - {markdown(line)}" for line in offence.context),
            *(f"  - {label} {code(quote)}" for label, quote in offence.quotes),
            *(f"  - {words} {code(line)}" for words, line in places),
            f"  - Fix: {markdown(offence.fix)}",
        ]
    if len(verdict.offences) > MOST_SHOWN:
        lines.append(f"- {len(verdict.offences) - MOST_SHOWN} more are in the step's log.")
    return "\n".join(lines) + "".join(f"\n\n{markdown(note)}" for note in verdict.notes) + "\n"


def _error(lines: list[str], properties: dict[str, str]) -> str:
    named = ",".join(f"{k}={plain(value).translate(_PROPERTY)}" for k, value in properties.items())
    message = "\n".join(map(plain, lines)).translate(_MESSAGE)
    return f"::error {named}::{message}"
