"""A step is a call, the one that it follows, and how they differ. An app is a set of steps."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

from msgspec import Struct

from coldspot.link.align import Run
from coldspot.link.edits import Edit
from coldspot.link.layout import Layout
from coldspot.model.calls import Call, Route, Usage
from coldspot.providers import Rates, Rules

if TYPE_CHECKING:
    from coldspot.link.table import Steps

FRAMING = 32
"""Tokens. Two counts that differ by no more than this are of the same text."""
NO_STEPS = cast("Steps", ())


class Sender(Struct, eq=False):
    """What the counts of one owner's calls to one model on one route can tell."""

    rules: Rules
    route: Route
    owner: tuple[str | None, ...]
    nominal: Rates
    """Stands in for an unknown price, to judge what pays. It is never shown."""
    hides_writes: bool = False
    """No write is logged, so the cache is taken to hold each whole prompt."""
    automatic: bool = False
    """The calls are cached without asking."""
    slack: int = FRAMING
    """Tokens by which a read may fall short and still be a hit."""
    drops_idle: bool = False
    """Its automatic cache usually loses an entry in a pause far shorter than its lifetime."""

    @property
    def key(self) -> Hashable:
        """It is equal in every batch."""
        return self.rules.key, self.route, self.owner


class App(Struct, eq=False):
    """The conversations that one piece of code makes."""

    labels: Mapping[str, str]
    """Those that set it apart from other apps."""
    key: str = ""
    lone: bool = False
    """It is made of the calls that resemble no others."""
    sampled: bool = False
    """The log seems to hold only some of its calls."""
    has_gaps: bool = False
    """It is sampled, or an excerpt. So a call that seems to stand alone may not."""
    steps: "Steps" = NO_STEPS
    """Earliest first. The linker fills them in last."""
    name: str = ""
    plain_name: str = ""
    """Quotes no prompt."""

    @property
    def agent(self) -> str:
        """The coding agent that makes its requests, if they are not the user's own."""
        return self.labels.get("client", "")


class Body(Struct, frozen=True, eq=False):
    """What a request body adds to a step."""

    layout: Layout
    usage: Usage | None
    """The call's usage, if it is that of one pass over this prompt."""
    closest: "Step | None"
    """The earlier call that it shares most with."""
    continues: bool
    """It adds a reply and more to `closest`. Otherwise it is a sibling, a retry or a rewind."""
    runs: Sequence[Run]
    edits: Sequence[Edit]
    """The differences from `closest` that the client could have avoided."""
    compacted: bool
    """The history was cut down, as it must be now and then. Its edits are expected."""
    excused: bool
    """The provider itself changed the prompt here, so a miss is expected."""
    is_certain: bool
    """False where it could as well continue a call of another conversation."""


class Step(Struct, frozen=True, eq=False):
    call: Call
    number: int
    """The call's position in the input, from 0."""
    position: int
    """Its index among all steps that are judged together."""
    row: int
    """Its index among its app's steps, and in that app's columns."""
    app: App
    sender: Sender
    rules: Rules
    usage: Usage | None
    """The log's figures. Writes that plainly lost their long lifetime on the way are short."""
    rates: Rates | None
    """None where the call has no usage, or no price."""
    time: float | None
    """The call's, but for the seconds by which its clock was plainly behind."""

    # The counts of one pass over one prompt, or zeros where the log has none.
    size: int
    read: int
    write: int
    held: int
    """The tokens of its prompt that the cache holds after it."""
    reply: int
    """The least by which a prompt that continues it has grown."""
    long: bool
    """It wrote for the long lifetime."""

    body: Body | None
    previous: "Step | None"
    """The call before it in its conversation."""
    conversation: int
    """The `number` of its conversation's first call."""
    pause: float
    """Seconds since `previous`. Without times it is 0, and nothing expires."""
    is_neighbour: bool
    """It is here only to leave the cache as it was, and is in no sum."""

    @property
    def name(self) -> str:
        """The call's id in `explain` and `plan`."""
        return self.call.id or f"call-{self.number + 1}"

    @property
    def is_a_sum(self) -> bool:
        """Whether it only totals several calls, and so is part of no conversation."""
        return self.call.clues.bucket or (self.call.clues.summed and not self.body)

    @property
    def is_replayed(self) -> bool:
        """Whether the log has its body, and that of the call that it follows."""
        return self.body is not None and (self.previous is None or self.previous.body is not None)

    @property
    def grew(self) -> bool:
        """Whether the prompt has room for all of the one before it, and for that one's reply."""
        return self.previous is not None and self.size >= self.previous.size + self.previous.reply


def body_of(step: Step | None) -> Body:
    assert step and step.body
    return step.body


def layout_of(step: Step | None) -> Layout:
    assert step and step.body
    return step.body.layout
