"""A step is a call, the one that it follows, and how they differ. An app is a set of steps."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from coldspot.link.align import Run
from coldspot.link.edits import Edit
from coldspot.link.layout import Layout
from coldspot.model.calls import Call, Route, Usage
from coldspot.providers import Rates, Rules

FRAMING = 32
"""Tokens. Two counts that differ by no more than this are of the same text."""


class Sender(Struct, eq=False):
    """What the counts of one owner's calls to one model on one route can tell."""

    rules: Rules
    route: Route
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


class App(Struct, eq=False):
    """The conversations that one piece of code makes."""

    labels: Mapping[str, str]
    """Those that set it apart from other apps."""
    steps: list["Step"] = field(default_factory=list)
    """Earliest first."""
    key: str = ""
    name: str = ""
    plain_name: str = ""
    """Quotes no prompt."""
    lone: bool = False
    """It is made of the calls that resemble no others."""
    read_by_others: int = 0
    """Calls of other apps that read an entry which this one wrote."""
    sampled: bool = False
    """The log seems to hold only some of its calls."""
    has_gaps: bool = False
    """It is sampled, or an excerpt. So a call that seems to stand alone may not."""
    version: tuple[int, ...] | None = None
    """Of its coding agent, once that has been looked up. Empty if the log does not tell."""

    @property
    def agent(self) -> str:
        """The coding agent that makes its requests, if they are not the user's own."""
        return self.labels.get("client", "")


class Flattened(Struct, gc=False):
    """What an opening quotes as text."""

    step: "Step"
    """The latest call of the conversation that it quotes."""
    rest: int
    """The characters that it has beside the quotation."""


class Body(Struct, eq=False):
    """What a request body adds to a step."""

    layout: Layout
    usage: Usage | None
    """The call's usage, if it is that of one pass over this prompt."""
    closest: "Step | None" = None
    """The earlier call that it shares most with."""
    continues: bool = False
    """It adds a reply and more to `closest`. Otherwise it is a sibling, a retry or a rewind."""
    runs: Sequence[Run] = ()
    edits: Sequence[Edit] = ()
    """The differences from `closest` that the client could have avoided."""
    compacted: bool = False
    """The history was cut down, as it must be now and then. Its edits are expected."""
    excused: bool = False
    """The provider itself changed the prompt here, so a miss is expected."""
    is_certain: bool = True
    """False where it could as well continue a call of another conversation."""
    flattens: Flattened | None = None


class Step(Struct, eq=False):
    call: Call
    number: int
    """The call's position in the input, from 0."""
    sender: Sender
    rules: Rules
    usage: Usage | None
    """What it is taken to have been billed: the log's figures or, with none, the replay's."""
    rates: Rates | None
    """None where the call is unpriced."""
    prices: Rates
    """Its rates, or its sender's nominal ones. To judge what pays, and never shown."""
    time: float | None
    """The call's, but for the seconds by which its clock was plainly behind."""

    # The counts of one pass over one prompt, or zeros where the log has none.
    size: int = 0
    read: int = 0
    write: int = 0
    held: int = 0
    """The tokens of its prompt that the cache holds after it."""
    reply: int = 0
    """The least by which a prompt that continues it has grown."""
    long: bool = False
    """What is held has the long lifetime."""

    # What linking finds.
    body: Body | None = None
    previous: "Step | None" = None
    """The call before it in its conversation."""
    conversation: int = -1
    """The `number` of its conversation's first call."""
    is_interrupted: bool = False
    """Its sender made another call since `previous`."""
    readers: "list[Step] | None" = None
    """Where it only fills an explicit cache: the calls that read that."""
    app: App | None = None
    is_neighbour: bool = False
    """It is another shard's call, here only to leave the cache as it was."""

    # What the engine finds.
    predicted: Usage | None = None
    """What the replay expected of the call as it was sent."""
    agrees: bool | None = None
    """Whether the provider's figures bear that out, where they can tell."""
    fixed: Usage | None = None
    """What it would be billed with every finding fixed, where that differs."""
    expected: float = 0.0
    """What its cold start or compaction cost over a hit."""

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
    def pause(self) -> float:
        """Seconds since the call that it follows. Without times, nothing expires."""
        if self.previous is None or self.time is None or self.previous.time is None:
            return 0.0
        return self.time - self.previous.time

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
