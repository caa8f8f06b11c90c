"""What a cause works with: one app's misses, and the faults that it makes of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct, field

from coldspot.caches.request import Request
from coldspot.causes.ballot import Ballot
from coldspot.fixes.fix import Fix
from coldspot.fixes.placement import Placement
from coldspot.link.edits import Edit
from coldspot.link.steps import App, Sender, Step
from coldspot.model.calls import Usage
from coldspot.model.report import Break, Evidence, Risk
from coldspot.providers import Catalog, Rules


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


class Miss(Struct, eq=False, gc=False):
    """Tokens that a call paid for and that an earlier call had sent."""

    step: Step
    tokens: int
    usage: Usage
    """What the call pays once the fixes that a replay has priced are made."""
    long: bool = False
    """The entry had the long lifetime."""
    pause: float = 0.0
    """Seconds since the entry was last used, where it had expired."""
    found: Break | None = None
    """Where a tracer's copy of the text shows a change."""

    @property
    def cost(self) -> float:
        return self.step.prices.over_a_hit(self.usage, self.tokens)


class Share(Struct, gc=False):
    """One call's part in a fault."""

    step: Step
    cost: float
    """What its miss cost over a hit."""
    saving: float = 0.0
    """What the fix takes off its bill: negative where it makes this call pay for a write."""
    missed: bool = True
    """False where the call is no miss itself, and only its bill changes with the fix."""
    tokens: int = 0


class Edited(NamedTuple):
    step: Step
    edit: Edit


class Fault(Struct, eq=False):
    """One cause, at one place, in one app."""

    app: App
    cause: str
    place: str
    """Tells two faults of one cause apart, run after run."""
    title: str
    """Here and in the advice, "{path}" stands for the place in the request."""
    advice: str = ""
    lead: str = ""
    """The advice without the words of the fixes that were chosen."""
    evidence: Evidence = "content"
    risk: Risk | None = None
    """None: that of its cause."""
    locate: Callable[[Step], Break] | None = None
    """Where the fault lies in one of its calls, with the text before and after."""
    fixes: tuple[Fix, ...] = ()
    """Those that its saving is priced by."""
    fix_with: set["Fault"] = field(default_factory=set)
    """The faults that must be fixed too before its fix pays in full."""
    shares: list[Share] = field(default_factory=list)
    breaks: list[Step] = field(default_factory=list)
    """The calls that `check` and the fixture fail on, whatever they cost."""
    estimated: bool = False
    grounds: str = ""
    """The part of its advice that counts calls, such as "4 of the 5 calls where…"."""
    suits_agents: bool = False
    """Its advice asks for no edit of a request, so the user of a coding agent can follow it."""
    detail: dict[str, float | int | str] = field(default_factory=dict)
    totals: dict[str, float] = field(default_factory=dict)
    """Figures of `detail` that add up from one shard to the next."""
    working: dict[str, list[float]] = field(default_factory=dict)
    """Figures of `detail` with one term for each share, so that they follow a filter."""

    def path(self, step: Step) -> str | None:
        return (self.locate(step).path or None) if self.locate else None

    def title_at(self, step: Step) -> str:
        return self.title.replace("{path}", self.path(step) or "the request")

    def advice_at(self, step: Step) -> str:
        return self.advice.replace("{path}", self.path(step) or "the request")


class Remedy(Struct, frozen=True, eq=False):
    """Fixes that are tried together for a fault."""

    fault: Fault
    fixes: tuple[Fix, ...]
    choice: str = ""
    """Of the remedies with one `choice`, only one is taken. The smallest comes first."""
    mends_conversations: bool = False
    """Such a fault is reported however little it costs."""
    is_instead: bool = False
    """It is tried alone, in place of all other remedies."""


