"""The long lifetime is paid for, and few pauses need it."""

from collections.abc import Iterator

from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import LIFETIME, AtPath, Fault, Option, counted_place
from coldspot.causes.shared import lifetimes
from coldspot.causes.shared.clues import Kind
from coldspot.causes.shared.contrast import intact_patterns
from coldspot.causes.shared.marked import writers_last_marker
from coldspot.fixes.markers import ForwardMarkers, SetLifetime
from coldspot.fixes.placement import Placement
from coldspot.providers import Rules
from coldspot.remedies.lifetime import ChangeLifetime
from coldspot.remedies.remedy import Remedy, Rewrites


def _in_markers(case: Case, placement: Placement) -> Iterator[Fault]:
    rows = [
        request.step.row
        for request in placement.requests
        if request.step.time is not None and any(marker.long for marker in request.markers)
    ]
    payers = case.app.steps.at(rows)
    if not lifetimes.are_many(payers) or _is_lost_on_the_way(case):
        return
    rules = payers[0].rules
    advice = _why(rules)
    remedies: list[Remedy] = [ChangeLifetime(long=False)]
    if lifetimes.is_changed_on_the_way(case.requests, to_long=True):
        remedies = [Rewrites((ForwardMarkers(),))]
        advice += " The requests do not ask for the long one: stop the gateway from adding it."
    elif case.app.agent:
        return
    elif lifetimes.may_keep_only_the_start(placement.requests):
        remedies.append(Rewrites((SetLifetime("mixed"),)))
    yield Fault(
        "ttl_too_long",
        "markers",
        f"The lifetime of {rules.lifetime(long=True).span} costs more than it saves",
        advice,
        options=[Option(remedy, LIFETIME) for remedy in remedies],
        locate=AtPath("ttl_too_long", writers_last_marker),
    )


def _is_lost_on_the_way(case: Case) -> bool:
    patterns = case.once(intact_patterns)
    return any(each.is_proven and each.clue.kind is Kind.LIFETIME for each in patterns)


def _why(rules: Rules) -> str:
    return (
        f"Few pauses last between {rules.short.span} and {rules.lifetime(long=True).span}, and the "
        "short lifetime's writes are cheaper."
    )


def _in_misses(case: Case) -> Iterator[Fault]:
    """For calls without bodies, or a coding agent's, whose lifetime is a setting if anything."""
    app, calls, is_setting = case.app, case.traffic.calls, lifetimes.has_a_setting(case.app)
    pays = calls.is_timed & (case.traffic.billed.write_long > 0)
    payers = calls.steps_where(pays if app.agent else pays & calls.is_counted)
    if len(payers) < (1 if is_setting else 2):
        return
    first = payers[0]
    advice = _why(first.rules)
    if not app.agent:
        senders = dict.fromkeys(step.sender for step in payers)
        ways = (lifetimes.ask_for(sender, long=False) for sender in senders)
        advice = " ".join(dict.fromkeys([advice, *ways]))
    elif not is_setting:
        advice += f" No setting of {app.agent} is known to choose it."
    option = Option(
        ChangeLifetime(long=False),
        LIFETIME,
        "short",
        is_setting=is_setting,
        can_be_made=is_setting or not app.agent,
    )
    yield Fault(
        "ttl_too_long",
        "markers" if first.is_replayed else counted_place(first.sender),
        "The long cache lifetime costs more than it saves",
        advice,
        options=[option],
        evidence="content" if first.is_replayed else "counts",
        suits_agents=True,
    )


CAUSE = Cause(
    "ttl_too_long",
    "none",
    in_markers=_in_markers,
    in_misses=_in_misses,
    is_premium=True,
    needs_every_call=True,
    action="Use the cache's short lifetime",
)
