"""An app has one lifetime and one set of fixes, also where its calls lie in several shards.

Each shard notes what it would choose, and what that gains. `shards/election.py` adds up the gains,
and a shard that chose otherwise is judged again with the result.
"""

from collections.abc import Mapping

from msgspec import Struct

from coldspot.fixes.fix import Fixes


class Offer(Struct, frozen=True):
    """A remedy that a shard can take though its own calls did not suggest it."""

    cause: str
    place: str
    title: str
    advice: str
    fixes: Fixes
    choice: str
    is_instead: bool


class Option(Struct, frozen=True):
    name: str
    offer: Offer | None = None


Decisions = Mapping[str, Option | None]
"""By question. None: leave the calls as they are."""


class Ballot:
    """One app's, in one shard."""

    def __init__(self, decided: Decisions | None = None) -> None:
        self.is_shared = decided is not None
        """Other shards may have calls of the app, so they need to know of a loss here too."""
        self.decided = decided or {}
        self.taken: dict[str, Option | None] = dict(self.decided)
        self.gains: dict[tuple[str, str], float] = {}
        """Dollars, by question and the name of an option."""

    def settle(self, question: str, gains: Mapping[str, float], own: str | None) -> str | None:
        """The option to take: the `own` one, unless the question has been decided."""
        self.gains |= {(question, name): gain for name, gain in gains.items()}
        taken = self.taken[question] = self.decided.get(question, Option(own) if own else None)
        return taken.name if taken else None

    def pays(self, question: str, gain: float, is_shown: bool = True) -> bool:
        """`is_shown`: these calls alone are evidence enough of the fault."""
        return bool(self.settle(question, {"yes": gain}, "yes" if is_shown and gain > 0 else None))


def best_of(gains: Mapping[str, float]) -> str | None:
    """The option that gains most, if any gains."""
    return max((name for name in gains if gains[name] > 0), key=gains.__getitem__, default=None)
