"""What each marker and lifetime policy would have cost, and the floor under them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from math import fsum

from coldspot.link.steps import App
from coldspot.model.calls import HashedPrompt
from coldspot.model.report import Plan, PlannedCall, PolicyCost
from coldspot.providers import Rules
from coldspot.scale.spool import Spool
from coldspot.views import caveats
from coldspot.views.bill import whole_bill
from coldspot.views.plan import capacity, keep_alive
from coldspot.views.plan.batch import (
    AppCosts,
    Limits,
    PlanOrder,
    learn,
    place_markers,
    price_policies,
)
from coldspot.views.plan.floor import PrefixUse, floor
from coldspot.views.plan.policies import AS_SENT, BEST, NO_CACHING, POLICIES, SETTINGS, Policy
from coldspot.views.tables import Tables
from coldspot.views.view import app_name

MOST_STEPS = 6
_KEEP_CACHING = (
    "Keep caching on for now, and see `coldspot report`. It does not advise to stop: too few calls "
    "show that loss, or their misses have a cause to mend first."
)


class AppPlan:
    """One app under each policy, in the whole log."""

    def __init__(self, app: App, parts: Sequence[AppCosts], only_agents: bool) -> None:
        self.app, self._parts = app, parts
        self.has_markers_to_place = any(part.has_markers_to_place for part in parts)
        self.has_bodies = any(part.has_bodies for part in parts)
        overall = {p: round(fsum(part.overall[p] for part in parts), 10) for p in POLICIES}
        self._best = BEST if app.agent else min(POLICIES, key=overall.__getitem__)
        if app.sampled:  # The calls that the log lacks would pay for any change.
            self._best = AS_SENT

        self.extras = {p: fsum(part.extras[self.own(p)] for part in parts) for p in POLICIES}
        """What each policy adds to the bill."""
        if app.sampled:
            self.extras = {policy: max(0.0, extra) for policy, extra in self.extras.items()}
        if app.agent and not only_agents:  # Beside other apps, it has its own settings under all.
            self.extras |= dict.fromkeys(POLICIES[1:], self.extras[BEST])
        self.extras[SETTINGS] = self.extras[BEST]

    def own(self, policy: Policy) -> Policy:
        """The policy that it follows under this one."""
        return self._best if policy in (BEST, SETTINGS) else policy

    def steps(self, policy: Policy) -> str:
        if not self.app.agent:
            shown = max(self._parts, key=lambda part: (part.has_markers_to_place, part.calls))
            return shown.steps[self.own(policy)]
        savings = Counter[str]()
        for part in self._parts:
            savings.update(part.settings)
        return " ".join(words for words, saving in savings.items() if saving > 0)

    @property
    def pings(self) -> tuple[float, str] | None:
        """What they add to the bill, and how to send them. None where none pay."""
        found = [part.pings for part in self._parts if part.pings]
        if self.app.sampled or not found:
            return None
        extras = (part.pings[0] if part.pings else part.extras[self._best] for part in self._parts)
        return fsum(extras), found[0][1]


def compare_policies(
    tables: Tables, replicas: int | None = None, calls: Spool[PlannedCall] | None = None
) -> Plan:
    """The plan without its `calls`: those go to the spool. The tables must be loaded to plan."""
    bill, view = whole_bill(tables), tables.view
    with ExitStack() as stack:
        sums = _Sums(tables, stack)
        gains = floor(sums.uses) if sums.has_floor else {}
        sizes = capacity.hit_rates(chain(sums.traced, sums.hashed), replicas)
    only_agents = all(tables.apps[number].agent for number in sums.apps)
    apps = {n: AppPlan(tables.apps[n], parts, only_agents) for n, parts in sums.apps.items()}
    plans, current = list(apps.values()), bill.cost

    offered = _ranked(plans, sums.rules)
    best = next(iter(offered))
    costs = {} if current is None else {p: current + extra for p, extra in offered.items()}
    placing = {number: app for number, app in apps.items() if app.has_markers_to_place}
    lowest = None
    if sums.has_floor and placing and current:
        gain = fsum(max(gains[number], -app.extras[BEST]) for number, app in placing.items())
        lowest = min(current - gain, costs[best])
    if calls is not None and placing:
        _place(tables, sums, {number: app.own(best) for number, app in placing.items()}, calls)

    pings = {each.app: each.pings for each in plans if each.pings}
    under_best = {each.app: each.extras[best] for each in plans}
    on_pings = keep_alive.advice(pings, under_best, current, view) if current else ()
    return Plan(
        current_usd=current,
        floor_usd=lowest,
        best=best.name(sums.rules),
        policies=[PolicyCost(p.name(sums.rules), p.description, usd) for p, usd in costs.items()],
        calls=[],
        steps=_steps(plans, best, tables),
        notes=[
            *_limits(sums.limits),
            *on_pings,
            *capacity.notes(
                sum(each.bare_on_own_server for each in sums.limits),
                {cause for each in sums.limits for cause in each.unmended_on_own_server},
            ),
            *caveats.estimates(bill),
        ],
        warnings=[
            *caveats.warnings(tables),
            *[capacity.NO_REPLICAS] * bool(replicas and not sizes),
        ],
        unpriced_calls=bill.unpriced,
        calls_with_fees=bill.with_fees,
        capacity=sizes,
        replicas=replicas if sizes else None,
    )


class _Sums:
    """What all the batches give, once each has priced the policies that its sample learnt."""

    def __init__(self, tables: Tables, stack: ExitStack) -> None:
        self.apps: dict[int, list[AppCosts]] = defaultdict(list)
        self.of_batches: list[dict[int, AppCosts]] = []
        self.rules: list[Rules] = []
        self.limits: list[Limits] = []
        self.has_floor = True
        self.uses = stack.enter_context(Spool[tuple[int, PrefixUse]]())
        self.traced = stack.enter_context(Spool[HashedPrompt]())
        self.hashed = stack.enter_context(Spool[HashedPrompt]())

        for batch in tables.batches.judge_again(
            "Pricing policies", [partial(price_policies, order) for order in _orders(tables)]
        ):
            for number, costs in batch.apps.items():
                self.apps[number].append(costs)
            self.of_batches.append(batch.apps)
            self.rules += batch.rules
            self.limits.append(batch.limits)
            self.has_floor &= batch.uses is not None
            if self.has_floor:
                self.uses.add(batch.uses or ())
            self.traced.add(batch.traced)
            self.hashed.add(batch.hashed)


def _orders(tables: Tables) -> Iterator[PlanOrder]:
    samples = tables.batches.judge_samples("Placing markers", learn)
    lessons = {key: lesson for own in samples for key, lesson in own.items()}
    wanted = {app for [app] in tables.db.rows("select distinct app from chosen")}
    for batch, numbers in enumerate(tables.apps_of_batches):
        apps = {position: app for position, app in enumerate(numbers) if app in wanted}
        yield PlanOrder(tables.left_out_of(batch), apps, lessons)


def _place(
    tables: Tables, sums: _Sums, policies: Mapping[int, Policy], calls: Spool[PlannedCall]
) -> None:
    """Add each chosen call of these apps, with the markers of its app's policy."""
    takes = []
    for batch, costs in enumerate(sums.of_batches):
        apps = enumerate(tables.apps_of_batches[batch])
        fixes = {at: costs[app].fixes[policies[app]] for at, app in apps if app in policies}
        takes.append(partial(place_markers, tables.left_out_of(batch), fixes))
    for placed in tables.batches.judge_again("Listing the markers", takes):
        calls.add(placed)


