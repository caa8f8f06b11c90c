"""The fixes that give the same content one spelling and one order."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import groupby
from typing import ClassVar

from coldspot.apis.blocks import sorted_keys
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Count, Fix, Section, Stage
from coldspot.fixes.lists import Listing
from coldspot.link.difference import name_of
from coldspot.model.calls import Block, Kind, block
from coldspot.model.report import Risk
from coldspot.model.rewrites import Remove, Reorder, Replace

_sorted_keys = lru_cache(maxsize=1 << 14)(sorted_keys)


class Respell(Fix, frozen=True):
    """Changes each block of some kinds, in one section, on its own."""

    stage: ClassVar[Stage] = Stage.SPELL
    risk: ClassVar[Risk] = "low"
    section: Section
    kinds: tuple[Kind, ...]

    def respelt(self, old: Block) -> Block:
        raise NotImplementedError

    def edit(self, draft: Draft) -> None:
        blocks, kinds = draft.blocks, self.kinds
        for at in draft.section(self.section):
            old = blocks[at]
            if old.kind in kinds and (new := self.respelt(old)) is not old:
                draft.apply(Replace(at, new))


class SortKeys(Respell, frozen=True):
    words: ClassVar[str] = (
        "Serialise it one way: sort the keys and leave out the spaces, or keep the original string."
    )

    def respelt(self, old: Block) -> Block:
        return _sorted_keys(old)


class StripWhitespace(Respell, frozen=True):
    words: ClassVar[str] = (
        "Send the same bytes every time: strip the whitespace around the text before it is first "
        "sent."
    )

    def respelt(self, old: Block) -> Block:
        return _with_text(old, old.text.strip() or old.text)


class SortItems(Respell, frozen=True):
    stage: ClassVar[Stage] = Stage.SORT
    words: ClassVar[str] = (
        "Sort the items of the list before you join them, if their order means nothing."
    )
    listings: tuple[Listing, ...]

    @property
    def quotes(self) -> tuple[str, ...]:
        return tuple(words for listing in self.listings for words in listing.quotes)

    def respelt(self, old: Block) -> Block:
        text = old.text
        for listing in self.listings:
            text = listing.sort(text)
        return _with_text(old, text)


class SortTools(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.SORT
    risk: ClassVar[Risk] = "low"
    words: ClassVar[str] = "Sort the tools by name."

    def edit(self, draft: Draft) -> None:
        _sort(draft, draft.section("tools"), name_of)


class SortBlocks(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.SORT
    risk: ClassVar[Risk] = "low"
    words: ClassVar[str] = "Keep one order: sort these blocks."
    section: Section
    start: Count
    stop: Count
    """Counted from the start of the section."""

    def edit(self, draft: Draft) -> None:
        indices = draft.section(self.section)[self.start : self.stop]
        if len({draft.blocks[at].role for at in indices}) == 1:
            _sort(draft, indices, lambda each: each.text)


class SortResults(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.SORT
    risk: ClassVar[Risk] = "low"
    words: ClassVar[str] = "Keep one order: always send the results in the order of the tool calls."

    def edit(self, draft: Draft) -> None:
        blocks = draft.blocks
        calls = {each.tag: at for at, each in enumerate(blocks) if each.kind == "tool_use"}
        for kind, run in groupby(range(len(blocks)), key=lambda at: blocks[at].kind):
            if kind == "tool_result":
                _sort(draft, list(run), lambda each: f"{calls.get(each.tag, 0):09}")


class DropBillingLine(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.SPELL
    risk: ClassVar[Risk] = "review"
    words: ClassVar[str] = (
        "Only the Claude API strips this line. Start Claude Code with "
        "CLAUDE_CODE_ATTRIBUTION_HEADER=0, or remove the line in the gateway."
    )

    def edit(self, draft: Draft) -> None:
        for at in draft.section("system")[:1]:
            if draft.blocks[at].kind == "billing":
                draft.apply(Remove(at))


def _sort(draft: Draft, indices: Iterable[int], key: Callable[[Block], str]) -> None:
    sent = list(indices)
    ordered = sorted(sent, key=lambda at: key(draft.blocks[at]))
    if ordered != sent:
        draft.apply(Reorder(sent[0], tuple(at - sent[0] for at in ordered)))


def _with_text(old: Block, text: str) -> Block:
    if text == old.text:
        return old
    return block(old.kind, old.role, text, old.tag, old.size + len(text) - len(old.text))
