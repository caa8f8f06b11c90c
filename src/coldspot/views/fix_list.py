"""What `fix` offers for a whole log. The report names the findings, and each batch makes them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from math import fsum

from msgspec.structs import replace

from coldspot.engine.agreement import agree, follows
from coldspot.fixes.file import Entry
from coldspot.link.heads import common_edges
from coldspot.model.calls import InputError
from coldspot.model.report import (
    RISKS,
    Finding,
    FixList,
    LeftOut,
    OfferedFix,
    Risk,
    RiskierFix,
    exceeds,
)
from coldspot.scale.spool import Spool
from coldspot.views.fixes import BatchFixes, FixOrder, MadeFix, RepairedCall, make_fixes
from coldspot.views.tables import Tables
from coldspot.views.totals import report
from coldspot.views.waits import seconds_spared


def list_fixes(
    tables: Tables, risk: Risk, only: Sequence[str], repaired: Spool[RepairedCall] | None
) -> tuple[FixList, list[Entry]]:
    """The list, and an entry of the fixes file for each fix that it offers.

    The tables must have been loaded to repair. Each chosen call is added to `repaired`.
    """
    whole = report(tables)
    named = _with_their_needs(only, whole.findings)
    order = FixOrder(tables.view, "review" if named else risk, named, repaired is not None)
    made: dict[str, list[MadeFix]] = defaultdict(list)
    reasons: dict[str, str] = {}
    refused, bare = Counter[str](), 0
    for batch in _make_everywhere(tables, whole.findings, order):
        for each in batch.made:
            made[each.offered.id].append(each)
        reasons = batch.reasons | reasons
        refused += batch.refused
        bare += batch.bare
        if repaired is not None:
            repaired.add(((call.number,), call) for call in batch.repaired)

    seconds = seconds_spared(tables, {id: [m.spared for m in own] for id, own in made.items()})
    offers = [
        _as_one(each, made[each.id], order.limit, seconds.get(each.id))
        for each in whole.findings
        if each.id in made
    ]
    result = FixList(
        apps=whole.apps,
        cost_usd=whole.totals.cost_usd,
        saving_usd=fsum(offered.saving_usd for offered, _ in offers),
        fixes=[offered for offered, _ in offers],
        left_out=[_left_out(f, reasons[f.id]) for f in whole.findings if f.id not in made],
        warnings=[*whole.warnings, *_warnings(refused, bare)],
        unpriced_calls=whole.totals.unpriced_calls,
        calls_with_fees=whole.totals.calls_with_fees,
        computed_tokens=whole.totals.computed,
        saving_tokens=sum(offered.saving_tokens for offered, _ in offers),
        saving_seconds=fsum(seconds.values()) if seconds else None,
    )
    return result, [entry for _, entry in offers]


def _make_everywhere(
    tables: Tables, findings: Sequence[Finding], order: FixOrder
) -> Iterator[BatchFixes]:
    """Each batch's fixes. All the batches of an app make the same rules: those of the file."""

    def make(stage: str, orders: Sequence[FixOrder | None]) -> Iterator[BatchFixes]:
        takes = [each and partial(make_fixes, each) for each in orders]
        return tables.batches.judge_again(stage, takes)

    orders = list(_orders(tables, findings, order))
    batches_of = Counter(app for apps in tables.apps_of_batches for app in apps)
    faults = {id: tables.faults[number] for number, id in tables.finding_ids.items()}
    in_cut_apps: dict[int, list[Finding]] = defaultdict(list)
    for finding in findings:
        [app] = tables.apps.numbers([faults[finding.id].app])
        if batches_of[app] > 1:
            in_cut_apps[app].append(finding)
    if not in_cut_apps:
        yield from make("Making the fixes", orders)
        return

    trials = [each._replace(wants_requests=False) for each in orders]
    results = list(make("Learning the fixes", trials))
    reasons = {id: why for each in reversed(results) for id, why in each.reasons.items()}
    while True:  # A round after the first can only drop a fix that loses on all the calls.
        trials = _with_agreement(tables, trials, results, in_cut_apps)
        again = list(map(_unless_followed, trials, results))
        if not any(again):
            break
        fresh = make("Pricing the fixes", again)
        results = [next(fresh) if each else old for each, old in zip(again, results, strict=True)]
    final: Iterable[BatchFixes] = results
    if order.wants_requests:
        final = make("Making the fixes", [each._replace(wants_requests=True) for each in trials])
    yield from (each._replace(reasons=each.reasons | reasons) for each in final)


