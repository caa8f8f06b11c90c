"""A clue is something true of a call, beside its prefix, that may bear on whether it hits."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from coldspot.apis.bodies import CacheFields
from coldspot.link.steps import Step
from coldspot.model.calls import Facts
from coldspot.providers import Rules

PAUSES = (3_600, 1_800, 600, 300, 60)
"""Seconds. Lifetimes that hosts use, where the true one may be shorter than the rules say."""
LOADS = (240, 120, 60, 30, 15, 8)
"""Calls in a minute. Each is tried, since only OpenAI says where its cache begins to spill."""
SPILLS = 15
"""Calls in a minute with one prefix and one cache key, by OpenAI's guide."""
SHARE_A_KEY, ARE_SENT = "share a cache key", "are sent"

_OPTIONS = sorted({*CacheFields.__struct_fields__} - {"cache_control", "prompt_cache_options"})
_IN_THE_KEY = re.compile(
    r"upstream|header \S+-(beta|version)|field (cache_salt|chat_template_kwargs|enable_thinking"
    rf"|inference_geo|mcp_servers|plugins|provider|{'|'.join(_OPTIONS)})"
)
PICKS_A_MACHINE = re.compile(
    r"header \S*(session|affinity|conv)\S*"
    r"|field (id_slot|prompt_cache_key|session_id|user|metadata.user_id)"
)
_DEFEAT_A_CACHE = re.compile(
    r'field (cache_prompt=false|truncation="auto"|transforms=.*middle-out.*)'
)
_REMARKS = ("server edit", "diagnosis")


class Kind(Enum):
    """Of two clues that fit equally well, the earlier kind says more about what to do."""

    LIFETIME = auto()
    """It asked for the long lifetime, and came after the short one."""
    CHANGED = auto()
    """A header, a field or the upstream is not that of the call before."""
    MARKED = auto()
    """The last marker of the call before stood on this kind of message."""
    ADDS = auto()
    """This kind of message is new in it."""
    MARKERS = auto()
    """It sends markers to a cache that needs none."""
    LOAD = auto()
    """It comes amid many others: of its app, or with its cache key."""
    HAS = auto()
    LACKS = auto()
    LABEL = auto()
    """A label is not that of the call before."""
    OPENS = auto()
    """It opens a conversation, on a start that others have cached."""
    PAUSE = auto()
    DIAGNOSIS = auto()


class Clue(NamedTuple):
    kind: Kind
    name: str = ""
    value: str = ""


SYSTEM_MESSAGE, USER_MESSAGE, MEDIA = "a system message", "a user's message", "an image or a file"
_BLOCKS = {
    "media": MEDIA,
    "thinking": "reasoning",
    "tool_result": "a tool's result",
}


def clues_of(step: Step) -> set[Clue]:
    facts, before = step.call.clues.facts, earlier(step)
    clues = set(_in_facts(facts, before.call.clues.facts if before else facts))
    if step.rules.best_effort and not step.rules.ignores_markers and sends_markers(step):
        clues.add(Clue(Kind.MARKERS))
    if step.previous:
        clues.update(_in_timing(step, step.previous), _in_messages(step, step.previous))
        labels = step.call.labels.items() ^ step.previous.call.labels.items()
        clues.update(Clue(Kind.LABEL, name) for name, _ in labels)
    elif step.rules.uses_markers:
        clues.add(Clue(Kind.OPENS))
    return clues


def under_load(steps: Sequence[Step]) -> dict[Step, set[Clue]]:
    """The clues that only the other calls show. The steps are earliest first."""
    timed = [(step, step.time) for step in steps if step.time is not None]
    clues = dict(_in_a_crowd(ARE_SENT, timed))
    by_key = defaultdict(list)
    for step, time in timed if clues else ():
        if key := _cache_key(step):
            by_key[key].append((step, time))
    for crowd in by_key.values():
        for step, own in _in_a_crowd(SHARE_A_KEY, crowd):
            clues[step] = clues.get(step, set()) | own
    return clues


