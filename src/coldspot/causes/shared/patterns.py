"""What to say of a pattern in the misses: its evidence, and what to do about its clue."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from coldspot.caches.misses import Miss
from coldspot.causes.shared.clues import (
    MEDIA,
    PICKS_A_MACHINE,
    SYSTEM_MESSAGE,
    USER_MESSAGE,
    Clue,
    Kind,
)
from coldspot.causes.shared.contrast import Pattern
from coldspot.causes.shared.servers import why_idle_entries_go
from coldspot.link.steps import Step
from coldspot.model.report import Risk
from coldspot.providers.names import OLLAMA
from coldspot.providers.rules import Lifetime

BREAKS = (
    "Before a long break, finish or compact the conversation; after one, start a new one unless "
    "you need the history."
)
_RECORD = "Record the requests behind the gateway, with `coldspot proxy`, to see what changes."
_SPREAD = (
    "The prompt is not at fault: a busy cache key spills over to machines that lack the entry. "
    "Spread the calls over more keys, such as one for each conversation, or over more time."
)


class Advice(NamedTuple):
    words: str
    saves: bool = False
    """Whether to follow it should end the misses. If not, no saving is promised."""
    risk: Risk = "none"
    title: str = "Calls miss where {when}"
    only: Callable[[Pattern], object] = lambda _: True


def _about(name: str) -> Callable[[Pattern], bool]:
    return lambda pattern: pattern.clue.name == name


def _is_on_ollama(pattern: Pattern) -> bool:
    return pattern.misses[0].step.sender.route.server == OLLAMA


def _is_translated_system_message(pattern: Pattern) -> bool:
    """A translation into Anthropic's shape may have to put a system message elsewhere."""
    step = pattern.misses[0].step
    is_translated = step.call.route.api != "messages" and not step.rules.implicit
    return pattern.clue.name == SYSTEM_MESSAGE and is_translated


