"""Split calls with bodies into parts that can be judged apart."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from coldspot.calls import Call, Part
from coldspot.providers import Catalog

Cache = tuple[str, str, str]


def partition(calls: Sequence[Call], indices: Sequence[int], catalog: Catalog) -> list[list[int]]:
    """One part for each cache, but one for all the caches that a conversation spans."""
    caches = [_cache(calls[index], catalog) for index in indices]
    members: dict[Cache, list[Call]] = defaultdict(list)
    for index, cache in zip(indices, caches, strict=True):
        members[cache].append(calls[index])

    leaders = {cache: cache for cache in members}

    def leader(cache: Cache) -> Cache:
        while leaders[cache] != cache:
            leaders[cache] = leaders[leaders[cache]]
            cache = leaders[cache]
        return cache

    if len(members) > len({world for world, _, _ in members}):
        holders: dict[tuple[str, Hashable], Cache] = {}
        for cache, own in members.items():
            for tie in _ties(own):
                holder = leader(holders.setdefault((cache[0], tie), cache))
                leaders[leader(cache)] = holder

    parts: dict[Cache, list[int]] = defaultdict(list)
    for index, cache in zip(indices, caches, strict=True):
        parts[leader(cache)].append(index)
    return list(parts.values())


def _cache(call: Call, catalog: Catalog) -> Cache:
    return call.route.world, catalog.rules(call.model, call.route).provider, call.route.scope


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
