"""What request bodies tell: replay them, try every repair, and price those that pay."""

from collections.abc import Sequence

from coldspot.cache.families import families
from coldspot.cache.sizing import NEAR
from coldspot.cache.traffic import Traffic
from coldspot.diagnose.content.attribution import attribute
from coldspot.diagnose.content.faults import Faults
from coldspot.diagnose.content.lifetimes import choose_lifetime
from coldspot.diagnose.content.residuals import Residuals
from coldspot.diagnose.content.trial import Trial
from coldspot.diagnose.ledger import Ledger
from coldspot.providers import Catalog


def judge(ledger: Ledger, indices: Sequence[int], catalog: Catalog) -> None:
    """The calls at `indices` are of one world, earliest first."""
    traffic = Traffic([ledger.calls[index] for index in indices], catalog)
    _record_replay(ledger, indices, traffic)
    faults = Faults(ledger, indices, traffic)
    residuals = Residuals(traffic, faults)

    trials = [Trial(traffic, numbers) for numbers in families(traffic)]
    proposed = {trial: trial.propose(trial.repairs.edits) for trial in trials}
    lifetime = choose_lifetime(traffic, proposed)
    for trial, switches in proposed.items():
        on = trial.settle(switches, lifetime)
        usages = trial.bill(on).usages
        if on:
            attribute(trial, on, faults)
            for number, usage in zip(trial.numbers, usages, strict=True):
                ledger.repaired[indices[number]] = usage
        residuals.judge(trial.requests(on), usages, on)
    for number, cost in residuals.expected.items():
        ledger.expected[indices[number]] = cost


def _record_replay(ledger: Ledger, indices: Sequence[int], traffic: Traffic) -> None:
    for number, index in enumerate(indices):
        link, request = traffic.links[number], traffic.requests[number]
        predicted = ledger.predicted[index] = traffic.predicted[number]
        if link.previous is not None and link.conversation != number:
            ledger.previous[index] = indices[link.previous]
        if traffic.calls[number].usage is None:
            ledger.estimated[index] = traffic.billed[number]
        billed = traffic.prompts[number].usage
        # What was cached before the log began, no replay can know.
        if billed and billed.cache_known and not (billed.read and link.previous is None):
            doubt = request.tolerance(billed.read)
            if request.marks and traffic.as_sent[number].read == billed.read:
                doubt = max(doubt, round(NEAR * billed.read))  # The entry's size was a guess.
            ledger.compared[index] = 1 + (abs(predicted.read - billed.read) <= doubt)
