"""What the HTML page shows beside the report."""

from datetime import datetime

from msgspec import Struct

from coldspot.model.report import ExplainedCall


class Amount(Struct, frozen=True):
    """What some calls cost, or what their misses did."""

    usd: float | None
    """None where nothing has a price."""
    tokens: int
    """Input that was computed."""
    is_partial: bool = False
    """The dollars leave out unpriced calls, or fees."""

    @property
    def size(self) -> tuple[float, int]:
        """To sort by: dollars, and then tokens."""
        return self.usd or 0.0, self.tokens


class Period(Struct, frozen=True):
    start: datetime
    end: datetime
    """Exclusive. The last period of several days ends with the last day that has a call."""
    hit_rate: float | None
    cost: Amount
    lost: Amount


class Trend(Struct, frozen=True):
    """The calls of the log, an app or a group, in all and over time."""

    calls: int | None
    hit_rate: float | None
    cost: Amount
    lost: Amount
    unpriced_calls: int
    untimed_calls: int
    """They are in no period."""
    periods: list[Period]
    """Those that have a call, earliest first."""
    period_seconds: int
    losses: dict[str, Amount]
    """By the id of each finding that hit these calls, dearest first."""
    apps: list[str]


class MissedCall(Struct, frozen=True):
    """One call, as one finding hit it."""

    number: int
    """The call's position in the input."""
    source: str
    time: datetime | None
    conversation: int
    """Its `Conversation.number`, whether or not that one is drawn."""
    session: str | None
    position: int | None
    """Among the reported calls of its conversation, from 1. None for a call on its own."""
    pause_seconds: float | None
    finding: str
    path: str | None
    lost: Amount
    span: tuple[datetime, datetime] | None
    """The times of the first and the last call of its conversation."""


class Bar(Struct, frozen=True):
    """A call that is drawn. It may stand for its neighbours too, none of which lost more."""

    number: int
    position: int
    call: ExplainedCall


class Conversation(Struct, frozen=True):
    number: int
    key: str
    """Of its session and its first call, so that other calls do not change it."""
    name: str
    app: str | None
    project: str | None
    start: datetime | None
    length: int
    cost: Amount
    lost: Amount
    losses: dict[str, Amount]
    """As in a trend."""
    bars: list[Bar]
    calls_per_bar: int
    misses: list[MissedCall]
    """Earliest first."""
    unlisted_misses: int = 0
    is_lone: bool = False
    """It stands for all calls that are a conversation of their own, and has only some as bars."""


class Charts(Struct, frozen=True):
    whole: Trend
    apps: dict[str, Trend]
    """By name."""
    groups: dict[str | None, Trend]
    """By their key in the report."""
    conversations: list[Conversation]
    """Those that lost most come first."""
    hit: dict[str, list[MissedCall]]
    """By the id of a finding: the calls that it cost most."""
