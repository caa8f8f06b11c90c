"""Link the calls. For each app: replay, try the fixes, share out the saving, explain the rest."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from msgspec import Struct

from coldspot.caches.replay import WholeReplay
from coldspot.causes import CAUSES
from coldspot.causes.agent_users import reword
from coldspot.causes.ballot import Ballot, Decisions
from coldspot.causes.case import Case, Cause, Edited, Fault, Sign
from coldspot.engine.advice import word_advice
from coldspot.engine.attribution import attribute
from coldspot.engine.choice import choose
from coldspot.engine.counted import find_counted_misses
from coldspot.engine.entries import follow_entries
from coldspot.engine.idle import offer_pings
from coldspot.engine.levers import Owner, Pulled, pull_levers
from coldspot.engine.replayed import find_replayed_misses, find_withheld
from coldspot.engine.settings import Settings
from coldspot.engine.trial import Trial, fixes_of
from coldspot.link import link
from coldspot.link.counts import make_steps
from coldspot.link.steps import App, Step, body_of
from coldspot.model.calls import Call
from coldspot.providers import Catalog


class Verdicts(Struct):
    """What the engine found."""

    steps: list[Step]
    """Earliest first."""
    cases: list[Case]
    replay: WholeReplay
    pulled: dict[Owner, Pulled]

    @property
    def faults(self) -> list[Fault]:
        return [fault for case in self.cases for fault in case.faults.values()]


class Surroundings(Struct):
    """What one shard knows of the others."""

    numbers: Sequence[int]
    """The position of each of its calls in the whole log."""
    neighbours: Container[int]
    """The numbers of the calls that are theirs."""
    decided: Mapping[int, Decisions]
    """By the position of an app, earliest first."""
    settings: Mapping[Owner, Settings]


def judge(
    calls: Iterable[Call],
    catalog: Catalog,
    is_excerpt: bool = False,
    around: Surroundings | None = None,
) -> Verdicts:
    """`is_excerpt`: calls were left out on purpose, so gaps do not show that the log is sampled."""
    steps = make_steps(calls, catalog)
    if around:
        for step, number in zip(steps, around.numbers, strict=True):
            step.number, step.is_neighbour = number, number in around.neighbours
    steps, apps = link(steps, is_excerpt)
    # Apps share a cache where they share a prefix, so the calls are first replayed together.
    whole = WholeReplay([step for step in steps if step.body])
    for step, usage in whole.usages.items():
        if step.call.usage is None:
            step.usage, step.rates = usage, catalog.rates(step.call, usage.input)
            step.prices = step.rates or step.sender.nominal
    cases = [
        _judge_app(app, whole, catalog, Ballot(around.decided.get(at, {}) if around else None))
        for at, app in enumerate(apps)
    ]
    pulled = pull_levers(cases, whole, around.settings if around else {})
    for case in cases:
        case.faults = {key: each for key, each in case.faults.items() if each.shares or each.breaks}
    return Verdicts(steps, cases, whole, pulled)


def _judge_app(app: App, whole: WholeReplay, catalog: Catalog, ballot: Ballot) -> Case:
    requests = [whole.requests[step] for step in app.steps if step.body]
    case = Case(app, catalog, requests, ballot)
    causes = [each for each in CAUSES.values() if not (each.needs_every_call and app.sampled)]
    if requests:
        _fix_by_replay(case, causes, whole)
    if case.counted:
        find_counted_misses(case)
        follow_entries(case)
    for cause in causes:
        cause.explain(case)
    _expect_cold_starts(case)
    case.misses.clear()
    case.hits.clear()
    if app.agent:
        reword(case)
    else:
        offer_pings(case)
    return case


def _fix_by_replay(case: Case, causes: Sequence[Cause], whole: WholeReplay) -> None:
    _gather_edits(case)
    trial = Trial(case, whole)
    withheld = find_withheld(case, trial, whole.usages)
    offered, taken = choose(case, causes, trial)
    case.taken = taken
    for remedy in taken:
        remedy.fault.fixes += remedy.fixes
    if taken:
        attribute(trial, taken)
        for request, usage in zip(case.requests, trial.bill(fixes_of(taken)).usages, strict=True):
            request.step.fixed = usage if request.step.is_replayed else None
    if any(remedy.is_instead for remedy in taken):
        # To stop caching is the last resort. The user should still see why the cache missed.
        find_replayed_misses(case, trial, (), withheld)
        case.misses[Sign.COLD].clear()
    else:
        find_replayed_misses(case, trial, fixes_of(taken), withheld)
    word_advice(trial, offered, taken)


def _gather_edits(case: Case) -> None:
    edited = [Edited(r.step, edit) for r in case.requests for edit in body_of(r.step).edits]
    # However much of a system prompt changes from one call to the next, it is one fault.
    places = Counter(e.place for _, e in edited if (e.cause, e.subject) == _CHANGING_SYSTEM)
    for each in edited:
        cause, place = each.edit.cause, each.edit.place
        if (cause, each.edit.subject) == _CHANGING_SYSTEM:
            place = places.most_common(1)[0][0]
        case.edits[cause, place].append(each)


_CHANGING_SYSTEM = "volatile_text", "system"


def _expect_cold_starts(case: Case) -> None:
    for miss in case.misses[Sign.COLD]:
        if miss.tokens > 0 and miss.step not in case.claimed:
            miss.step.expected = miss.cost
