"""Word each fault's advice from the very options that were priced."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from operator import attrgetter

from msgspec.structs import replace

from coldspot.apis.spelling import sentence
from coldspot.causes.fault import Fault
from coldspot.causes.shared.agents import ask_its_makers
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.offers import Offer, Offers, fixes
from coldspot.engine.verdicts import PricedFault
from coldspot.fixes.advice import instructions
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fixes
from coldspot.fixes.history import HoldSetting
from coldspot.fixes.moving import MoveText
from coldspot.link.steps import App, Step, layout_of
from coldspot.remedies.replayer import Replayer

CONVERSATIONS, REQUESTS = 8, 200
"""Bounds the work of gathering a fix's steps. Some, such as a bridge, only a few requests need."""
_BOUND = "Do so in new conversations only: this model rejects thinking whose prefix was edited."
_PAYS_ELSEWHERE = (
    "No setting pays on these calls alone. One that pays on the agent's other calls would reach "
    "them too, and its saving there is net of what it costs here."
)


def suits(app: App, fault: Fault, offers: Sequence[Offer]) -> bool:
    """Whether the app's user can follow the advice. Anyone can mend a gateway of their own."""
    is_on_the_way = fixes(offers) and not any(fix.is_in_request for fix in fixes(offers))
    return bool(not app.agent or fault.suits_agents or is_on_the_way)


def advised(fault: PricedFault, diagnosis: Diagnosis, made: Offers) -> PricedFault:
    """The fault with the advice, the risk and the fixes of those of its options that are made."""
    app, replayer = fault.app, diagnosis.trial.replayer
    own = [offer for offer in made if offer.fault.key == fault.key]
    if not suits(app, fault, own):
        return replace(
            fault, advice=ask_its_makers(fault, app), risk="none", detail=_but_bounds(fault)
        )
    said = [fault.advice, *(offer.option.lead for offer in own[:1])]
    said += [offer.option.advice for offer in own]
    if not own and fault.missed:
        said.append(fault.unfixed)
    if any(offer.option.is_setting for offer in own) and fault.shares.saving.sum() <= 0:
        said = [_PAYS_ELSEWHERE]
    lead = " ".join(dict.fromkeys(filter(None, said)))
    detail = {name: value for offer in own for name, value in offer.option.detail.items()}
    fault = replace(fault, advice=lead, lead=lead, detail={**fault.detail, **detail})
    if app.agent or not replayer.sent:
        return replace(fault, fixes=tuple(fix for fix in fixes(own) if not fix.is_in_request))

    own_fixes, beside = fixes(own), fixes(made)
    if own_fixes:
        usages = (step.usage for step in fault.missed)
        estimated = fault.estimated or not all(usage and usage.cache_known for usage in usages)
        fault = replace(fault, fixes=own_fixes, beside=beside, estimated=estimated)
    elif fault.breaks and not fault.missed:  # No fix pays on this log, but `check` fails on it.
        offered = (offer for offer in diagnosis.offered if offer.fault.key == fault.key)
        own_fixes = beside = fixes(islice(offered, 1))
    if not own_fixes:
        return fault
    words = with_its_fixes(replayer, fault, own_fixes, beside)
    return replace(fault, advice=words, risk=replayer.risk(own_fixes, beside))


def _but_bounds(fault: Fault) -> dict[str, float | int | str]:
    return {name: value for name, value in fault.detail.items() if name != "saving_is"}


def with_its_fixes(replayer: Replayer, fault: PricedFault, own: Fixes, beside: Fixes) -> str:
    """The advice for these fixes of a fault. `beside` are all that are made in its app."""
    steps = [step for step in fault.missed if step.body] or replayer.steps
    # The paths in the advice are those of the request that the finding shows.
    shown = steps[0]
    sentences = [fix.advice_for(Draft(layout_of(shown))) for fix in own]
    sentences += _own_marker_steps(
        replayer, own, beside, shown, _spread(replayer.steps) | _spread(steps)
    )
    edits_prefix = any(fix.edits_content and not isinstance(fix, HoldSetting) for fix in own)
    if edits_prefix and replayer.holds_bound_thinking:
        sentences.append(_BOUND)
    unsaid = (words for words in dict.fromkeys(sentences) if words not in fault.lead)
    return " ".join(filter(None, [fault.lead, *unsaid]))


def marker_steps(replayer: Replayer, made: Fixes) -> Iterator[str]:
    """What these fixes do to the markers."""
    return map(sentence, _topics(replayer, made, _spread(replayer.steps)).values())


def _spread(steps: Sequence[Step]) -> set[int]:
    """A few of these calls' conversations, from the first on."""
    conversations = list(dict.fromkeys(step.conversation for step in steps))
    return set(conversations[:: -(-len(conversations) // CONVERSATIONS)])


def _own_marker_steps(
    replayer: Replayer, own: Fixes, beside: Fixes, shown: Step, conversations: Collection[int]
) -> Iterator[str]:
    """Of all that is done to the markers, the steps that first appear with one of these fixes."""
    if all(fix.edits_content and not isinstance(fix, MoveText) for fix in own):
        return
    ordered = tuple(sorted(beside, key=attrgetter("stage")))
    ends = {end for at, fix in enumerate(ordered) if fix in own for end in (at, at + 1)}
    topics = {
        end: _topics(replayer, ordered[:end], conversations, shown) for end in {*ends, len(ordered)}
    }
    new = {
        t
        for at, fix in enumerate(ordered)
        if fix in own
        for t in topics[at + 1].keys() - topics[at].keys()
    }
    yield from (sentence(words) for topic, words in topics[len(ordered)].items() if topic in new)


def _topics(
    replayer: Replayer, made: Fixes, conversations: Collection[int], shown: Step | None = None
) -> dict[str, str]:
    if not made:
        return {}
    changed = (each for each in replayer.markings(made, conversations) if each.draft.is_remarked)
    found: dict[str, str] = {}
    for marking in sorted(islice(changed, REQUESTS), key=lambda each: each.draft.step is not shown):
        for topic, words in instructions(marking):
            found.setdefault(topic, words)
    return found
