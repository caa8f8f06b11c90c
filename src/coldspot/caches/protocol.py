"""What every kind of cache can do. A new mechanism is one file, and one row in `__init__.py`."""

from typing import Protocol

from msgspec import Struct

from coldspot.caches.request import Request
from coldspot.model.calls import Usage
from coldspot.providers.rules import Lifetime


class Record(Struct, gc=False):
    """How a call fared as it was sent."""

    billed: Usage
    replayed: Usage
    reliability: float
    """The share of intact prefixes that this cache served."""
    keeps_prefix: bool
    """The changed request still starts with all that the call read."""


class Cache(Protocol):
    """Give it requests in the order of their times."""

    def serve(self, request: Request) -> Usage:
        """Read what can be read, and keep what is to be kept."""

    def observe(self, request: Request, billed: Usage | None) -> Usage:
        """Predict as `serve` does, then learn from what the provider billed."""

    def review(self, request: Request) -> None:
        """Let a request that was observed profit from what later ones showed."""

    def wait(self, request: Request) -> float:
        """Seconds until an entry that is still being written would give it a longer read."""

    def held(self, request: Request) -> int:
        """The tokens of this request that a later one could read."""

    def lifetime(self, request: Request) -> Lifetime:
        """For how long."""

    def anchored(self, request: Request, replayed: Usage, record: Record) -> Usage:
        """What a changed request would be billed. The provider's surprises happen anyway."""
