"""By counts alone: what a marker on the last block saves where history is sent as plain input."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from coldspot.causes.case import Case, Fault, Share, refigure
from coldspot.link.steps import Sender, Step

SAME_SIZE = "Counts cannot tell two prefixes of the same size apart."


class Term(NamedTuple):
    """What one call would do with its last block marked."""

    step: Step
    write: int
    premium: float
    read: int = 0
    resent: int = 0
    gross: float = 0.0


def by_sender(steps: Iterable[Step]) -> dict[Sender, list[Step]]:
    found = defaultdict(list)
    for step in steps:
        found[step.sender].append(step)
    return found


def net_saving(steps: Sequence[Step], long: bool) -> float:
    return sum(term.gross - term.premium for term in _terms(steps, long))


def claim(case: Case, fault: Fault, steps: Sequence[Step], long: bool) -> None:
    for term in _terms(steps, long):
        step, rate = term.step, case.hit_rate(term.step.sender)
        if step.sender.automatic:
            fault.detail.setdefault("expected_hit_rate", rate)
        saving = rate * term.gross - term.premium
        fault.shares.append(Share(step, term.gross, saving, term.resent > 0, term.resent))
        if not fault.fixes:
            fault.working.setdefault("resent_tokens", []).append(term.resent)
            fault.working.setdefault("gross_usd", []).append(term.gross)
            fault.working.setdefault("write_premium_usd", []).append(term.premium)
        case.claimed.add(step)
        is_free = step.sender.automatic and not term.premium
        refigure(step, term.read, 0 if is_free else term.write, long)


def say_unknown(fault: Fault, steps: Iterable[Step]) -> None:
    """Mark a fault that takes a missing cache count as zero."""
    if not fault.estimated and not all(step.usage and step.usage.cache_known for step in steps):
        fault.estimated = True
        fault.advice += (
            " The log has no cache counts, and they are taken as zero: check that first."
        )


def _terms(steps: Sequence[Step], long: bool) -> Iterator[Term]:
    seen = set(steps)
    for step in steps:
        before, prices = step.previous, step.prices
        assert before and before.usage and step.usage
        premium = (prices.write_long if long else prices.write) - prices.input
        if before not in seen and not before.is_replayed:  # The first of a run only writes.
            seen.add(before)
            yield Term(before, before.usage.uncached, premium * before.usage.uncached)
        uncached = step.usage.uncached
        if step.pause > step.rules.lifetime(long).seconds:
            yield Term(step, uncached, premium * uncached)
            continue
        write = min(uncached, step.size - before.size)
        read = uncached - write
        # The published formula counts the earlier reply as sent again too.
        resent = read + before.usage.output if uncached == step.size else read
        yield Term(
            step, write, premium * write, read, resent, resent * (prices.input - prices.read)
        )
