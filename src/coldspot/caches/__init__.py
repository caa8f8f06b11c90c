"""The providers' caches. Nothing outside this package knows how one works."""

from collections.abc import Callable

from coldspot.caches.absent import NoCache
from coldspot.caches.automatic import AutomaticCache
from coldspot.caches.protocol import Cache
from coldspot.caches.request import Request
from coldspot.caches.server import ServerCache
from coldspot.caches.sizing import SizingMarkerCache

MECHANISMS: dict[str, Callable[[], Cache]] = {
    "markers": SizingMarkerCache,
    "automatic": AutomaticCache,
    "server": ServerCache,
    "none": NoCache,
}


class Caches:
    """An empty cache of each kind."""

    def __init__(self) -> None:
        self._caches = {name: make() for name, make in MECHANISMS.items()}

    def of(self, request: Request) -> Cache:
        return self._caches[request.layout.rules.cache]