def _in_a_crowd(name: str, crowd: Sequence[tuple[Step, float]]) -> Iterator[tuple[Step, set[Clue]]]:
    """Each call that ends a busy minute of this crowd, with the loads that the minute is over."""
    times = sorted(time for _, time in crowd)
    levels = {load: Clue(Kind.LOAD, name, str(load)) for load in LOADS}
    for so_far, (step, time) in enumerate(crowd, 1):
        if (count := so_far - bisect_left(times, time - 60)) > min(LOADS):
            yield step, {clue for load, clue in levels.items() if count > load}


def _cache_key(step: Step) -> tuple[str, ...]:
    """The values by which the provider may choose a machine for this call."""
    key = step.body.layout.settings.get("cache_key") if step.body else None
    facts = (value for name, value in step.call.clues.facts if PICKS_A_MACHINE.fullmatch(name))
    return (key,) if key else tuple(facts)


def is_suspect(clue: Clue, rules: Rules) -> bool:
    """Whether it is known how such a thing can lose a cache. Then it takes less to blame it."""
    if clue.kind is Kind.CHANGED:
        reroutes = rules.best_effort and PICKS_A_MACHINE.fullmatch(clue.name)
        return bool(reroutes or _IN_THE_KEY.fullmatch(clue.name))
    if clue.kind is Kind.HAS and clue.name == "upstream":
        return rules.best_effort
    if clue.kind is Kind.HAS:
        return bool(_DEFEAT_A_CACHE.fullmatch(f"{clue.name}={clue.value}"))
    if clue.kind is Kind.LOAD:
        is_spilling = (clue.name, clue.value) == (SHARE_A_KEY, str(SPILLS))
        return is_spilling and "cache_key" in rules.settings
    if clue.kind is Kind.DIAGNOSIS:
        return clue.value.endswith("_changed")
    if clue == Clue(Kind.ADDS, MEDIA):
        return rules.uses_markers
    return clue.kind in (Kind.LIFETIME, Kind.MARKERS) or clue.name == SYSTEM_MESSAGE


def may_be_own_server(rules: Rules) -> bool:
    is_unknown_host = rules.provider == "gateway" or "." in rules.provider
    return rules.provider == "self-hosted" or (is_unknown_host and not rules.known)


def earlier(step: Step) -> Step | None:
    """The call whose entry this one should have read."""
    return step.previous or (step.body.closest if step.body else None)


def fact(step: Step | None, name: str) -> str | None:
    return dict(step.call.clues.facts).get(name) if step else None


def sends_markers(step: Step) -> bool:
    prompt = step.call.prompt
    return bool(prompt and (prompt.automatic or any(part.markers for part in prompt.parts)))


@lru_cache(maxsize=1024)
def _in_facts(facts: Facts, before: Facts) -> frozenset[Clue]:
    changed = {name for name, _ in {*facts} ^ {*before} if name not in _REMARKS}
    clues = [Clue(Kind.CHANGED, name) for name in changed]
    clues += [Clue(Kind.DIAGNOSIS if n == "diagnosis" else Kind.HAS, n, v) for n, v in facts]
    return frozenset(clues)


def _in_timing(step: Step, before: Step) -> Iterator[Clue]:
    yield from (Clue(Kind.PAUSE, value=str(each)) for each in PAUSES if step.pause > each)
    if before.body and step.pause > step.rules.short.seconds:
        layout = before.body.layout
        if layout.lifetime is step.rules.long or any(each.long for each in layout.markers):
            yield Clue(Kind.LIFETIME)


def _in_messages(step: Step, before: Step) -> Iterator[Clue]:
    if not (step.body and before.body):
        return
    old = before.body.layout
    added = range(len(old.blocks), len(step.body.layout.blocks))
    yield from (Clue(Kind.ADDS, name) for place in added if (name := message_at(step, place)))
    if old.marked > old.messages and old.markers and (name := message_at(before, old.marked - 1)):
        yield Clue(Kind.MARKED, name)


def message_at(step: Step, place: int) -> str | None:
    """The kind of message that a block is, in words."""
    assert step.body
    block = step.body.layout.blocks[place]
    if block.kind == "text":
        return {"system": SYSTEM_MESSAGE, "user": USER_MESSAGE}.get(block.role)
    return _BLOCKS.get(block.kind)
