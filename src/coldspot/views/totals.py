"""Total the chosen calls into a Report, as a whole and by group."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from math import fsum

from coldspot.diagnose.ledger import Ledger
from coldspot.logs import Log
from coldspot.model.report import Finding, Group, Report, Totals, Window
from coldspot.providers import Catalog
from coldspot.views import caveats
from coldspot.views.bill import Bill
from coldspot.views.explain import conversations
from coldspot.views.findings import Key, Share, finding_id, findings, shares
from coldspot.views.view import DAY, View, choose, in_period, label, moment

MONTH = 30


def report(log: Log, ledger: Ledger, view: View, catalog: Catalog) -> Report:
    chosen, threads = choose(ledger, view), conversations(ledger)
    # Sums need no order, and calls lie in memory as they were read.
    chosen = range(len(chosen)) if len(chosen) == len(ledger.calls) else sorted(chosen)
    times = _times(ledger, chosen)
    # A team that was idle on some of the log's days saves nothing on those days.
    per_month = _per_month(_times(ledger, in_period(ledger, view)) if view.where else times)

    def totals(indices: Sequence[int], bill: Bill, saving: float, skipped: int = 0) -> Totals:
        cold = [index for index in indices if ledger.expected[index]]
        expected = fsum(ledger.expected[index] for index in cold if ledger.rates[index])
        started = len(set(map(threads.__getitem__, indices))) - bill.buckets
        return Totals(
            calls=bill.calls,
            conversations=started or None,
            uncached_input=bill.usage.uncached,
            cache_read=bill.usage.read,
            cache_write=bill.usage.write,
            output=bill.usage.output,
            hit_rate=bill.hit_rate,
            cost_usd=bill.cost,
            no_cache_usd=bill.no_cache,
            saving_usd=saving,
            monthly_usd=saving * per_month if per_month and bill.cost is not None else None,
            expected_usd=expected if started and bill.cost is not None else None,
            expected_calls=len(cold),
            estimated_calls=bill.estimated,
            unpriced_calls=bill.unpriced,
            skipped_records=skipped,
        )

    bill, found = Bill(ledger, chosen, catalog), shares(ledger, chosen)
    results = findings(ledger, found, bill.cost or 0.0, per_month, view.quote, catalog)

    groups = []
    if view.by:
        read, members = label(view.by, ledger.calls), defaultdict(list)
        keys = [read(call) for call in ledger.calls]
        for index in chosen:
            members[keys[index]].append(index)
        parts = _apportion(results, found, keys)
        for key, own in members.items():
            saving = fsum(saving for saving, _, _ in parts[key])
            top = max(parts[key], default=(0, 0, None))[2]
            groups.append(Group(key, totals(own, Bill(ledger, own, catalog), saving), top))
        groups.sort(key=lambda group: (group.key is None, group.key))
        if view.by.lower() != "day":
            groups.sort(key=lambda g: (-g.totals.saving_usd, -(g.totals.cost_usd or 0)))

    window = Window(moment(min(times, default=None)), moment(max(times, default=None)))
    return Report(
        window=window,
        models=bill.models,
        replay=caveats.replay(ledger, chosen),
        totals=totals(chosen, bill, fsum(f.saving_usd for f in results), log.skipped_records),
        findings=results,
        groups=groups,
        notes=caveats.onset(results, window) + caveats.notes(ledger, chosen, bill, bool(results)),
        warnings=caveats.warnings(log, ledger, chosen, catalog),
    )


def _times(ledger: Ledger, indices: Sequence[int]) -> Sequence[float]:
    calls = ledger.calls
    return array("d", [time for index in indices if (time := calls[index].time) is not None])


def _per_month(times: Sequence[float]) -> float | None:
    if not times or max(times) - min(times) < DAY:
        return None
    return MONTH / len({time // DAY for time in times})


def _apportion(
    results: list[Finding], found: dict[Key, list[Share]], keys: list[str | None]
) -> dict[str | None, list[tuple[float, float, str]]]:
    """Each group's saving and cost of each finding.

    Where a repair makes one group pay for what others gain, those that gain bear that cost, so
    that no saving is negative and the groups add up.
    """
    savings = {finding.id: finding.saving_usd for finding in results}
    parts = defaultdict(list)
    for key, own in found.items():
        name = finding_id(key)
        terms: dict[str | None, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
        for share in own:
            for index, cost, saving in share.dollars():
                gains, costs = terms[keys[index]]
                gains.append(saving)
                costs.append(cost)
        gained = {group: max(0.0, fsum(gains)) for group, (gains, _) in terms.items()}
        scale = savings[name] / (fsum(gained.values()) or 1.0)
        for group, (_, costs) in terms.items():
            if gained[group] or any(costs):
                parts[group].append((scale * gained[group], fsum(costs), name))
    return parts
