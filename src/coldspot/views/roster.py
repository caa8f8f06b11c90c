"""The apps of the whole log. Each batch finds its own, and they are matched by their keys."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.link.heads import parse_key, same_app
from coldspot.link.names import Description, describe, name_apps
from coldspot.link.steps import NO_STEPS, App

_CANDIDATES = 8
"""Apps that are remembered for one piece of a key. Many may share a sentence."""


class Sighting(NamedTuple):
    """An app, as one batch saw it."""

    app: App
    """Without its steps."""
    description: Description
    calls: int
    """Those that the batch owns."""
    start: tuple[float, int]
    """The time and number of the first of those."""

    @classmethod
    def of(cls, app: App) -> "Sighting":
        own = app.steps.own()
        first = (own or app.steps)[0]
        bare = replace(app, steps=NO_STEPS)
        return cls(bare, describe(app), len(own), (first.time or 0, first.number))


class Roster:
    def __init__(self) -> None:
        self._earliest: dict[App, Sighting] = {}
        self._keys: dict[App, Counter[str]] = defaultdict(Counter)
        self._holders: dict[tuple[str, str], list[App]] = defaultdict(list)

    def add_batch(self, sightings: Sequence[Sighting]) -> list[App]:
        """The whole log's app for each. Two that one batch tells apart stay apart."""
        found: dict[int, App] = {}
        taken: set[App] = set()
        for at, seen in sorted(enumerate(sightings), key=lambda each: -each[1].calls):
            alike = (app for app in self._alike(seen.app) if app not in taken)
            app = found[at] = next(alike, None) or self._enrol(seen.app)
            taken.add(app)
            if seen.calls:
                self._keys[app][seen.app.key] += seen.calls
                app.sampled |= seen.app.sampled
                if app not in self._earliest or seen.start < self._earliest[app].start:
                    self._earliest[app] = seen
        return [found[at] for at in range(len(sightings))]

    def close(self) -> None:
        """Give each app the key that most of its calls had, and a name of its own."""
        apps = sorted(self._earliest, key=lambda app: self._earliest[app].start)
        for app in apps:
            [(app.key, _)] = self._keys[app].most_common(1)
        name_apps(apps, [self._earliest[app].description for app in apps])

    def _alike(self, app: App) -> Iterator[App]:
        """The likest first."""
        votes = Counter(other for each in _pieces(app) for other in self._holders.get(each, ()))
        for other, _ in votes.most_common():
            if other.lone == app.lone and same_app(app.key, other.key):
                yield other

    def _enrol(self, app: App) -> App:
        for piece in _pieces(app):
            if len(self._holders[piece]) < _CANDIDATES:
                self._holders[piece].append(app)
        return app


def _pieces(app: App) -> list[tuple[str, str]]:
    owner, pieces = parse_key(app.key)
    return [(owner, piece) for piece in (app.key, *sorted(pieces))]
