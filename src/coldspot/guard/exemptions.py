"""The breaks that a user has accepted, each with its reason."""

import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from os.path import relpath
from pathlib import Path

from coldspot.engine.verdicts import PricedFault
from coldspot.guard.breaks import require_known
from coldspot.link.steps import Step
from coldspot.providers.config import Exemption
from coldspot.render.figures import count
from coldspot.render.verdict import Offence


class Exemptions:
    """Applied call by call, since one fault can be acceptable in one log and not in another."""

    def __init__(self, exemptions: Sequence[Exemption]) -> None:
        for exemption in exemptions:
            require_known(exemption.cause)
        self._calls: dict[Exemption, set[Step]] = {exemption: set() for exemption in exemptions}

    def cover(self, fault: PricedFault, step: Step) -> bool:
        covering = [
            calls
            for exemption, calls in self._calls.items()
            if exemption.cause == fault.cause
            and (exemption.path is None or _is_at(fault.path(step) or "", exemption.path))
            and (exemption.source is None or _is_from(step.call.file, exemption.source))
        ]
        for calls in covering:
            calls.add(step)
        return bool(covering)

    def notes(self) -> Iterator[str]:
        for exemption, calls in self._calls.items():
            name = exemption.cause + (f" at {exemption.path}" if exemption.path else "")
            name += f" in {exemption.source}" if exemption.source else ""
            if calls:
                yield f"Exempt: {name} ({count(len(calls), 'call')}): {exemption.reason}"
            else:
                yield f"Unused exemption: {name} matched nothing here."


def _is_at(path: str, glob: str) -> bool:
    return _matches(path, glob, within="[.[]*")


def _is_from(file: str, glob: str) -> bool:
    """However the file was named on the command line."""
    names = (Path(file).as_posix(), Path(relpath(file)).as_posix(), Path(file).name)
    return any(_matches(name, Path(glob).as_posix(), within="/*") for name in names)


def _matches(name: str, glob: str, within: str) -> bool:
    """A glob covers all within what it names. Brackets are literal, as in `test_x[gpt].yaml`."""
    pattern = glob.replace("[", "[[]")
    return fnmatchcase(name, pattern) or fnmatchcase(name, pattern + within)


def how_to_exempt(failed: list[Offence]) -> Iterator[str]:
    for first in failed[:1]:
        source = json.dumps(Path(relpath(first.file)).as_posix(), ensure_ascii=False)
        yield (
            "To accept one, add an [[exemptions]] table to coldspot.toml, such as with "
            f'cause = "{first.cause}", source = {source} and reason = "...".'
        )