# For each kind of clue: a clause that follows "where", and advice, of which the first that fits.
_WORDS: dict[Kind, tuple[str, list[Advice]]] = {
    Kind.LIFETIME: ("a pause outlasts {short}", [
        Advice("The requests already ask for {long}. Find the gateway or proxy that drops that, "
               "and have it pass it on, or call the provider directly.", saves=True,
               title="The lifetime of {long} is lost on the way to the provider"),
    ]),
    Kind.CHANGED: ("{fact} changes", [
        Advice("Make the router keep a conversation on one upstream.", saves=True,
               only=_about("upstream")),
        Advice("Hold one set of betas on all calls that share a prefix.", saves=True,
               risk="review", only=lambda found: "beta" in found.clue.name),
        Advice("Hold {fact} at one value on all calls that share a prefix.", saves=True,
               risk="review"),
    ]),
    Kind.MARKED: ("the call before had its last marker on {name}", [
        Advice("A gateway probably moves system messages to the top of the prompt, or the entry "
               "that ends on one is not found again. To mend either, send such notes as user "
               "text.", saves=True, risk="low", only=_is_translated_system_message),
        Advice("The entry that ends there is not found again. Mark the message before it "
               "instead.", saves=True),
    ]),
    Kind.ADDS: ("{name} is added", [
        Advice("A gateway or the chat template probably moves system messages to the top of the "
               "prompt, before the history. Have it leave them in place, or send such notes as "
               "user text.", saves=True, risk="low", only=_about(SYSTEM_MESSAGE)),
        Advice("The server probably renders earlier turns anew then, as a chat template does that "
               "drops their reasoning. Look for its setting that keeps them as they were.",
               risk="review", only=_about(USER_MESSAGE)),
        Advice("A provider may write the history again when images first appear, and a gateway "
               f"may rebuild the prompt for them. Send them early. {_RECORD}", risk="review",
               only=lambda found: found.clue.name == MEDIA and found.rules.uses_markers),
        Advice(f"A gateway or the server probably rebuilds the prompt then. {_RECORD}",
               risk="review"),
    ]),
    Kind.MARKERS: ("markers are sent", [
        Advice("Reads stay at {read:,} tokens as the prompt grows. A gateway probably makes an "
               "explicit cache of the marked start, which displaces the automatic one. Send this "
               "model no markers.", saves=True, only=lambda found: flat_read(found.misses),
               title="Markers hold the cache at the start of the prompt"),
        Advice("This model caches without markers. Send none, and compare the hit rate."),
    ]),
    Kind.LOAD: ("over {value} calls {name} in a minute", [
        Advice(_SPREAD, only=lambda found: "cache_key" in found.rules.settings),
        Advice("The prompt is not at fault: under load, the provider drops entries or sends calls "
               "to machines that lack them. Spread the calls over more time."),
    ]),
    Kind.HAS: ("{fact} {has_value}", [
        Advice("That upstream seems not to cache. Have the router use one that does.", saves=True,
               only=lambda found: found.clue.name == "upstream" and found.split.others),
        Advice("That upstream seems not to cache. Try another.", only=_about("upstream")),
        Advice(_SPREAD, only=lambda found: PICKS_A_MACHINE.fullmatch(found.clue.name)),
        Advice("Send it as the calls that hit do, and compare the hit rate.", saves=True,
               risk="review", only=lambda found: found.split.others),
        Advice("Leave it out, and compare the hit rate.", saves=True, risk="review"),
    ]),
    Kind.LACKS: ("{fact} is absent", [
        Advice("That upstream seems not to cache. Have the router use one that does.", saves=True,
               only=_about("upstream")),
        Advice("Send {fact} on every call.", saves=True, risk="review"),
    ]),
    Kind.LABEL: ("the label {name} changes", [
        Advice("Look for what changes with it, such as the account, the region or a setting."),
    ]),
    Kind.OPENS: ("a conversation opens", [
        Advice("The marker on the start that conversations share may be lost on the way: record "
               "the requests behind the gateway, with `coldspot proxy`. Or they go to different "
               "accounts, which share no cache."),
    ]),
    Kind.PAUSE: ("a pause outlasts {pause}", [
        Advice("{idle}", saves=True, only=_is_on_ollama),
        Advice("{idle}", only=lambda pattern: pattern.rules.self_hosted),
        Advice("The cache seems to drop an idle entry sooner than its usual {short}. " + BREAKS),
    ]),
    Kind.DIAGNOSIS: ("the provider reports {value}", [
        Advice(f"The log shows no such change, so it is made after the call is logged. {_RECORD}",
               title="The request changes on its way to the provider"),
    ]),
}  # fmt: skip


def advice_for(pattern: Pattern) -> Advice:
    """The first advice in the table that fits, with its blanks filled in."""
    clue, step = pattern.clue, pattern.misses[0].step
    advice = next(each for each in _WORDS[clue.kind][1] if each.only(pattern))
    blanks = _blanks(clue, step) | {"when": describe(clue, step), "read": flat_read(pattern.misses)}
    return advice._replace(words=advice.words.format(**blanks), title=advice.title.format(**blanks))


def describe(clue: Clue, step: Step) -> str:
    """The clue as a clause that follows "where", such as "the x-app header changes"."""
    return _WORDS[clue.kind][0].format(**_blanks(clue, step))


def _blanks(clue: Clue, step: Step) -> dict[str, object]:
    sort, _, name = clue.name.partition(" ")
    return {
        "name": clue.name,
        "value": clue.value,
        "fact": f"the {name} {sort}" if sort in ("header", "field") else f"the {clue.name}",
        "has_value": "has one certain value" if clue.value[:1] == "#" else f"is {clue.value}",
        "pause": Lifetime("", int(clue.value)).span if clue.kind is Kind.PAUSE else "",
        "idle": why_idle_entries_go(step.sender),
        "short": step.rules.short.span,
        "long": step.rules.lifetime(long=True).span,
    }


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


def flat_read(misses: Sequence[Miss]) -> int:
    """What most of them read, if that is one size. Otherwise 0."""
    read, count = Counter(miss.step.read for miss in misses).most_common(1)[0]
    return read if 2 * count > len(misses) else 0