class Case:
    """All that is known of one app."""

    def __init__(
        self, app: App, catalog: Catalog, requests: Sequence[Request], ballot: Ballot | None = None
    ) -> None:
        self.app, self.catalog, self.ballot = app, catalog, ballot or Ballot()
        self.requests = requests
        """Its calls that have bodies, as they were sent."""
        self.edits: dict[tuple[str, str], list[Edited]] = defaultdict(list)
        """By cause and place."""
        self.fault_of: dict[Edit, Fault] = {}
        self.misses: dict[Sign, list[Miss]] = defaultdict(list)
        self.hits: dict[Step, int] = {}
        """The calls that read an intact prefix, each with the few tokens that it fell short by."""
        self.hints: list[str] = []
        """Clues that fit the misses of an intact prefix, but that may do so by chance."""
        self.counted = [step for step in app.steps if step.size and not step.is_replayed]
        """Its calls that are judged by their counts."""
        self.continued: set[Step] = set()
        """Those of them that a later call builds on."""
        self.claimed: set[Step] = set()
        """Those of them whose loss a cause has taken."""
        self.hit_rates: dict[Rules, float] = {}
        """How often a best-effort cache read an intact prefix, where the counts show that."""
        self.expired: set[Step] = set()
        """Those of them that came too late for an entry."""
        self.lapsed: dict[Step, int] = {}
        """By counts alone: the tokens written again that the long lifetime would have kept."""
        self.faults: dict[tuple[str, str], Fault] = {}
        self.limit: Risk = "review"
        """The highest risk that a remedy may have."""
        self.taken: tuple[Remedy, ...] = ()
        """The remedies that pay together."""

    def fault(self, cause: str, place: str, title: str, advice: str = "") -> Fault:
        """The one fault with this cause and place. The first to ask for it words it."""
        if (cause, place) not in self.faults:
            self.faults[cause, place] = Fault(self.app, cause, place, title, advice)
        return self.faults[cause, place]

    def counted_fault(
        self, cause: str, sender: Sender, title: str, advice: str, place: str = ""
    ) -> Fault:
        """A fault that counts show. It is told in one provider's terms, to one kind of user."""
        place = f"{sender.rules.provider}/{sender.route.agent}/{sender.automatic}/{place}"
        fault = self.fault(cause, place, title, advice)
        fault.evidence = "counts" if fault.evidence == "content" else fault.evidence
        return fault

    def fixed_by_replay(self, *causes: str) -> Fault | None:
        """The largest fault of these causes that bodies show. Calls without one have it too."""
        faults = [each for each in self.faults.values() if each.cause in causes and each.fixes]
        return max(faults, key=lambda fault: len(fault.shares), default=None)

    def claim(self, fault: Fault, miss: Miss, recovered: float = 0.0) -> None:
        """Give a miss to a fault, whose fix recovers this share of the loss."""
        step, cost = miss.step, miss.cost
        fault.shares.append(Share(step, cost, recovered * cost, True, miss.tokens))
        self.claimed.add(step)
        if recovered:
            refigure(step, read=miss.tokens, write=-min(miss.tokens, step.write))

    def first_writers(self) -> dict[Sender, list[Step]]:
        """The calls without a body that wrote and, for all that is known, had nothing to read."""
        writers = defaultdict(list)
        for miss in self.misses[Sign.COLD] + self.misses[Sign.LOOKALIKE]:
            step = miss.step
            if step.write and not (step.body or step.sender.hides_writes or step in self.claimed):
                writers[step.sender].append(step)
        return writers

    def hit_rate(self, sender: Sender) -> float:
        """How often this sender's calls would hit, once nothing in them breaks the prefix."""
        if not sender.automatic:
            return 1.0
        return self.hit_rates.get(sender.rules, sender.rules.reliability)


def _nothing(*_: object) -> tuple[()]:
    return ()


class Cause(Struct, frozen=True):
    name: str
    risk: Risk
    """How much its advice changes what the model sees, where no priced fix says so."""
    fix_content: Callable[[Case], Iterable[Remedy]] = _nothing
    """Remedies to try on the requests as they were sent."""
    fix_markers: Callable[[Case, Placement], Iterable[Remedy]] = _nothing
    """Remedies to try once the content is fixed."""
    explain: Callable[[Case], object] = _nothing
    """Claims the misses that are left after the replay, and those that counts show."""
    is_premium: bool = False
    """It overpays for a write. That is no miss: the cache may have served the call."""
    needs_every_call: bool = False
    """A sample of an app's calls cannot show it."""


def refigure(step: Step, read: int, write: int = 0, long: bool = False) -> None:
    """Once fixed, a call without a body reads and writes this many more tokens."""
    was = step.fixed or step.call.usage
    assert was
    write_long = was.write_long + write if long else min(was.write_long, was.write + write)
    step.fixed = Usage(was.uncached - read - write, was.read + read, was.write + write, write_long)


def at_path(cause: str, path: Callable[[Step], str | None]) -> Callable[[Step], Break]:
    """For `Fault.locate`, where there is no text to quote."""
    return lambda step: Break(path(step) or "", cause, "", "")
