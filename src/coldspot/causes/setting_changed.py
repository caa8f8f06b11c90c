"""The model, or a request field that is part of the cache key, changes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from coldspot.caches.misses import Sign
from coldspot.causes.case import Case, Cause
from coldspot.causes.fault import Fault, Option, counted_place
from coldspot.causes.shared.agents import tip
from coldspot.causes.shared.edited import EditCause, Edited, Ways, appended_change
from coldspot.causes.shared.related import related_conversations
from coldspot.fixes.history import HoldSetting
from coldspot.link.edits import What
from coldspot.link.first_edit import switch
from coldspot.link.steps import App, Step, layout_of
from coldspot.model.report import Break
from coldspot.providers.agents import Topic
from coldspot.remedies.content import ReadAgain


class SettingWords(NamedTuple):
    title: str
    advice: str


_IN_BODIES = {
    "model": SettingWords(
        "The model changes in mid-conversation",
        "Each model has its own cache. Keep a conversation on the model that it began with, and "
        "give the other its own, shorter one.",
    ),
    "scope": SettingWords(
        "One conversation is spread over deployments",
        "Each deployment has its own cache. Make the router keep a conversation on one.",
    ),
    "cache_key": SettingWords(
        "The cache key, {path}, changes between calls that share a prefix",
        "Use one key for all calls that start alike, forks included.",
    ),
}
_ANY_FIELD = SettingWords(
    "{path} changes between calls that share a prefix",
    "It is part of the cache key. Hold {path} at its first value throughout a conversation.",
)
_APPEND = "This model can change that with no miss: append {item}."


class UsersChoice(NamedTuple):
    """A part of the cache key that a person chooses, also where an agent builds the requests."""

    subject: str
    advice: str
    topic: Topic | None = None


_CHOOSE_ONCE = "Choose it when a conversation starts, and keep it."
_CHOICES = {
    "model": UsersChoice(
        "The model",
        "Keep one model for a whole conversation; give other work to a sub-agent.",
        "model",
    ),
    "effort": UsersChoice("The thinking level", _CHOOSE_ONCE, "effort"),
    "thinking": UsersChoice("Thinking", _CHOOSE_ONCE),
    "speed": UsersChoice("The speed", _CHOOSE_ONCE, "speed"),
    "provider": UsersChoice("The provider", "Route all of a conversation to one provider."),
    "scope": UsersChoice(
        "The deployment", "Deployments share no cache: route a conversation to one of them."
    ),
}


def _title(edited: Edited) -> str:
    return _IN_BODIES.get(edited.edit.subject, _ANY_FIELD).title


def _ways(case: Case, edited: Sequence[Edited]) -> Ways:
    name = edited[0].edit.subject
    firsts = {
        s.conversation: layout_of(steps[0])
        for steps in related_conversations(case, edited)
        for s in steps
    }
    advice = _IN_BODIES.get(name, _ANY_FIELD).advice
    if item := appended_change(edited, name):
        advice = f"{_APPEND.format(item=item)} Leave {{path}} as the conversation began."
    yield (HoldSetting(name, firsts, advice),)


def _to_agents_user(app: App, edited: Edited) -> str:
    return _after_a_change(app, edited.edit.subject) if edited.edit.subject in _CHOICES else ""


def _after_a_change(app: App, name: str) -> str:
    _, advice, topic = _CHOICES[name]
    known = tip(app, topic) if topic else ""
    return f"After each change the history is paid for again. {advice}{known}"


def _in_misses(case: Case) -> Iterator[Fault]:
    yield from _EDITS.in_misses(case)
    by_name = defaultdict(list)
    for miss in case.misses[Sign.SWITCHED]:
        by_name[miss.step.sender, _switch(miss.step).path].append(miss)
    for (sender, name), misses in by_name.items():
        advice = _after_a_change(case.app, name)
        if not case.app.agent and (item := sender.rules.appended_changes.get(name)):
            advice = _APPEND.format(item=item)
        yield Fault(
            "setting_changed",
            counted_place(sender, name),
            f"{_CHOICES[name].subject} changes in mid-conversation",
            advice,
            options=[Option(ReadAgain(misses))],
            misses=misses,
            breaks=[miss.step for miss in misses],
            evidence="counts",
            locate=_switch,
            suits_agents=True,
        )


def _switch(step: Step) -> Break:
    found = switch(step)
    assert found
    return Break(found.name, "setting_changed", found.was, found.now)


_EDITS = EditCause(What.SETTING, _title, _ways, to_agents_user=_to_agents_user)
CAUSE = Cause(
    "setting_changed",
    "review",
    _EDITS.in_content,
    in_misses=_in_misses,
    action="Keep the setting the same throughout",
)
