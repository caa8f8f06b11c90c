"""Add up the claims of the chosen calls into findings."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from math import fsum

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from coldspot.diagnose.breaks import prefix_breaks
from coldspot.diagnose.causes import RISKS
from coldspot.diagnose.ledger import NONE, Fault, Ledger
from coldspot.model.report import Example, Finding
from coldspot.providers import Catalog
from coldspot.views.view import moment

Key = tuple[str, str]
SIBLINGS = 200
"""How many calls back to look for one to quote against, where a call continues none."""


class Share(Struct, eq=False):
    """What the chosen calls hold of one fault."""

    fault: Fault
    chosen: bytes
    """A flag for each claim."""
    priced: bytes
    missed: list[int]
    """The positions of the chosen claims that missed."""

    def dollars(self) -> Iterator[tuple[int, float, float]]:
        claims = self.fault.claims
        return compress(zip(claims.calls, claims.costs, claims.savings, strict=True), self.priced)


def finding_id(key: Key) -> str:
    cause, place = key
    return f"{cause}-{xxh3_64_hexdigest(place.encode('utf-8', 'surrogatepass'))[:8]}"


def shares(ledger: Ledger, chosen: Sequence[int]) -> dict[Key, list[Share]]:
    """The faults that broke at least one chosen call, gathered by finding."""
    inside, priced = bytearray(len(ledger.calls)), bytearray(len(ledger.calls))
    for index in chosen:
        inside[index], priced[index] = True, ledger.rates[index] is not None
    found: dict[Key, list[Share]] = defaultdict(list)
    for fault in ledger.faults:
        calls = fault.claims.calls
        flags = bytes(map(inside.__getitem__, calls))
        missed = [at for at in compress(range(len(calls)), fault.claims.missed) if flags[at]]
        found[fault.key].append(Share(fault, flags, bytes(map(priced.__getitem__, calls)), missed))
    return {key: own for key, own in found.items() if any(share.missed for share in own)}


def findings(
    ledger: Ledger,
    found: dict[Key, list[Share]],
    bill: float,
    per_month: float | None,
    quote: bool,
    catalog: Catalog,
) -> list[Finding]:
    """Largest first. Together they save no more than `bill`."""
    savings = {
        key: max(0.0, fsum(fsum(compress(s.fault.claims.savings, s.priced)) for s in own))
        for key, own in found.items()
    }
    claimed = fsum(savings.values())
    scale = bill / claimed if claimed > bill else 1.0
    results = []
    for key, own in found.items():
        saving = scale * savings[key]
        missed = {share.fault.claims.calls[at] for share in own for at in share.missed}
        times = [time for index in missed if (time := ledger.calls[index].time) is not None]
        fault, at = _earliest(ledger, own, min(times, default=None))
        priced = any(any(share.priced) for share in own)
        cost = fsum(fsum(compress(share.fault.claims.costs, share.priced)) for share in own)
        hidden_by = {other for share in own for other in share.fault.hidden_by} - {key}
        title, example = _example(ledger, fault, at, catalog)
        results.append(
            Finding(
                id=finding_id(key),
                cause=fault.cause,
                title=title,
                path=fault.claims.paths.get(at),
                calls=len(missed),
                cost_usd=max(0.0, cost) if priced else None,
                saving_usd=saving,
                monthly_usd=saving * per_month if per_month and priced else None,
                evidence=fault.evidence,
                estimated=any(share.fault.estimated for share in own),
                quality_risk=RISKS[fault.cause],
                fix=fault.fix,
                fix_with=sorted(finding_id(other) for other in hidden_by if other in found),
                first_seen=moment(min(times, default=None)),
                last_seen=moment(max(times, default=None)),
                example=example if quote else Example(example.source),
                detail=_working(own, priced) | fault.detail,
            )
        )
    return sorted(results, key=lambda f: (-max(f.cost_usd or 0, f.saving_usd), -f.calls, f.id))


def _earliest(ledger: Ledger, own: list[Share], time: float | None) -> tuple[Fault, int]:
    """The first claim that missed: its fault words the finding."""
    return next(
        (share.fault, at)
        for share in own
        for at in share.missed
        if ledger.calls[share.fault.claims.calls[at]].time == time
    )


def _example(ledger: Ledger, fault: Fault, at: int, catalog: Catalog) -> tuple[str, Example]:
    """A title and excerpts for this claim. The fault's own are those of its very first call."""
    calls, order, index = ledger.calls, ledger.order, fault.claims.calls[at]
    call = calls[index]
    if not (fault.was or fault.now):
        return fault.title, Example(call.source)
    missed = set(compress(fault.claims.calls, fault.claims.missed))
    if index == next(filter(missed.__contains__, order)):
        return fault.title, Example(call.source, fault.was, fault.now)
    position, previous = order.index(index), ledger.previous[index]
    earlier = order[max(0, position - SIBLINGS) : position] if previous == NONE else [previous]
    for found in prefix_breaks([*map(calls.__getitem__, earlier), call], catalog).found:
        if found.call is call and (found.cause, found.path) == (
            fault.cause,
            fault.claims.paths.get(at),
        ):
            return found.title, Example(call.source, found.was or None, found.now or None)
    return fault.title, Example(call.source)


def _working(own: list[Share], priced: bool) -> dict[str, float | int | str]:
    terms: dict[str, list[float]] = defaultdict(list)
    for share in own:
        for name, column in share.fault.working.items():
            flags = share.priced if name.endswith("_usd") else share.chosen
            terms[name].append(fsum(compress(column, flags)))
    return {
        name: fsum(values) if name.endswith("_usd") else round(fsum(values))
        for name, values in terms.items()
        if priced or not name.endswith("_usd")
    }