def _with_agreement(
    tables: Tables,
    orders: Sequence[FixOrder],
    results: Sequence[BatchFixes],
    findings: Mapping[int, Sequence[Finding]],
) -> list[FixOrder]:
    """The orders, with one set of fixes for each of the apps whose `findings` are given."""
    made = defaultdict(list)
    for apps, result in zip(tables.apps_of_batches, results, strict=True):
        for at, slots in result.slots.items():
            made[apps[at]].append(slots)
    agreed = {app: agree(made[app]) for app in findings}

    told = []
    for apps, order, result in zip(tables.apps_of_batches, orders, results, strict=True):
        own = {at: apps[at] for at in result.slots if apps[at] in agreed}
        present = {each.id for each in order.findings.values()}
        absent = [(at, f) for at, app in own.items() for f in findings[app] if f.id not in present]
        told.append(
            order._replace(agreed={at: agreed[app] for at, app in own.items()}, absent=absent)
        )
    return told


def _unless_followed(order: FixOrder, result: BatchFixes) -> FixOrder | None:
    is_followed = all(follows(result.slots[at], agreed) for at, agreed in order.agreed.items())
    return None if is_followed else order


def _orders(tables: Tables, findings: Sequence[Finding], order: FixOrder) -> Iterator[FixOrder]:
    """The order for each batch, with the findings that it has a part in, and its chosen calls."""
    faults = {id: fault for fault, id in tables.finding_ids.items()}
    for batch, own in enumerate(tables.faults_of_batches):
        positions = {fault: at for at, fault in enumerate(own)}
        present = {positions[faults[f.id]]: f for f in findings if faults[f.id] in positions}
        yield order._replace(findings=present, left_out=tables.left_out_of(batch))


def _as_one(
    finding: Finding, made: Sequence[MadeFix], limit: Risk, seconds: float | None
) -> tuple[OfferedFix, Entry]:
    """A fix that several batches made, worded by the first that has its highest risk and a miss."""
    shown = max(made, key=lambda each: (RISKS.index(each.entry.risk), each.has_missed))
    saving = fsum(each.offered.saving_usd for each in made)
    tokens = sum(each.offered.saving_tokens for each in made)
    riskier = None
    if exceeds(finding.quality_risk, limit):
        more, more_tokens = max(0.0, finding.saving_usd - saving), finding.saving_tokens - tokens
        riskier = RiskierFix(finding.quality_risk, more, finding.fix, max(0, more_tokens))
    by_recipe = None
    if shown.offered.recipe_saving_usd is not None:
        by_recipe = fsum(_saving_by_recipe(each.offered) for each in made)
    opens, closes = common_edges([(each.entry.opens, each.entry.closes) for each in made])
    return (
        replace(
            shown.offered,
            saving_usd=saving,
            saving_tokens=tokens,
            saving_seconds=seconds,
            riskier=riskier,
            recipe_saving_usd=by_recipe,
        ),
        replace(shown.entry, opens=opens, closes=closes),
    )


def _saving_by_recipe(offered: OfferedFix) -> float:
    return offered.saving_usd if offered.recipe_saving_usd is None else offered.recipe_saving_usd


def _left_out(finding: Finding, reason: str) -> LeftOut:
    named = finding.id, finding.cause, finding.title, finding.app
    return LeftOut(*named, finding.saving_usd, reason, finding.saving_tokens)


def _warnings(refused: Counter[str], bare: int) -> Iterator[str]:
    for why, count in refused.items():
        yield (
            f"{count:,} request(s) stay as they were sent, with the rest of their conversations, "
            f"and are priced so: {why}."
        )
    if bare:
        yield f"The report's saving also covers {bare:,} call(s) with no body. This one does not."


def _with_their_needs(ids: Sequence[str], findings: Sequence[Finding]) -> set[str]:
    by_id = {finding.id: finding for finding in findings}
    named, waiting = set(), list(ids)
    while waiting:
        id = waiting.pop()
        if id not in by_id:
            raise InputError(f"No finding has the id {id!r}. Run `coldspot fix` to see the ids.")
        if id not in named:
            named.add(id)
            waiting += by_id[id].fix_with
    return named
