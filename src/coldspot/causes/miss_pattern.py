"""The prefix was intact, and the calls that missed share a clue that those which hit lack."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from coldspot.causes.case import Case, Cause, Miss
from coldspot.causes.clues import (
    MEDIA,
    SYSTEM_MESSAGE,
    USER_MESSAGE,
    Clue,
    Kind,
    earlier,
    fact,
    message_at,
)
from coldspot.causes.contrast import Pattern, Split, find_patterns
from coldspot.causes.expired import BREAKS
from coldspot.causes.marked import last_marker
from coldspot.link.steps import Step
from coldspot.model.report import Break, Risk
from coldspot.providers.rules import Lifetime

_NOT_IN_THE_REQUEST = (
    Kind.LIFETIME,
    Kind.LABEL,
    Kind.OPENS,
    Kind.PAUSE,
    Kind.INTERRUPTED,
    Kind.DIAGNOSIS,
)
_MAY_BE_CHANCE = "That may be chance, which a longer log would tell."


class Words(NamedTuple):
    title: str
    advice: str
    risk: Risk = "none"
    mends: bool = True
    """Whether to follow the advice should end the misses. If not, no saving is promised."""


def _explain(case: Case) -> None:
    for pattern in find_patterns(case):
        words = _words(pattern)
        if not pattern.is_proven:
            case.hints.append(f"{evidence(pattern)} {_MAY_BE_CHANCE} {words.advice}")
            continue
        clue, split, first = pattern.clue, pattern.split, pattern.misses[0].step
        grounds = f"{evidence(pattern)} {diagnoses(pattern.misses)}".rstrip()
        place = " ".join(filter(None, [clue.kind.name.lower(), clue.name]))
        fault = case.fault("miss_pattern", place, words.title, f"{grounds} {words.advice}")
        fault.grounds = grounds
        fault.risk, fault.locate = words.risk, partial(_locate, clue)
        fault.evidence = "content" if first.body else "counts"
        fault.detail["clue"] = describe(clue, first)
        fault.suits_agents = clue.kind in _NOT_IN_THE_REQUEST or clue.name == "upstream"
        if words.mends:
            fault.detail["saving_is"] = "upper bound"
        for miss in sorted(pattern.misses, key=lambda miss: miss.step.number):
            case.claim(fault, miss, words.mends * _recovered(case, split, miss.step))


def _recovered(case: Case, split: Split, step: Step) -> float:
    """Without the clue, these calls would miss as often as the others do."""
    return 1 - split.others_rate / split.rate if split.others else case.hit_rate(step.sender)


def evidence(pattern: Pattern) -> str:
    split, clue = pattern.split, describe(pattern.clue, pattern.misses[0].step)
    if split.calls == 1:
        own = f"The one call where {clue} missed"
    else:
        own = f"{split.missed:,} of the {split.calls:,} calls where {clue} missed"
    if split.others:
        return (
            f"{own} an intact prefix, against {split.others_missed:,} of {split.others:,} others."
        )
    return f"{own} an intact prefix. The log has no other calls to compare them with."


def diagnoses(misses: Sequence[Miss]) -> str:
    reasons = Counter(filter(None, (miss.step.call.clues.miss_reason for miss in misses)))
    listed = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
    return f"The provider's own reasons: {listed}." if listed else ""


def describe(clue: Clue, step: Step) -> str:
    """As a clause that follows "where"."""
    name, value = _named(clue), clue.value
    return {
        Kind.LIFETIME: f"a pause outlasts {step.rules.short.span}",
        Kind.CHANGED: f"{name} changes",
        Kind.MARKED: f"the call before had its last marker on {clue.name}",
        Kind.ADDS: f"{clue.name} is added",
        Kind.MARKERS: "markers are sent",
        Kind.HAS: f"{name} has one certain value" if value[:1] == "#" else f"{name} is {value}",
        Kind.LACKS: f"{name} is absent",
        Kind.LABEL: f"the label {clue.name} changes",
        Kind.OPENS: "a conversation opens",
        Kind.PAUSE: f"a pause outlasts {_span(clue)}",
        Kind.INTERRUPTED: "another conversation's call came in between",
        Kind.DIAGNOSIS: f"the provider reports {value}",
    }[clue.kind]


def _named(clue: Clue) -> str:
    """Such as "the x-app header"."""
    sort, _, name = clue.name.partition(" ")
    return f"the {name} {sort}" if sort in ("header", "field") else f"the {clue.name}"


def _span(clue: Clue) -> str:
    return Lifetime("", int(clue.value)).span if clue.kind is Kind.PAUSE else ""


def _words(pattern: Pattern) -> Words:
    clue, step = pattern.clue, pattern.misses[0].step
    title = f"Calls miss where {describe(clue, step)}"
    match clue.kind:
        case Kind.LIFETIME:
            long = step.rules.lifetime(long=True).span
            return Words(
                f"The lifetime of {long} is lost on the way to the provider",
                f"The requests already ask for {long}. Find the gateway or proxy that drops that, "
                "and have it pass it on, or call the provider directly.",
            )
        case Kind.CHANGED | Kind.HAS | Kind.LACKS:
            return _about_a_fact(title, clue, pattern.split)
        case Kind.MARKED | Kind.ADDS:
            return _about_a_message(title, clue, step)
        case Kind.MARKERS:
            return _about_markers(title, pattern.misses)
        case Kind.LABEL:
            advice = "Look for what changes with it, such as the account, the region or a setting."
            return Words(title, advice, mends=False)
        case Kind.OPENS:
            advice = (
                "The marker on the start that conversations share may be lost on the way: record "
                "the requests behind the gateway, with `coldspot proxy`. Or they go to different "
                "accounts, which share no cache."
            )
            return Words(title, advice, mends=False)
        case Kind.PAUSE:
            advice = (
                "The cache seems to drop an idle entry sooner than its usual "
                f"{step.rules.short.span}. {BREAKS}"
            )
            return Words(title, advice, mends=False)
        case Kind.INTERRUPTED:
            advice = (
                "The server seems to keep too few prompts, so that one pushes out another. Give it "
                "more slots or cache memory, or send side requests, such as titles, elsewhere."
            )
            return Words(title, advice)
    advice = (
        "The log shows no such change, so it is made after the request is logged. Record the "
        "requests behind the last gateway or adapter, with `coldspot proxy`, to see it."
    )
    return Words("The request changes on its way to the provider", advice, mends=False)


def _about_a_fact(title: str, clue: Clue, split: Split) -> Words:
    name = _named(clue)
    if clue.name == "upstream" and clue.kind is not Kind.CHANGED:
        advice = "That upstream seems not to cache. Have the router use one that does."
        return Words(title, advice, mends=split.others > 0)
    if clue.name == "upstream":
        return Words(title, "Make the router keep a conversation on one upstream.")
    if clue.kind is Kind.LACKS:
        return Words(title, f"Send {name} on every call.", "review")
    if clue.kind is Kind.HAS:
        instead = "Send it as the calls that hit do" if split.others else "Leave it out"
        return Words(title, f"{instead}, and compare the hit rate.", "review")
    held = "one set of betas" if "beta" in clue.name else f"{name} at one value"
    return Words(title, f"Hold {held} on all calls that share a prefix.", "review")


def _about_a_message(title: str, clue: Clue, step: Step) -> Words:
    as_user_text = "send such notes as user text"
    if clue.kind is Kind.MARKED:
        advice = "The entry that ends there is not found again. Mark the message before it instead."
        # A translation into Anthropic's shape may have to put a system message elsewhere.
        is_translated = step.call.route.api != "messages" and not step.rules.implicit
        if clue.name == SYSTEM_MESSAGE and is_translated:
            advice = (
                "A gateway probably moves system messages to the top of the prompt, or the entry "
                f"that ends on one is not found again. To mend either, {as_user_text}."
            )
            return Words(title, advice, "low")
        return Words(title, advice)
    if clue.name == SYSTEM_MESSAGE:
        advice = (
            "A gateway or the chat template probably moves system messages to the top of the "
            f"prompt, before the history. Have it leave them in place, or {as_user_text}."
        )
        return Words(title, advice, "low")
    if clue.name == USER_MESSAGE:
        advice = (
            "The server probably renders earlier turns anew then, as a chat template does that "
            "drops their reasoning. Look for its setting that keeps them as they were."
        )
    elif clue.name == MEDIA and step.rules.uses_markers:
        advice = (
            "A provider may write the history again when images first appear, and a gateway may "
            "rebuild the prompt for them. Send them early, or record the requests behind the "
            "gateway, with `coldspot proxy`, to see what changes."
        )
    else:
        advice = (
            "A gateway or the server probably rebuilds the prompt then. Record the requests behind "
            "the gateway, with `coldspot proxy`, to see what changes."
        )
    return Words(title, advice, "review", mends=False)


def flat_read(misses: Sequence[Miss]) -> int:
    """What most of them read, if that is one size. Otherwise 0."""
    read, count = Counter(miss.step.read for miss in misses).most_common(1)[0]
    return read if 2 * count > len(misses) else 0


def _about_markers(title: str, misses: Sequence[Miss]) -> Words:
    read = flat_read(misses)
    if not read:
        advice = "This model caches without markers. Send none, and compare the hit rate."
        return Words(title, advice, mends=False)
    advice = (
        f"Reads stay at {read:,} tokens as the prompt grows. A gateway probably makes an explicit "
        "cache of the marked start, which displaces the automatic one. Send this model no markers."
    )
    return Words("Markers hold the cache at the start of the prompt", advice)


def _locate(clue: Clue, step: Step) -> Break:
    path, was, now, before = "", "", "", earlier(step)
    if clue.kind in (Kind.CHANGED, Kind.HAS, Kind.LACKS):
        path = clue.name.removeprefix("field ")
        if clue.kind is Kind.CHANGED:
            was, now = (fact(each, clue.name) or "(absent)" for each in (before, step))
    elif clue.kind in (Kind.MARKED, Kind.LIFETIME) and before:
        path = last_marker(before) or ""
    elif clue.kind is Kind.ADDS and step.body and before and before.body:
        added = range(len(before.body.layout.blocks), len(step.body.layout.blocks))
        places = [place for place in added if message_at(step, place) == clue.name]
        path = step.body.layout.path(places[0]) if places else ""
    return Break(path, "miss_pattern", was, now)


CAUSE = Cause("miss_pattern", "none", explain=_explain)
