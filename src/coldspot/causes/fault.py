"""What a cause returns: faults, each with the options that might mend it."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from coldspot.caches.misses import Miss
from coldspot.link.edits import Edit
from coldspot.link.steps import Sender, Step
from coldspot.model.report import Break, Evidence, Risk
from coldspot.remedies.remedy import Remedy

LIFETIME, IDLE_TIME = "lifetime", "idle time"
"""The slots that an app has one of, whichever of its faults offer to fill them."""
UPPER_BOUND = "The saving is an upper bound."
IS_UPPER_BOUND = {"saving_is": "upper bound"}

Detail = Mapping[str, float | int | str]


class Option(Struct, frozen=True, eq=False):
    """A remedy as it is offered for a fault. The engine takes it if it pays."""

    remedy: Remedy
    slot: str = ""
    """Of an app's options in one slot, at most one is taken. The smallest comes first."""
    name: str = ""
    """Tells it from the others in its slot. By default, its position does."""
    advice: str = ""
    """What to do, but for the words of its fixes."""
    lead: str = ""
    """Said before that, unless another option of the fault was taken first."""
    misses: Sequence[Miss] = ()
    """They are the fault's only if this is taken, and then even if another fault had them."""
    detail: Detail = {}
    least_share: float = 0
    """Of what those misses still cost, it must win back more than this."""
    mends_conversations: bool = False
    """Such a rewrite is taken however little it saves."""
    is_last_resort: bool = False
    """Where a marker has the same effect as this rewrite, the marker is taken."""
    is_instead: bool = False
    """It is tried alone, in place of all the app's other options."""
    is_setting: bool = False
    """It is a coding agent's setting, and so is chosen for all of that agent's apps at once."""
    is_too_rare: bool = False
    """These calls are no ground to take it. They pay for it where others of the app are."""
    can_be_made: bool = True
    """If not, it only shows what the fault costs, and saves nothing."""


class Fault(Struct, frozen=True, eq=False):
    """One cause, at one place, in one app. Two with that cause and place are made into one."""

    cause: str
    place: str
    """Tells two faults of one cause apart, run after run."""
    title: str
    """Here and in the advice, "{path}" stands for the place in the request."""
    advice: str = ""
    """What is said first, whichever options are taken."""
    unfixed: str = ""
    """What is said after it, where calls miss and no option is taken."""
    options: Sequence[Option] = ()
    misses: Sequence[Miss] = ()
    """But for those that its rewrites mend, which the replay shows."""
    breaks: Sequence[Step] = ()
    """The calls that `check` and the fixture fail on, whatever they cost."""
    edits: frozenset[Edit] = frozenset()
    joins: Sequence[str] = ()
    """Causes. If a rewrite mends a fault of one of them, this is that fault seen in counts."""
    evidence: Evidence = "content"
    risk: Risk | None = None
    """None: that of its rewrites, or else of its cause."""
    locate: Callable[[Step], Break] | None = None
    """Where the fault lies in one of its calls, with the text before and after."""
    estimated: bool = False
    detail: Detail = {}
    grounds: str = ""
    """The part of its advice that counts calls, such as "4 of the 5 calls where…"."""
    suits_agents: bool = False
    """The user of a coding agent, who cannot edit its requests, can follow its advice."""
    costs_its_saving: bool = False
    """It loses no prefix, so its cost is what its remedy would save."""
    breaks_only_at_a_cost: bool = False
    """Its breaks do not count where no call pays for them."""

    @property
    def key(self) -> tuple[str, str]:
        return self.cause, self.place

    def path(self, step: Step) -> str | None:
        return (self.locate(step).path or None) if self.locate else None

    def title_at(self, step: Step) -> str:
        return self.title.replace("{path}", self.path(step) or "the request")

    def advice_at(self, step: Step) -> str:
        return self.advice.replace("{path}", self.path(step) or "the request")


def counted_place(sender: Sender, place: str = "") -> str:
    """The place of a fault that counts show. It is told in one provider's terms, to one user."""
    return f"{sender.rules.provider}/{sender.route.agent}/{sender.automatic}/{place}"


class AtPath(Struct, frozen=True):
    """A `Fault.locate` for where there is no text to quote. It can be sent to other batches."""

    cause: str
    path: str | Callable[[Step], str | None]

    def __call__(self, step: Step) -> Break:
        path = self.path if isinstance(self.path, str) else self.path(step)
        return Break(path or "", self.cause, "", "")
