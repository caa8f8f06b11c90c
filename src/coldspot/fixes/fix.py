"""What every fix has."""

from enum import IntEnum, auto
from typing import ClassVar

from msgspec import Struct

from coldspot.fixes.draft import Draft
from coldspot.fixes.marking import Marking
from coldspot.model.report import Risk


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


class Fix(Struct, frozen=True, eq=False):
    """Its fields are what was learnt from the log."""

    stage: ClassVar[Stage]
    risk: ClassVar[Risk] = "none"
    words: ClassVar[str] = ""
    """What to do, but for the markers: their words come from the rewrites themselves."""
    needs_history: ClassVar[bool] = False
    """It looks at earlier calls, and not only at the request in hand."""

    @property
    def edits_content(self) -> bool:
        return self.stage < Stage.ADD_MARKERS

    @property
    def is_in_request(self) -> bool:
        """False where the change is to a gateway or a router, so that no body shows it."""
        return True

    @property
    def quality_risk(self) -> Risk:
        return self.risk

    @property
    def advice(self) -> str:
        return self.words

    def edit(self, draft: Draft) -> None:
        pass

    def mark(self, marking: Marking) -> None:
        pass
