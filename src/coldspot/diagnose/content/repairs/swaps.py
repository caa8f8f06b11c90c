"""One stand-in for all versions of a block, wherever they appear."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from coldspot.cache.families import groups
from coldspot.cache.traffic import Traffic
from coldspot.compare.edits import Edit
from coldspot.compare.rendering import size_of
from coldspot.compare.text import STAMP
from coldspot.diagnose.content.kinds import KEPT_IDS, Kind
from coldspot.model.calls import Block, Blocks, block

Version = tuple[Block | None, Block | None, int]
"""The block that went, the one that came, and how many characters differ."""


class Swaps:
    def __init__(
        self,
        traffic: Traffic,
        numbers: Sequence[int],
        edits: Mapping[Kind, Mapping[int, Sequence[Edit]]],
    ) -> None:
        self._versions = {
            kind: list(dict.fromkeys(_versions(traffic, kind, edits[kind])))
            for kind in sorted(edits)
            if kind[0] in ("keys_reordered", "volatile_text") and kind != KEPT_IDS
        }
        known = {b for own in self._versions.values() for *pair, _ in own for b in pair if b}
        held = ((n, known.intersection(traffic.requests[n].blocks)) for n in numbers if known)
        self.held = {number: blocks for number, blocks in held if blocks}
        """For each call that has any, its blocks of which there are other versions."""

    def choose(self, kinds: Collection[Kind]) -> dict[Block, Blocks]:
        swaps: dict[Block, Blocks] = {}
        for kind in filter(kinds.__contains__, self._versions):
            common: dict[tuple[Block, Block], int] = {}
            own: dict[Block, Blocks] = {}
            for gone, come, changed in self._versions[kind]:
                if gone and come:
                    was, now = ((swaps.get(each) or (each,))[0] for each in (gone, come))
                    common[was, now] = max(0, max(gone.size, come.size) - changed)
                elif passing := gone or come:
                    own[passing] = ()
            own |= _stable_parts(common)
            for sent, stand_in in swaps.items():
                own[sent] = own.get(stand_in[0], stand_in) if stand_in else ()
            swaps = own
        return swaps


def _versions(
    traffic: Traffic, kind: Kind, edits: Mapping[int, Sequence[Edit]]
) -> Iterator[Version]:
    for number, own in edits.items():
        link = traffic.links[number]
        if link.continues and kind == ("keys_reordered", "messages"):
            continue  # The history is taken from the call before.
        assert link.previous is not None
        old, new = traffic.requests[link.previous].blocks, traffic.requests[number].blocks
        for e in own:
            yield old[e.old] if e.removed else None, new[e.new] if e.added else None, e.changed


def _stable_parts(common: dict[tuple[Block, Block], int]) -> dict[Block, Blocks]:
    """What stays of each block when all that differs between its versions is moved out."""
    leaders = groups(common)
    stable: dict[Block, int] = {}
    smallest: dict[Block, Block] = {}
    for pair, size in common.items():
        leader = leaders[pair[0]]
        stable[leader] = min(size, stable.get(leader, size))
        smallest[leader] = min(smallest.get(leader, leader), *pair, key=size_of)
    parts = {
        leader: (least,)
        if least.size - stable[leader] <= STAMP
        else (block(least.kind, least.role, least.text[: stable[leader]], "", stable[leader]),)
        for leader, least in smallest.items()
    }
    return {each: parts[leader] for each, leader in leaders.items() if parts[leader] != (each,)}
