"""Calls that share a cache entry, or would once repaired. A repair is judged over all of them."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from coldspot.cache.automatic import shared_tokens
from coldspot.cache.traffic import Traffic

Item = TypeVar("Item", bound=Hashable)


def groups(pairs: Iterable[tuple[Item, Item]]) -> dict[Item, Item]:
    """For each item, the first of those that a chain of pairs ties it to."""
    ranks: dict[Item, int] = {}
    parents: list[int] = []

    def root(item: Item) -> int:
        rank = ranks.setdefault(item, len(ranks))
        if rank == len(parents):
            parents.append(rank)
        while parents[rank] != rank:
            parents[rank] = parents[parents[rank]]
            rank = parents[rank]
        return rank

    for one, other in pairs:
        first, second = sorted((root(one), root(other)))
        parents[second] = first
    items = list(ranks)
    return {item: items[root(item)] for item in items}


def families(traffic: Traffic) -> list[list[int]]:
    """Conversations that share nothing are pooled by their tools: one client made them."""
    leaders = groups(_ties(traffic))
    tied = {leader for conversation, leader in leaders.items() if conversation != leader}
    found: dict[Hashable, list[int]] = defaultdict(list)
    for number, link in enumerate(traffic.links):
        leader = leaders.get(link.conversation, link.conversation)
        first = traffic.requests[leader]
        found[leader if leader in tied else first.blocks[: first.system]].append(number)
    return list(found.values())


def _ties(traffic: Traffic) -> Iterator[tuple[int, int]]:
    holders: dict[int, int] = {}
    for request, link in zip(traffic.requests, traffic.links, strict=True):
        if link.conversation != request.number:
            continue
        keys = list(map(request.key, request.marks))
        if request.sizes[request.messages] > request.sizes[request.system]:
            keys.append(hash(request.blocks[: request.messages]))
        for key in keys:
            yield holders.setdefault(key, request.number), request.number
        if link.previous is not None:
            earlier = traffic.requests[link.previous]
            if link.edits or shared_tokens(earlier, request) >= request.minimum:
                yield traffic.links[link.previous].conversation, request.number
