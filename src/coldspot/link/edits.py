"""An edit is one difference between two prompts. Blocks are paired up, and then compared."""

from collections.abc import Sequence
from enum import Enum
from itertools import takewhile

from msgspec import Struct

from coldspot.apis.blocks import sorted_keys
from coldspot.link.stamps import STAMP, shape_of
from coldspot.link.text import (
    change,
    is_shuffled,
    middles,
    nesting_matters,
    plainly_spelt,
    same_words,
    squeezed,
    unsigned,
    without_reasoning,
)
from coldspot.model.calls import Block

PAIRING_REACH = 4
"""Bounds the work: a block's new version is looked for among this many."""
SHORTEST_REMINDER = 12
"""Characters. A shorter cut is a number that lost a digit."""
SHORTEST_RECOGNISED = 40
"""Characters. Two shorter messages can be much alike by chance."""
SLIGHT = 0.2
"""A text that changes by up to this share is the same one, neither replaced nor shortened."""
_LONGEST_TURN = 32
"""Bounds the work: the blocks that are searched for a later reply."""


class What(Enum):
    """What differs between two prompts."""

    SETTING = "a field that is part of the cache key"
    TOOLS = "which tools there are, or what they say"
    TOOL_ORDER = "the order of the tools"
    KEY_ORDER = "the order of JSON's keys"
    TEXT = "text that is new, or changed in part"
    REMOVED = "a block, or its end, that is gone"
    REWRITTEN = "earlier turns that are shorter, or replaced"
    TRIMMED = "earlier turns that are gone"


class How(Enum):
    """The smallest true description of an edit."""

    OTHER = "other"
    WHITESPACE = "whitespace"
    JSON = "the same JSON, spelt another way"
    ITEMS = "the same lines or items, in another order"
    BLOCKS = "the same blocks, in another order"
    CUT = "the same text, cut into other blocks"
    LONGER = "the same text, with more put into it"
    TWICE = "a second copy of a text"
    REASONING = "a reply without its reasoning, or without a part of that"
    ID = "a tool call's id"
    URL = "a URL's signature"


class Edit(Struct, eq=False, gc=False):
    """`removed` blocks from place `old` on gave way to `added` blocks from place `new` on."""

    what: What
    subject: str
    """A setting's name, "tools", "system", "ids", "turns", or the kind of message block."""
    old: int
    new: int
    removed: int = 1
    added: int = 1
    changed: int = 0
    """Characters that differ."""
    behind: int = 0
    """Characters that repeat in the same block, after them."""
    alike: bool = False
    """The new block is recognisably a version of the old one."""
    how: How = How.OTHER

    @property
    def place(self) -> str:
        """Where its fault lies, in words that are the same from call to call."""
        if self.what is What.TOOLS:
            return "tools"
        if self.what is What.TEXT and self.subject == "system":
            return "system" if self.alike or self.changed <= STAMP else "system text"
        if self.what is What.SETTING or self.subject in ("tools", "system", "ids"):
            return self.subject
        if self.what is What.REMOVED and self.subject == "thinking":
            return "thinking"
        return "messages"


