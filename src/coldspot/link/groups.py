"""Group the conversations whose heads are mostly the same text, or fill in one template."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from coldspot.link.heads import STABLE, Pieces, head_of, mostly_same, pieces_of
from coldspot.link.loose import LooseStep, loose_layout
from coldspot.model.calls import Blocks

TEMPLATE_USERS = 4
"""Heads that must share some text, and little else, for it to be one app's template."""
SHORTEST_TEMPLATE = 200
"""Characters. Unrelated apps may well share a sentence or two, and all their tools."""
_CANDIDATES = 8
"""Bounds the work: the groups that a head is compared with."""


class HeadGroup(Struct, eq=False):
    """Conversations whose heads are mostly the same as the first one's."""

    number: int
    pieces: Pieces
    """Those of the first head."""
    openings: list[LooseStep] = field(default_factory=list)
    heads: int = 0
    """How many different heads they have."""
    uses: Counter[int] = field(default_factory=Counter)
    """How many of those have each piece."""

    def share_with(self, piece: int) -> float:
        return self.uses[piece] / self.heads


def group_by_heads(openings: Iterable[LooseStep]) -> list[HeadGroup]:
    groups = _HeadGroups()
    by_head: dict[Blocks, HeadGroup] = {}
    for step in openings:
        head = head_of(loose_layout(step))
        if head not in by_head:
            pieces = pieces_of(head)
            group = by_head[head] = groups.find(pieces)
            group.heads += 1
            group.uses.update(pieces.keys())
        by_head[head].openings.append(step)
    return _join_templates(groups.all)


def _join_templates(groups: list[HeadGroup]) -> list[HeadGroup]:
    """A head may be mostly text of its own, such as search results, around a short template."""
    users: dict[int, float] = defaultdict(float)
    for group in groups:
        for piece in group.uses:
            users[piece] += group.share_with(piece)
    templates = _HeadGroups()
    for group in groups:
        if pieces := _template_of(group, users):
            template = templates.find(pieces)
            template.openings += group.openings
            template.heads += group.heads
    used = [template for template in templates.all if template.heads >= TEMPLATE_USERS]
    joined = {step for template in used for step in template.openings}
    return used + [group for group in groups if group.openings[0] not in joined]


def _template_of(group: HeadGroup, users: Mapping[int, float]) -> Pieces:
    """The text that a group shares with others. `users` counts the groups with each piece."""
    kept = {p: size for p, size in group.pieces.items() if group.share_with(p) >= STABLE}
    shared = {p: size for p, size in kept.items() if users[p] > group.share_with(p)}
    if len(group.openings) > 1 and not mostly_same(kept, shared):
        return {}  # Text of its own comes back in each conversation, so that is its prompt.

    tools = pieces_of(loose_layout(group.openings[0]).tools)
    text_by_users: dict[float, int] = defaultdict(int)
    for piece in shared.keys() - tools.keys():
        text_by_users[users[piece]] += shared[piece]
    # A search result has a few users and a company's footer has all. Neither is sent the most.
    length, most_sent, fewest_users = 0, 0.0, 0.0
    for count in sorted(text_by_users, reverse=True):
        length += text_by_users[count]
        if length >= SHORTEST_TEMPLATE and length * count > most_sent:
            most_sent, fewest_users = length * count, count
    return {p: size for p, size in shared.items() if users[p] >= fewest_users} if most_sent else {}


class _HeadGroups:
    def __init__(self) -> None:
        self.all: list[HeadGroup] = []
        self._holders: dict[int, list[HeadGroup]] = defaultdict(list)

    def find(self, pieces: Pieces) -> HeadGroup:
        """The group with mostly these pieces. It is made if there is none."""
        votes: Counter[HeadGroup] = Counter()
        for piece in pieces.keys() & self._holders.keys():
            for group in self._holders[piece]:
                votes[group] += pieces[piece]
        ranked = sorted(votes, key=lambda group: (-votes[group], group.number))
        for group in ranked[:_CANDIDATES]:
            if mostly_same(pieces, group.pieces):
                return group
        group = HeadGroup(len(self.all), pieces)
        self.all.append(group)
        for piece in pieces:
            if len(self._holders[piece]) < _CANDIDATES:
                self._holders[piece].append(group)
        return group
