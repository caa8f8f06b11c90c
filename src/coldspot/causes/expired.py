"""A pause outlasts the entry's lifetime."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from coldspot.caches import Caches
from coldspot.caches.misses import Miss, Sign
from coldspot.causes.case import Case, Cause, by_sender
from coldspot.causes.fault import IDLE_TIME, LIFETIME, AtPath, Fault, Option, counted_place
from coldspot.causes.shared import lifetimes
from coldspot.causes.shared.agents import tip
from coldspot.causes.shared.marked import writers_last_marker
from coldspot.causes.shared.patterns import BREAKS
from coldspot.causes.shared.pings import NET_OF_PINGS, WORTH_PINGING, idle_remedies, own_pings
from coldspot.causes.shared.servers import why_idle_entries_go
from coldspot.fixes.markers import ForwardMarkers, KeepLonger, SetLifetime
from coldspot.fixes.placement import Placement
from coldspot.link.steps import App, Sender, Step
from coldspot.providers import Rules
from coldspot.providers.agents import agents
from coldspot.remedies.lifetime import ChangeLifetime
from coldspot.remedies.remedy import Remedy, Rewrites
from coldspot.remedies.traffic import is_lapsed

_PLACES = {True: "long", False: "short"}
_IN_BODIES = "idle"
_CACHES = Caches()
"""They stay empty, and only say how long a request's entry lasts."""


def _in_content(case: Case) -> Iterator[Fault]:
    """A cache without markers may have a field for its lifetime."""
    if not any(request.layout.rules.long_setting for request in case.requests):
        return
    for step in lifetimes.paused(case.requests)[:1]:
        yield Fault(
            "expired",
            "short",
            _title(step.rules),
            f'Set "{{path}}": "{step.rules.lifetime(long=True).name}".',
            options=[Option(Rewrites((KeepLonger(),)))],
            locate=AtPath("expired", "prompt_cache_retention"),
        )


def _in_markers(case: Case, placement: Placement) -> Iterator[Fault]:
    paused = lifetimes.paused(placement.requests)
    is_long = {marker.long for request in placement.requests for marker in request.markers}
    if not paused or is_long == {True}:
        return
    rules = paused[0].rules
    title, advice, long = _title(rules), _it_pays(rules), rules.lifetime(long=True).span
    remedies: list[Remedy] = [ChangeLifetime(long=True)]
    if lifetimes.is_changed_on_the_way(case.requests, to_long=False):
        remedies = [Rewrites((ForwardMarkers(),))]
        title = f"The lifetime of {long} is lost on the way to the provider"
        advice = (
            f"The requests ask for {long}, yet the usage shows entries of {rules.short.span}. Find "
            'the gateway or proxy that drops the "ttl", and have it pass it on.'
        )
    elif case.app.agent:
        return
    elif lifetimes.may_keep_only_the_start(placement.requests):
        remedies.append(Rewrites((SetLifetime("mixed"),)))
    yield Fault(
        "expired",
        "short",
        title,
        advice,
        options=[Option(remedy, LIFETIME) for remedy in remedies],
        locate=AtPath("expired", writers_last_marker),
    )


def _in_misses(case: Case) -> Iterator[Fault]:
    # With no conversation, it is a cold start unless the long lifetime would have kept it.
    misses = [_as_sent(case, miss) for miss in case.misses[Sign.EXPIRED] if miss.step.previous]
    by_place = defaultdict(list)
    for miss in misses:
        # Any other comes about only once another fault's fix shortens the lifetime.
        if miss.long or not _followed_a_long_entry(case, miss.step):
            by_place[_place(miss.step, miss.long)].append(miss)
    for own in by_place.values():
        # Counts and bodies show one expiry. The bodies word it.
        shown = by_place.get(_IN_BODIES, own)[0]
        joins = _joins(own[0].step, own[0].long)
        yield replace(_unfixed(case, shown.step, shown.long), misses=own, joins=joins)
    yield from _with_the_long_lifetime(case)
    if case.traffic.calls.is_timed.all():
        main = by_place.get(_IN_BODIES) or max(by_place.values(), key=len, default=misses)
        step, long = (main[0].step, main[0].long) if main else (case.app.steps[0], False)
        options = _in_pauses(case.app, step, misses, _why_no_lifetime(case.app, step.sender, long))
        yield replace(_unfixed(case, step, long), options=list(options))


def _as_sent(case: Case, miss: Miss) -> Miss:
    """The miss, as one of a long entry where it was that before any fix."""
    is_past_both = miss.pause > miss.step.rules.lifetime(long=True).seconds
    was_long = is_past_both and _followed_a_long_entry(case, miss.step)
    return replace(miss, long=True) if was_long else miss


