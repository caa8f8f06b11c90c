"""What to say of a pattern in the misses: its evidence, and what to do about its clue."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from coldspot.caches.misses import Miss
from coldspot.causes.shared.clues import (
    MEDIA,
    SYSTEM_MESSAGE,
    USER_MESSAGE,
    Clue,
    Kind,
)
from coldspot.causes.shared.contrast import Pattern, Split
from coldspot.link.steps import Step
from coldspot.model.report import Risk
from coldspot.providers.rules import Lifetime

BREAKS = (
    "Before a long break, finish or compact the conversation; after one, start a new one unless "
    "you need the history."
)


class PatternWords(NamedTuple):
    title: str
    advice: str
    risk: Risk = "none"
    mends: bool = True
    """Whether to follow the advice should end the misses. If not, no saving is promised."""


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
        Kind.DIAGNOSIS: f"the provider reports {value}",
    }[clue.kind]


def _named(clue: Clue) -> str:
    """Such as "the x-app header"."""
    sort, _, name = clue.name.partition(" ")
    return f"the {name} {sort}" if sort in ("header", "field") else f"the {clue.name}"


def _span(clue: Clue) -> str:
    return Lifetime("", int(clue.value)).span if clue.kind is Kind.PAUSE else ""


def words_for(pattern: Pattern) -> PatternWords:
    clue, step = pattern.clue, pattern.misses[0].step
    title = f"Calls miss where {describe(clue, step)}"
    match clue.kind:
        case Kind.LIFETIME:
            long = step.rules.lifetime(long=True).span
            return PatternWords(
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
            return PatternWords(title, advice, mends=False)
        case Kind.OPENS:
            advice = (
                "The marker on the start that conversations share may be lost on the way: record "
                "the requests behind the gateway, with `coldspot proxy`. Or they go to different "
                "accounts, which share no cache."
            )
            return PatternWords(title, advice, mends=False)
        case Kind.PAUSE:
            advice = (
                "The cache seems to drop an idle entry sooner than its usual "
                f"{step.rules.short.span}. {BREAKS}"
            )
            return PatternWords(title, advice, mends=False)
    advice = (
        "The log shows no such change, so it is made after the request is logged. Record the "
        "requests behind the last gateway or adapter, with `coldspot proxy`, to see it."
    )
    return PatternWords("The request changes on its way to the provider", advice, mends=False)


def _about_a_fact(title: str, clue: Clue, split: Split) -> PatternWords:
    name = _named(clue)
    if clue.name == "upstream" and clue.kind is not Kind.CHANGED:
        advice = "That upstream seems not to cache. Have the router use one that does."
        return PatternWords(title, advice, mends=split.others > 0)
    if clue.name == "upstream":
        return PatternWords(title, "Make the router keep a conversation on one upstream.")
    if clue.kind is Kind.LACKS:
        return PatternWords(title, f"Send {name} on every call.", "review")
    if clue.kind is Kind.HAS:
        instead = "Send it as the calls that hit do" if split.others else "Leave it out"
        return PatternWords(title, f"{instead}, and compare the hit rate.", "review")
    held = "one set of betas" if "beta" in clue.name else f"{name} at one value"
    return PatternWords(title, f"Hold {held} on all calls that share a prefix.", "review")


def _about_a_message(title: str, clue: Clue, step: Step) -> PatternWords:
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
            return PatternWords(title, advice, "low")
        return PatternWords(title, advice)
    if clue.name == SYSTEM_MESSAGE:
        advice = (
            "A gateway or the chat template probably moves system messages to the top of the "
            f"prompt, before the history. Have it leave them in place, or {as_user_text}."
        )
        return PatternWords(title, advice, "low")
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
    return PatternWords(title, advice, "review", mends=False)


def flat_read(misses: Sequence[Miss]) -> int:
    """What most of them read, if that is one size. Otherwise 0."""
    read, count = Counter(miss.step.read for miss in misses).most_common(1)[0]
    return read if 2 * count > len(misses) else 0


def _about_markers(title: str, misses: Sequence[Miss]) -> PatternWords:
    read = flat_read(misses)
    if not read:
        advice = "This model caches without markers. Send none, and compare the hit rate."
        return PatternWords(title, advice, mends=False)
    advice = (
        f"Reads stay at {read:,} tokens as the prompt grows. A gateway probably makes an explicit "
        "cache of the marked start, which displaces the automatic one. Send this model no markers."
    )
    return PatternWords("Markers hold the cache at the start of the prompt", advice)
