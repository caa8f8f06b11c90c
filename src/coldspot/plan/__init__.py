"""What each marker and lifetime policy would have cost, and the floor under them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import fsum

from coldspot.apis.spelling import sentence, spelling
from coldspot.cache.families import families
from coldspot.cache.traffic import Traffic
from coldspot.diagnose.causes import RISKS
from coldspot.diagnose.counts import lifetime_costs
from coldspot.diagnose.ledger import Ledger
from coldspot.diagnose.partition import has_body, partition
from coldspot.model.calls import Route, Usage
from coldspot.model.report import PlacedMarker, Plan, PlannedCall, PolicyCost
from coldspot.plan.floor import floor
from coldspot.plan.keep_alive import KeepAlive
from coldspot.plan.policies import BEST, NO_CACHING, POLICIES, Options, Policy
from coldspot.plan.steps import instructions
from coldspot.providers import Catalog, Rules

_MOST_STEPS = 6


def compare_policies(
    ledger: Ledger, chosen: Sequence[int], catalog: Catalog, current: float | None
) -> Plan:
    """`current` is what the chosen calls cost. Each policy is priced by what it changes."""
    calls, wanted = ledger.calls, set(chosen)
    priced = {index for index in chosen if ledger.rates[index]}
    bodies = [index for index in ledger.order if has_body(calls[index])]
    rules = {catalog.rules(calls[i].model, calls[i].route): calls[i].route for i in chosen}
    extra = _without_bodies(ledger, priced, catalog)
    above_floor, keep_alive = 0.0, KeepAlive()

    judged: list[tuple[Options, Sequence[int]]] = []
    for indices in partition(calls, bodies, catalog):
        traffic = Traffic([calls[index] for index in indices], catalog)
        for numbers in families(traffic):
            own = [indices[number] for number in numbers]
            if wanted.isdisjoint(own) or not any(
                traffic.requests[n].rules.max_markers for n in numbers
            ):
                continue
            options, counted = Options(traffic, numbers), [index in priced for index in own]
            for policy in POLICIES[2:]:
                extra[policy] += options.extra(policy, counted)
            judged.append((options, own))
            above_floor += max(floor(traffic, numbers, counted), -options.extra(BEST, counted))
            keep_alive.add(options, counted)

    lengthens = any(each.long for each in rules)
    offered = [policy for policy in POLICIES if policy.applies(bool(judged), lengthens)]
    extra = {policy: round(extra[policy], 10) for policy in offered}
    offered.sort(key=extra.__getitem__)
    best = offered[0]
    costs = [] if current is None else [(p, current + extra[p]) for p in offered]
    whole = bool(judged) and len(chosen) == len(bodies) == len(calls)
    return Plan(
        current_usd=current,
        floor_usd=min(current - above_floor, costs[0][1]) if whole and current else None,
        best=best.name(rules),
        policies=[PolicyCost(p.name(rules), p.description, cost) for p, cost in costs],
        calls=_markers(ledger, chosen, judged, best),
        steps=_steps(ledger, judged, best, rules),
        notes=[
            *_limits(ledger, chosen, rules),
            *keep_alive.advice(current, extra[best]),
        ],
        warnings=[],
    )


def _without_bodies(ledger: Ledger, priced: set[int], catalog: Catalog) -> dict[Policy, float]:
    """What each policy adds to the bill where only counts are needed, or known."""
    extra: dict[Policy, float] = defaultdict(float)
    spent = {}
    for index in priced:
        if (usage := ledger.usage(index)) and (rates := ledger.rates[index]):
            spent[index] = rates.input_cost(usage)
            extra[NO_CACHING] += rates.input_cost(Usage(usage.input)) - spent[index]
    calls = ledger.calls
    timed = [
        index
        for index in ledger.order
        if not (has_body(call := calls[index]) or call.clues.bucket or call.time is None)
        and catalog.rules(call.model, call.route).long
    ]
    for long, costs in lifetime_costs(ledger, timed, catalog).items():
        change = fsum(cost - spent[i] for i, cost in zip(timed, costs, strict=True) if i in spent)
        for policy in POLICIES:
            extra[policy] += change * (policy.lifetime == ("long" if long else "short"))
    extra[BEST] = min(extra[policy] for policy in POLICIES if policy != NO_CACHING)
    return extra


def _markers(
    ledger: Ledger,
    chosen: Sequence[int],
    judged: Sequence[tuple[Options, Sequence[int]]],
    best: Policy,
) -> list[PlannedCall]:
    placed = {}
    for options, indices in judged:
        for request, index in zip(options.requests(best), indices, strict=True):
            prompt, rules = options.traffic.prompts[request.number], request.rules
            placed[index] = [
                PlacedMarker(prompt.path(end - 1), rules.lifetime(long).name)
                for end, long, _ in request.marks
            ]
    return [PlannedCall(ledger.name(index), placed[index]) for index in chosen if index in placed]


def _steps(
    ledger: Ledger,
    judged: Sequence[tuple[Options, Sequence[int]]],
    best: Policy,
    rules: dict[Rules, Route],
) -> list[str]:
    if not judged:
        spellings = [spelling(route, each) for each, route in rules.items() if each.max_markers]
        field = "off" if best == NO_CACHING else best.lifetime
        return list(dict.fromkeys(sentence(getattr(say, field)) for say in spellings if field))
    counts: Counter[str] = Counter()
    examples: dict[str, int] = {}
    for options, indices in judged:
        for step, index in zip(instructions(options, best), indices, strict=True):
            if step:
                counts[step] += 1
                examples.setdefault(step, index)
    if len(counts) == 1 and counts.total() == sum(len(indices) for _, indices in judged):
        return list(counts)
    steps = [
        f"For the {count:,} calls like {ledger.calls[examples[step]].source}: {step}"
        for step, count in counts.most_common(_MOST_STEPS)
    ]
    return steps + ["--format json has the markers of every call."] * (len(counts) > _MOST_STEPS)


def _limits(ledger: Ledger, chosen: Sequence[int], rules: dict[Rules, Route]) -> Iterator[str]:
    wanted = set(chosen)
    causes = {
        fault.cause
        for fault in ledger.faults
        if RISKS[fault.cause] != "none" or fault.cause == "parallel_race"
        if any(claim.missed and claim.call in wanted for claim in fault.claims)
    }
    if causes:
        yield (
            f"No marker mends {' or '.join(sorted(causes))}, which caps what any policy can save. "
            "`coldspot report` gives the fix."
        )
    if bare := sum(not has_body(ledger.calls[index]) for index in chosen):
        yield (
            f"{bare:,} of the calls have no request body, so only their lifetime can be varied. "
            "`coldspot.record` and `coldspot proxy` log the bodies."
        )
    if unmarked := sorted({each.model for each in rules if not each.max_markers}):
        yield f"There are no markers to place on {', '.join(unmarked)}."
