"""A miss is tokens that a call paid for and that an earlier call had sent."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct

from coldspot.link.edits import Edit
from coldspot.link.first_edit import EditBetween
from coldspot.link.steps import Step
from coldspot.model.calls import Usage


class Sign(Enum):
    """What the evidence shows about a miss, before any cause is named."""

    EXPIRED = auto()
    """The entry had outlived its lifetime."""
    INTACT = auto()
    """The entry was live, and nothing in the request explains the miss."""
    CLEARED = auto()
    """The server says that it edited the history itself."""
    EDITED = auto()
    """The text shows an edit that no fix mends at a profit."""
    TOO_SHORT = auto()
    """What was marked is below the provider's minimum."""
    SWITCHED = auto()
    """The model, or another part of the cache key, changed."""
    UNREAD = auto()
    """A live entry was not read, and there is no body to say why."""
    UNCACHED = auto()
    """The earlier context was sent again, and neither read nor written."""
    UNMARKED = auto()
    """The prompt grew, while the cached part stayed as it was."""
    LOOKALIKE = auto()
    """The call missed, but may as well be another prompt of the same size."""
    RACED = auto()
    """It wrote an entry of the same size as one that was not ready yet."""
    REPEATED = auto()
    """It wrote an entry of the same size as a live one, which other calls have read."""
    COLD = auto()
    """There was nothing to read: a first call, or one after a compaction."""


class Miss(Struct, frozen=True, eq=False, gc=False):
    sign: Sign
    step: Step
    tokens: float
    usage: Usage
    """What the call pays once its request is rewritten, if it is."""
    long: bool = False
    """The entry had the long lifetime."""
    pause: float = 0.0
    """Seconds since the entry was last used, where it had expired."""
    edit: Edit | None = None
    """The first that is left in its body."""
    traced: EditBetween | None = None
    """Where a tracer's copy of the text shows a change."""


def by_sign(misses: Iterable[Miss]) -> Mapping[Sign, Sequence[Miss]]:
    found = defaultdict(list)
    for miss in misses:
        found[miss.sign].append(miss)
    return {sign: found[sign] for sign in Sign}