def _followed_a_long_entry(case: Case, step: Step) -> bool:
    """Whether the bodies, as they were sent, show that its entry had the long lifetime."""
    if not (step.is_replayed and step.previous):
        return False
    before = case.traffic.log.as_sent.requests[step.previous]
    return _CACHES.of(before).lifetime(before) is step.rules.long


def _place(step: Step, long: bool) -> str:
    return _IN_BODIES if step.is_replayed else counted_place(step.sender, _PLACES[long])


def _joins(step: Step, long: bool) -> Sequence[str]:
    return () if step.is_replayed or long else ["expired"]


def _unfixed(case: Case, step: Step, long: bool) -> Fault:
    """The fault of a call whose entry had expired, with no remedy yet."""
    sender, rules, span = step.sender, step.rules, step.rules.lifetime(long).span
    title = _title(rules, long)
    if rules.self_hosted:
        title = f"Calls miss after a pause of over {span}"
    elif step.is_replayed and long == _followed_a_long_entry(case, step):
        title = f"Pauses outlast the lifetime of {span}"
    elif step.is_replayed:
        title = f"Some pauses would outlast {'even ' if long else ''}a lifetime of {span}"
    elif sender.hides_writes or not rules.long:
        title = "The cache expires during pauses"
    return Fault(
        "expired",
        _place(step, long),
        title,
        unfixed=f"{_why_no_lifetime(case.app, sender, long)} {BREAKS}{tip(case.app, 'break')}",
        joins=_joins(step, long),
        evidence="content" if step.is_replayed else "counts",
        suits_agents=True,
    )


def _with_the_long_lifetime(case: Case) -> Iterator[Fault]:
    """An agent's setting also reaches those of its apps that have no such miss."""
    app, is_setting = case.app, lifetimes.has_a_setting(case.app)
    lapsed = list(filter(is_lapsed, case.misses[Sign.EXPIRED]))
    if not (is_setting or (lapsed and not app.agent)):
        return
    step = lapsed[0].step if lapsed else app.steps[0]
    fault, advice = _unfixed(case, step, long=False), _it_pays(step.rules)
    if step.is_replayed:
        fault = replace(fault, place="short", title=_title(step.rules))
    elif not is_setting:
        ways = (lifetimes.ask_for(sender, long=True) for sender in by_sender(lapsed))
        advice = " ".join(dict.fromkeys([advice, *ways]))
    remedy = ChangeLifetime(long=True)
    option = Option(remedy, LIFETIME, "long", advice, misses=lapsed, is_setting=is_setting)
    yield replace(fault, options=[option])


def _in_pauses(app: App, step: Step, misses: Sequence[Miss], lead: str) -> Iterator[Option]:
    """Pings, or what a coding agent can be set to do while it is idle."""
    offer = partial(Option, slot=IDLE_TIME, lead=lead, misses=misses, least_share=WORTH_PINGING)
    if app.agent:
        agent = agents().get(app.agent)
        for at, lever in enumerate(agent.levers if agent else ()):
            for remedy, count in idle_remedies(lever):
                yield offer(remedy, name=f"{at} {count}", is_setting=True)
    elif misses:
        for remedy, words in own_pings(step.rules):
            yield offer(remedy, name=words, advice=f"Keep the entry alive: {words}. {NET_OF_PINGS}")


def _title(rules: Rules, long: bool = False) -> str:
    return f"Pauses outlast the cache's lifetime of {rules.lifetime(long).span}"


def _it_pays(rules: Rules) -> str:
    return f"A lifetime of {rules.lifetime(long=True).span} pays for its dearer writes."


def _why_no_lifetime(app: App, sender: Sender, long: bool) -> str:
    if sender.rules.self_hosted:
        return why_idle_entries_go(sender)
    if sender.hides_writes or not sender.rules.long:
        return "The provider drops an idle entry."
    if long:
        return "No lifetime is longer."
    if app.agent and not lifetimes.has_a_setting(app):
        return f"No setting of {app.agent} is known to choose a longer lifetime."
    return f"For these calls, a lifetime of {sender.rules.long.span} would cost more than it saves."


CAUSE = Cause(
    "expired",
    "none",
    _in_content,
    _in_markers,
    _in_misses,
    needs_every_call=True,
    action="Get the cache's long lifetime",
    action_with={
        "pings": "Keep the cache alive with pings",
        "compactions": "Have the agent compact when idle",
    },
)
