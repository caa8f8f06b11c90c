"""On a server of one's own, other traffic pushes a conversation's entry out between its turns."""

from collections.abc import Iterator, Sequence

from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause, by_sender
from coldspot.causes.fault import IS_UPPER_BOUND, Fault, Option
from coldspot.causes.shared.clues import fact, may_be_own_server
from coldspot.causes.shared.servers import is_cache_off, remedy_on
from coldspot.link.steps import Sender, Step
from coldspot.providers.names import LLAMA_CPP
from coldspot.remedies.content import ReadAgain
from coldspot.remedies.deployment import KeepApart

FEWEST_EVICTED = 2
"""One such miss may as well be a restart."""
TIMES_AS_OFTEN = 3
"""Turns after other traffic must miss so much more often than those that follow at once."""


def _in_misses(case: Case) -> Iterator[Fault]:
    for sender, misses in by_sender(case.unclaimed(Sign.INTACT)).items():
        if not may_be_own_server(sender.rules) or is_cache_off(case, sender):
            continue
        evicted = [miss for miss in misses if miss.step.is_interrupted]
        hits = [step for step in case.traffic.calls.steps_where(case.hits) if step.sender is sender]
        turns = [step for step in (*hits, *(miss.step for miss in misses)) if step.previous]
        interrupted = sum(step.is_interrupted for step in turns)
        others_missed = sum(bool(miss.step.previous) for miss in misses) - len(evicted)
        others_rate = others_missed / max(len(turns) - interrupted, 1)
        if len(evicted) >= max(FEWEST_EVICTED, TIMES_AS_OFTEN * others_rate * interrupted):
            yield _fault(case, sender, evicted, interrupted)


def _fault(case: Case, sender: Sender, misses: Sequence[Miss], interrupted: int) -> Fault:
    steps = [step for step in case.app.steps if step.sender is sender]
    openers = _slot_openers(steps)
    option = Option(ReadAgain(misses, 1.0), detail=IS_UPPER_BOUND)
    if sender.route.server == LLAMA_CPP:
        is_pinned = fact(misses[0].step, "field id_slot") is not None
        # The first slot is in use already, and so are all of them where calls name theirs.
        option = Option(KeepApart(misses, [] if is_pinned else openers[1:]))
    grounds = (
        f"{len(misses):,} of the {interrupted:,} turns that came after another conversation's "
        "call missed an intact prefix."
    )
    # Where the app has one conversation at a time, another app's calls come in between.
    slots = max(len(openers), 2)
    return Fault(
        "evicted",
        sender.rules.model,
        "Conversations push each other out of the server's cache",
        f"{grounds} {remedy_on(sender, 'evicted').replace('{slots}', str(slots))}",
        options=[option],
        misses=misses,
        evidence="content" if misses[0].step.is_replayed else "counts",
        detail={"conversations_at_once": len(openers)},
        grounds=grounds,
        suits_agents=True,
    )


def _slot_openers(steps: Sequence[Step]) -> list[Step]:
    """The first calls that find every slot taken, if a conversation keeps its slot to its end."""
    last = {step.conversation: step for step in steps}
    live: set[int] = set()
    openers: list[Step] = []
    for step in steps:
        live.add(step.conversation)
        if len(live) > len(openers):
            openers.append(step)
        if last[step.conversation] is step:
            live.remove(step.conversation)
    return openers


CAUSE = Cause("evicted", "none", in_misses=_in_misses, action="Give the server's cache more room")
