"""What every fix has."""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from coldspot.caches.request import Request
from coldspot.fixes.draft import Draft
from coldspot.fixes.marking import Marking
from coldspot.model.report import Risk

Section = Literal["tools", "system", "messages", "opening"]
Count = Annotated[int, Meta(ge=0)]


class Stage(IntEnum):
    """The order in which fixes apply."""

    RESTORE = auto()
    SPELL = auto()
    SORT = auto()
    MOVE = auto()
    ADD_MARKERS = auto()
    REMOVE_MARKERS = auto()
    BRIDGE = auto()
    LIFETIME = auto()


class Fix(Struct, frozen=True, eq=False, omit_defaults=True, forbid_unknown_fields=True):
    """Its fields are what was learnt from the log."""

    stage: ClassVar[Stage]
    risk: ClassVar[Risk] = "none"
    words: ClassVar[str] = ""
    """What to do, but for the markers: their words come from the rewrites themselves."""

    @property
    def needs_history(self) -> bool:
        """Whether it looks at earlier calls, and not only at the request in hand."""
        return self.stage is Stage.RESTORE

    @property
    def quotes(self) -> tuple[str, ...]:
        """The prompt text by which it finds its place."""
        return ()

    @property
    def edits_content(self) -> bool:
        return self.stage < Stage.ADD_MARKERS

    @property
    def is_in_request(self) -> bool:
        """False where the change is to a gateway or a router, so that no body shows it."""
        return True

    @property
    def mixes_conversations(self) -> bool:
        """Whether it gives a request text that only others sent. It is priced, and never made."""
        return False

    @property
    def knows_its_place(self) -> bool:
        """False for one that a file of version 1 applied wherever a block was of the same kind."""
        return True

    @property
    def least_risk(self) -> Risk:
        """What its risk is at least, in any request that it changes."""
        return self.risk

    def risk_in(self, draft: Draft) -> Risk | None:
        """The risk of what it would do to this request. None: it cannot be done there."""
        return self.least_risk

    def advice_for(self, draft: Draft) -> str:
        return self.words

    def concerns(self, conversation: Sequence[Request]) -> bool:
        """False where it is plain, without a try, that it would edit none of these requests."""
        return True

    def widened(self, other: "Fix") -> "Fix":
        """This fix, also at the places where the other does the same. Else, this very fix."""
        return self

    def edit(self, draft: Draft) -> None:
        pass

    def mark(self, marking: Marking) -> None:
        pass


Fixes = tuple[Fix, ...]