class BlockPairs(Struct, gc=False):
    """The blocks of two prompts, and the section of them that is being compared."""

    old: Sequence[Block]
    new: Sequence[Block]
    in_system: bool = False

    def edits(self, gone: range, come: range) -> list[Edit]:
        """Pair the blocks of a gap by role and kind. The rest were removed or inserted."""
        if recut := self._recut(gone, come):
            return [recut, *self.edits(gone[recut.removed :], come[recut.added :])]
        edits = []
        unpaired = come.start
        for place in gone:
            pair = self._counterpart(place, gone, range(unpaired, come.stop))
            if pair is None:
                edits.append(self._removed(place, unpaired))
                continue
            edits += [self._inserted(place, new) for new in range(unpaired, pair.new)]
            if self.old[place] is not self.new[pair.new]:
                edits.append(pair)
            if pair.how is How.JSON and self.old[place].tag != self.new[pair.new].tag:
                edits.append(_new_id(place, pair.new))
            unpaired = pair.new + 1
        return edits + [self._inserted(gone.stop, new) for new in range(unpaired, come.stop)]

    def _recut(self, gone: range, come: range) -> Edit | None:
        """The gap may open with the same text on both sides, in more blocks on one."""
        was, now = _texts(self.old, gone), _texts(self.new, come)
        if len(was) == len(now) or not (was and now) or was[0].role != now[0].role:
            return None
        old, new = ("".join(each.text for each in blocks) for blocks in (was, now))
        if squeezed(old) != squeezed(new):
            return None
        subject = "system" if self.in_system else "text"
        places = gone.start, come.start, len(was), len(now)
        return Edit(What.TEXT, subject, *places, 0, len(old), True, How.CUT)

    def _counterpart(self, place: int, gone: range, come: range) -> Edit | None:
        was = self.old[place]
        reach = [
            new
            for new in come[:PAIRING_REACH]
            if self.new[new].role == was.role and self.new[new].kind == was.kind
        ]
        if not reach:
            return None
        # With blocks to spare on either side, the nearest is not always the counterpart.
        spare = gone.stop - place - len(come)
        options = [self._replaced(place, new) for new in (reach if spare < 0 else reach[:1])]
        pair = next((edit for edit in options if edit.alike), options[0])
        if spare > 0 and not pair.alike and self._replaced(place + 1, come.start).alike:
            return None
        return pair

    def _removed(self, old: int, new: int) -> Edit:
        was = self.old[old]
        how = How.TWICE if _has_twin(self.old, old) else How.OTHER
        if self.in_system:
            return Edit(What.TEXT, "system", old, new, added=0, changed=was.size, how=how)
        return Edit(What.REMOVED, was.kind, old, new, added=0, changed=was.size, how=how)

    def _inserted(self, old: int, new: int) -> Edit:
        now = self.new[new]
        if now.kind == "thinking":  # It is back, after the earlier request left it out.
            return Edit(What.REMOVED, "thinking", old, new, removed=0, changed=now.size)
        subject = "system" if self.in_system else "text"
        how = How.TWICE if _has_twin(self.new, new) else How.OTHER
        return Edit(What.TEXT, subject, old, new, removed=0, changed=now.size, how=how)

    def _replaced(self, old: int, new: int) -> Edit:
        was, now = self.old[old], self.new[new]
        if was.text == now.text and was.kind == "thinking":  # Its signature is gone, or back.
            return Edit(What.TEXT, "ids", old, new, alike=True, how=How.REASONING)
        if was.text == now.text:
            return _new_id(old, new)
        subject = "system" if self.in_system else was.kind
        how = how_it_differs(was, now)
        if how is How.JSON and len(was.text) == len(now.text) and has_same_keys(was, now):
            return Edit(What.KEY_ORDER, subject, old, new, alike=True, how=how)

        removed, added, behind = change(was.text, now.text)
        if was.kind == "media":
            removed, added, behind = was.size, now.size, 0
        changed = max(removed, added)
        is_cut = not added and removed >= SHORTEST_REMINDER
        what = What.TEXT if self.in_system else self._what(old, new, removed, added)
        if how is not How.OTHER:
            return Edit(what, subject, old, new, 1, 1, 0, behind + removed, True, how)
        if not removed and was.kind == "text" and once(now.text) == once(was.text):
            return Edit(what, subject, old, new, 1, 1, changed, behind, True, How.TWICE)
        if was.tag or now.tag:
            alike = was.tag == now.tag and was.kind != "thinking"
        else:
            is_telling = self.in_system or len(was.text) > SHORTEST_RECOGNISED
            alike = is_cut or (is_telling and changed <= SLIGHT * len(was.text))
        return Edit(what, subject, old, new, 1, 1, changed, behind, alike)

    def _what(self, old: int, new: int, removed: int, added: int) -> What:
        """Of a change to a message, by how many characters it removed and added."""
        was, now = self.old[old], self.new[new]
        is_minor = 2 * max(removed, added) <= max(len(was.text), len(now.text))
        if not added and removed >= SHORTEST_REMINDER:
            following = self.old[old : old + _LONGEST_TURN]
            is_newest = all(each.role != "assistant" for each in following)
            is_reminder = is_newest and (is_minor or was.kind == "text")
            return What.REMOVED if is_reminder else What.REWRITTEN
        is_shortened = now.size < (1 - SLIGHT) * was.size or removed > 2 * added + SHORTEST_REMINDER
        if is_shortened and (was.kind != "text" or was.role == "assistant"):
            return What.REWRITTEN
        return What.TEXT if is_minor or self._leads(old) else What.REWRITTEN

    def _leads(self, place: int) -> bool:
        """Whether this is context set before the first question, such as a status."""
        if self.old[place - 1].kind != "setting" or place + 1 == len(self.old):
            return False
        return self.old[place].role == self.old[place + 1].role == "user"


