"""On a server of one's own, other traffic pushes an entry out before it is read."""

from collections.abc import Iterator, Sequence

from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause, by_sender
from coldspot.causes.fault import IS_UPPER_BOUND, Fault, Option
from coldspot.causes.shared.clues import may_be_own_server
from coldspot.causes.shared.contrast import CONTRAST, ClueCounts
from coldspot.causes.shared.servers import is_cache_off, names_its_slot, remedy_on, unread
from coldspot.causes.shared.slots import Sharing, sharing
from coldspot.link.steps import Sender
from coldspot.providers.names import LLAMA_CPP
from coldspot.remedies.content import ReadAgain
from coldspot.remedies.deployment import KeepApart

_ALONE = "Calls that stand alone, and start the same, count as one conversation."
_BY_COUNTS = "Counts cannot rule out several replicas, or a prompt that changes."
_TOO_FEW = (
    "On this log that saves nothing, since each new slot must first compute the shared start."
)


def _in_misses(case: Case) -> Iterator[Fault]:
    for sender, misses in by_sender(case.unclaimed(Sign.INTACT, Sign.UNREAD)).items():
        if not may_be_own_server(sender.rules) or is_cache_off(case, sender):
            continue
        server = sharing(case.traffic, sender.rules)
        if not _tally(case, sender, misses, server).others:
            # With no call that followed at once, a habit of missing may be a prompt that changes.
            misses = [miss for miss in misses if miss.sign is Sign.INTACT]
        evicted = _pushed_out(misses, server)
        if evicted and _is_proven(evicted, _tally(case, sender, misses, server), server):
            # Then the first openings to miss were not filling empty caches either.
            openings = [miss for miss in unread(case).get(sender, []) if miss.sign is Sign.COLD]
            if any(miss.step in server.alone for miss in evicted):
                evicted += _pushed_out(openings, server)
                misses += openings
            yield _fault(case, evicted, _tally(case, sender, misses, server), server)


def _pushed_out(misses: Sequence[Miss], server: Sharing) -> list[Miss]:
    """Those that a slot of their own would mend. A conversation may open in an empty one."""
    return [
        miss
        for miss in misses
        if miss.step in server.after_others and (miss.step.previous or miss.step in server.alone)
    ]


def _tally(case: Case, sender: Sender, misses: Sequence[Miss], server: Sharing) -> ClueCounts:
    """How the calls fared that came after other traffic, and those that followed at once."""
    hits = (step for step in case.traffic.calls.steps_where(case.hits) if step.sender is sender)
    missed = {miss.step for miss in misses}
    calls = {step for step in (*hits, *missed) if step.previous or step in server.alone}
    after, at_once = calls & server.after_others, calls - server.after_others
    return ClueCounts(len(after & missed), len(after), len(at_once & missed), len(at_once))


def _is_proven(evicted: Sequence[Miss], split: ClueCounts, server: Sharing) -> bool:
    # A restart makes each live conversation miss once, and leaves nothing for the first to read.
    by_accident = 1 if evicted[0].step.read else len(server.openers)
    return len(evicted) > by_accident and split.rate >= CONTRAST * split.others_rate


def _fault(case: Case, misses: Sequence[Miss], split: ClueCounts, server: Sharing) -> Fault:
    first, slots = misses[0].step, max(len(server.openers), 2)  # The other may be in another batch.
    option = Option(ReadAgain(misses, 1.0), detail=IS_UPPER_BOUND)
    if first.sender.route.server == LLAMA_CPP:
        # The first slot is in use already, and so are all of them where calls name theirs.
        openers = [] if names_its_slot(first) else server.openers[1:]
        option = Option(KeepApart(misses, [step for step in openers if step.app is case.app]))
    grounds = (
        f"{split.missed:,} of the {split.calls:,} calls that came after another conversation's "
        "missed an intact prefix."
    )
    advice = [grounds, remedy_on(first.sender, "evicted").replace("{slots}", str(slots))]
    advice += [_ALONE] * any(miss.step in server.alone for miss in misses)
    advice += [_BY_COUNTS] * (not first.is_replayed)
    return Fault(
        "evicted",
        first.rules.model,
        "Conversations push each other out of the server's cache",
        " ".join(advice),
        unfixed=_TOO_FEW,
        options=[option],
        misses=misses,
        evidence="content" if first.is_replayed else "counts",
        detail={"conversations_at_once": slots},
        grounds=grounds,
        suits_agents=True,
    )


CAUSE = Cause("evicted", "none", in_misses=_in_misses, action="Give the server's cache more room")
