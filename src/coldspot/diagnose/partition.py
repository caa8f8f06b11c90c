"""Split calls with bodies into parts that can be judged apart."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from coldspot.cache.families import groups
from coldspot.model.calls import Call, Part
from coldspot.providers import Catalog

Cache = tuple[str, str, str]


def has_body(call: Call) -> bool:
    """Whether the log holds its request as it was sent."""
    return bool(call.prompt and call.prompt.faithful)


def partition(calls: Sequence[Call], indices: Sequence[int], catalog: Catalog) -> list[list[int]]:
    """One part for each cache, but one for all the caches that a conversation spans."""
    caches = [_cache(calls[index], catalog) for index in indices]
    members: dict[Cache, list[Call]] = defaultdict(list)
    for index, cache in zip(indices, caches, strict=True):
        members[cache].append(calls[index])

    holders: dict[tuple[str, Hashable], Cache] = {}
    spans = len(members) > len({world for world, _, _ in members})
    leaders = groups(
        (holders.setdefault((cache[0], tie), cache), cache)
        for cache, own in members.items()
        if spans
        for tie in _ties(own)
    )
    parts: dict[Cache, list[int]] = defaultdict(list)
    for index, cache in zip(indices, caches, strict=True):
        parts[leaders.get(cache, cache)].append(index)
    return list(parts.values())


def _cache(call: Call, catalog: Catalog) -> Cache:
    return call.route.recording, catalog.rules(call.model, call.route).provider, call.route.scope


def _ties(calls: list[Call]) -> set[Hashable]:
    """What another call of the same conversation would hold too: a session, an id or a turn."""
    ties: set[Hashable] = set()
    parts: set[Part] = set()
    for call in calls:
        if call.prompt:
            ties.update((call.session, call.id, call.prompt.follows))
            parts.update(call.prompt.parts)
    ties.update(b for part in parts for b in part.blocks if b.role in ("user", "assistant"))
    return ties - {None}