def _texts(blocks: Sequence[Block], places: range) -> list[Block]:
    """Those with which these places begin, as far as they are texts of one role."""
    own = (blocks[place] for place in places)
    return list(takewhile(lambda b: b.kind == "text" and b.role == blocks[places.start].role, own))


def is_repeat(blocks: Sequence[Block], at: int) -> bool:
    """Whether a text is that of the block before it or, if it is the system's, of any earlier."""
    block = blocks[at]
    is_telling = block.kind == "text" and block.size > SHORTEST_RECOGNISED
    return is_telling and block in blocks[0 if block.role == "system" else max(0, at - 1) : at]


def _has_twin(blocks: Sequence[Block], at: int) -> bool:
    """An alignment may take either of two copies for the new one."""
    twins = (n for n in range(at, len(blocks)) if blocks[n] is blocks[at])
    return any(is_repeat(blocks, n) for n in twins)


def once(text: str) -> str:
    """One copy of a text that consists of several, with white space between. Else the text."""
    first = text[: text.find(text[:SHORTEST_RECOGNISED], SHORTEST_RECOGNISED)].rstrip()
    return first if first and not text.replace(first, "").strip() else text.rstrip()


def _new_id(old: int, new: int) -> Edit:
    return Edit(What.TEXT, "ids", old, new, alike=True, how=How.ID)


def how_it_differs(was: Block, now: Block) -> How:
    if was.kind == "media":
        return How.URL if was.tag and was.tag == now.tag else How.OTHER
    if was.kind == "thinking":
        return How.REASONING if was.tag and was.tag == now.tag else How.OTHER
    if _may_be_same_json(was.text, now.text) and _is_same_json(was, now):
        return How.JSON
    if was.tag != now.tag:
        return How.OTHER
    old, new = _as_read(was), _as_read(now)
    if same_words(old, new):
        return How.OTHER if nesting_matters(old, new) else How.WHITESPACE
    if was.role == "assistant" and without_reasoning(old) == without_reasoning(new):
        return How.REASONING
    if unsigned(old) == unsigned(new):
        return How.URL
    if is_shuffled(old, new) and not only_stamps_differ(old, new):
        return How.ITEMS
    return How.OTHER


def only_stamps_differ(was: str, now: str) -> bool:
    """Whether two texts are one template with other times, numbers or ids in it."""
    old, new = middles(was, now)
    return shape_of(old) == shape_of(new)


def has_same_keys(was: Block, now: Block) -> bool:
    """Whether to sort their keys, and leave out the spaces, makes one block of them."""
    return sorted_keys(was).text == sorted_keys(now).text


def _is_same_json(was: Block, now: Block) -> bool:
    old, new = sorted_keys(was).text, sorted_keys(now).text
    if old == new:
        return True
    # Python's way to print a dictionary is no JSON, so that its keys stay unsorted.
    spellings = {plainly_spelt(old), plainly_spelt(was.text)}
    is_same = not spellings.isdisjoint((plainly_spelt(new), plainly_spelt(now.text)))
    return is_same and not same_words(_as_read(was), _as_read(now))


def _may_be_same_json(was: str, now: str) -> bool:
    """A quick test that spares most texts the parsing."""
    return ("{" in was or "[" in was) and all(was.count(sign) == now.count(sign) for sign in "{[:")


def _as_read(block: Block) -> str:
    """The text of a tool, or of a call to one, is JSON, which escapes its line breaks."""
    if block.kind not in ("tool", "tool_use"):
        return block.text
    return block.text.replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t")