def _ranked(apps: Sequence[AppPlan], rules: Sequence[Rules]) -> dict[Policy, float]:
    """What each policy on offer adds to the bill, cheapest first."""
    total = {p: round(fsum(app.extras[p] for app in apps), 10) for p in (*POLICIES, SETTINGS)}
    can_place = any(app.has_markers_to_place for app in apps)
    offered = [p for p in POLICIES if p.applies(can_place, any(each.long for each in rules))]
    if BEST not in offered and total[BEST] < min(map(total.__getitem__, offered)):
        offered.append(BEST)
    if all(each.app.agent for each in apps):
        # What would cost less than its own settings is beyond its user's reach.
        is_counted = not any(app.has_bodies for app in apps)
        offered = [p for p in offered if p != BEST and (is_counted or not p.lifetime)]
        offered = [p for p in offered if total[p] >= total[BEST]]
        offered[:0] = [SETTINGS] * (total[BEST] < 0)
    return {policy: total[policy] for policy in sorted(offered, key=total.__getitem__)}


def _steps(apps: Sequence[AppPlan], best: Policy, tables: Tables) -> list[str]:
    """What each app must change, the one that gains most first."""
    words = {each.app: each.steps(best) for each in sorted(apps, key=lambda a: a.extras[best])}
    overpaying = {fault.app for fault in tables.faults if fault.cause == "unread_write"}
    for each in apps:
        if words[each.app] and each.own(best) is NO_CACHING and each.app not in overpaying:
            words[each.app] = _KEEP_CACHING
    if len(set(words.values())) == 1:
        return list(filter(None, set(words.values())))
    steps = [f"For {app_name(app, tables.view)}: {step}" for app, step in words.items() if step]
    if len(steps) > MOST_STEPS:
        return [*steps[:MOST_STEPS], "For the others, add `--where app=NAME`."]
    return steps


def _limits(batches: Sequence[Limits]) -> Iterator[str]:
    if causes := sorted({cause for each in batches for cause in each.unmended}):
        yield (
            f"No marker mends {' or '.join(causes)}, which caps what any policy can save. "
            "`coldspot report` gives the fix."
        )
    if names := sorted({name for each in batches for name in each.agents}):
        yield (
            f"The markers of {', '.join(names)} are not yours to place, so only its own settings "
            "are varied."
        )
    if bare := sum(each.bare for each in batches):
        yield (
            f"{bare:,} of the calls have no request body, so only their lifetime can be varied. "
            "`coldspot run` and `coldspot proxy` log the bodies."
        )
    if unmarked := sorted({model for each in batches for model in each.unmarked}):
        yield f"There are no markers to place on {', '.join(unmarked)}."
