"""The model, or a request field that is part of the cache key, changes."""

from collections.abc import Sequence
from typing import NamedTuple

from coldspot.causes.case import Case, Edited, Sign
from coldspot.causes.edited import Options, edit_cause
from coldspot.causes.kin import kin
from coldspot.fixes.history import HoldSetting
from coldspot.link.steps import Step, layout_of
from coldspot.model.report import Break
from coldspot.providers.agents import Topic


class Words(NamedTuple):
    title: str
    advice: str


_IN_BODIES = {
    "model": Words(
        "The model changes in mid-conversation",
        "Each model has its own cache. Keep a conversation on the model that it began with, and "
        "give the other its own, shorter one.",
    ),
    "scope": Words(
        "One conversation is spread over deployments",
        "Each deployment has its own cache. Make the router keep a conversation on one.",
    ),
    "cache_key": Words(
        "The cache key, {path}, changes between calls that share a prefix",
        "Use one key for all calls that start alike, forks included.",
    ),
}
_ANY_FIELD = Words(
    "{path} changes between calls that share a prefix",
    "It is part of the cache key. Hold {path} at its first value throughout a conversation.",
)


class Choice(NamedTuple):
    """A part of the cache key that a person chooses, also where an agent builds the requests."""

    subject: str
    advice: str
    topic: Topic | None = None


_CHOOSE_ONCE = "Choose it when a conversation starts, and keep it."
USERS_CHOICES = {
    "model": Choice(
        "The model",
        "Keep one model for a whole conversation; give other work to a sub-agent.",
        "model",
    ),
    "effort": Choice("The thinking level", _CHOOSE_ONCE, "effort"),
    "thinking": Choice("Thinking", _CHOOSE_ONCE),
    "speed": Choice("The speed", _CHOOSE_ONCE, "speed"),
    "provider": Choice("The provider", "Route all of a conversation to one provider."),
    "scope": Choice(
        "The deployment", "Deployments share no cache: route a conversation to one of them."
    ),
}


def _title(edited: Edited) -> str:
    return _IN_BODIES.get(edited.edit.subject, _ANY_FIELD).title


def _options(case: Case, edited: Sequence[Edited]) -> Options:
    name = edited[0].edit.subject
    firsts = {s.conversation: layout_of(steps[0]) for steps in kin(case, edited) for s in steps}
    yield (HoldSetting(name, firsts, _IN_BODIES.get(name, _ANY_FIELD).advice),)


def switch(step: Step) -> Break | None:
    """The part of the cache key that changed since the call before, as far as counts tell."""
    assert step.previous
    old, new = step.previous.sender, step.sender
    if old is not new:
        for name, was, now in (
            ("model", old.rules.model, new.rules.model),
            ("provider", old.rules.provider, new.rules.provider),
            ("scope", old.route.scope, new.route.scope),
            ("speed", old.route.speed or "standard", new.route.speed or "standard"),
        ):
            if was != now:
                return Break(name, "setting_changed", was, now)
    was, now = step.previous.call.clues.effort, step.call.clues.effort
    return Break("effort", "setting_changed", was, now) if was and now and was != now else None


def _explain(case: Case) -> None:
    for miss in case.misses[Sign.SWITCHED]:
        step, found = miss.step, switch(miss.step)
        assert found
        subject, remedy, _ = USERS_CHOICES[found.path]
        title = f"{subject} changes in mid-conversation"
        advice = f"After each change the history is paid for again. {remedy}"
        fault = case.counted_fault("setting_changed", step.sender, title, advice, found.path)
        fault.locate = switch  # type: ignore[assignment]
        fault.breaks.append(step)
        case.claim(fault, miss, step.rules.reliability)


CAUSE = edit_cause("setting_changed", "review", _title, _options, _explain)
