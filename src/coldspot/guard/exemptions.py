"""The breaks that a user has accepted, each with its reason."""

import json
from collections.abc import Iterator, Mapping, Sequence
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
        self._exemptions = list(dict.fromkeys(exemptions))

    def covering(self, fault: PricedFault, step: Step) -> list[int]:
        """The positions of those that accept this fault in this call."""
        return [
            position
            for position, exemption in enumerate(self._exemptions)
            if exemption.cause == fault.cause
            and (exemption.path is None or _is_at(fault.path(step) or "", exemption.path))
            and (exemption.source is None or _is_from(step.call.file, exemption.source))
        ]

    def notes(self, covered: Mapping[int, int]) -> Iterator[str]:
        """A line on each. `covered` has the number of its calls, by its position."""
        for position, exemption in enumerate(self._exemptions):
            name = exemption.cause + (f" at {exemption.path}" if exemption.path else "")
            name += f" in {exemption.source}" if exemption.source else ""
            if calls := covered.get(position):
                yield f"Exempt: {name} ({count(calls, 'call')}): {exemption.reason}"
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
