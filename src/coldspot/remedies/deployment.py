"""Remedies in how a server is run."""

from collections.abc import Sequence

from coldspot.caches.misses import Miss
from coldspot.link.steps import Step
from coldspot.remedies.bill import Bill
from coldspot.remedies.remedy import Remedy
from coldspot.remedies.traffic import Traffic


class KeepApart(Remedy, frozen=True):
    """Keep each conversation in one slot or cache. It reads its own history, and no other's."""

    misses: Sequence[Miss]
    openers: Sequence[Step]
    """The calls that would find theirs empty, and so compute the start that they now read."""

    def apply(self, traffic: Traffic, bill: Bill) -> Bill:
        kept, calls = bill.reading(traffic.tokens_of(self.misses)), traffic.calls
        lost = kept.read * calls.flags_of(self.openers)
        written = lost * calls.by_sender(lambda sender: sender.rules.uses_markers)
        return kept._replace(
            uncached=kept.uncached + lost - written,
            read=kept.read - lost,
            write=kept.write + written,
        )
