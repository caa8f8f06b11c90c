"""How one call stands to an earlier one."""

from collections.abc import Sequence

from msgspec import Struct

from coldspot.compare.align import Run
from coldspot.compare.edits import Edit


class Link(Struct, eq=False, gc=False):
    previous: int | None
    """The earlier call that this one shares most with."""
    conversation: int
    """The number of its conversation's first call."""
    continues: bool = False
    """It adds a reply and more. Otherwise it is a sibling, a retry or a rewind."""
    runs: Sequence[Run] = ()
    edits: Sequence[Edit] = ()
    """The differences that a client could have avoided."""
    compacted: bool = False
    """The history was cut down, as it must be now and then. Its edits are expected."""
    excused: bool = False
    """The provider itself changed the prompt here, so a miss is expected."""
