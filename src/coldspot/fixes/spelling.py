"""The fixes that give the same content one spelling and one order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import ClassVar, Self, TypeVar

from msgspec.structs import replace

from coldspot.caches.request import Request
from coldspot.fixes.addresses import addresses
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Count, Fix, Section, Stage
from coldspot.fixes.lists import ListLocator
from coldspot.link.difference import name_of
from coldspot.link.steps import body_of
from coldspot.model.calls import Block, Kind, with_text
from coldspot.model.report import Risk
from coldspot.model.rewrites import Remove, Reorder, Replace

Item = TypeVar("Item")


class Respell(Fix, frozen=True):
    """Changes some blocks of one section, each on its own."""

    stage: ClassVar[Stage] = Stage.SPELL
    risk: ClassVar[Risk] = "low"
    section: Section
    kinds: tuple[Kind, ...]
    blocks: tuple[str, ...] = ()
    """The addresses of those that were seen to vary."""

    @property
    def knows_its_place(self) -> bool:
        return bool(self.blocks)

    def widened(self, other: Fix) -> Fix:
        if not (isinstance(other, type(self)) and other.section == self.section):
            return self
        if not (self.blocks and other.blocks):
            return self
        places = {"kinds": both(self.kinds, other.kinds), "blocks": both(self.blocks, other.blocks)}
        return replace(self, **places, **self.learnt_with(other))

    def learnt_with(self, other: Self) -> dict[str, object]:
        """Its other fields, with what the other has learnt too."""
        raise NotImplementedError

    def respelt(self, old: Block, address: str) -> Block:
        raise NotImplementedError

    def concerns(self, conversation: Sequence[Request]) -> bool:
        """A request that a later one repeats whole holds no block that needs a look of its own."""
        bodies = [body_of(request.step) for request in conversation]
        repeated = {body.closest for body in bodies if body.continues and not body.runs}
        longest = (each.layout for each in conversation if each.step not in repeated)
        return any(next(self._replacements(Draft(layout)), None) for layout in longest)

    def edit(self, draft: Draft) -> None:
        for replacement in self._replacements(draft):
            draft.apply(replacement)

    def _replacements(self, draft: Draft) -> Iterator[Replace]:
        for at, address in addresses(draft, self.section):
            old = draft.blocks[at]
            is_place = old.kind in self.kinds and (address in self.blocks or not self.blocks)
            if is_place and (new := self.respelt(old, address)) is not old:
                yield Replace(at, new)


class StripWhitespace(Respell, frozen=True):
    leading: str = ""
    trailing: str = ""
    """The characters that were seen to come and go at each end."""

    def learnt_with(self, other: Self) -> dict[str, object]:
        return {
            "leading": "".join(both(self.leading, other.leading)),
            "trailing": "".join(both(self.trailing, other.trailing)),
        }

    def advice_for(self, draft: Draft) -> str:
        ends = ("start", self.leading), ("end", self.trailing)
        where = " and the ".join(end for end, characters in ends if characters)
        return (
            f"Send the same bytes every time: strip the whitespace at the {where} of the text "
            "before it is first sent."
        )

    def respelt(self, old: Block, address: str) -> Block:
        return with_text(old, old.text.lstrip(self.leading).rstrip(self.trailing) or old.text)


class SortItems(Respell, frozen=True):
    stage: ClassVar[Stage] = Stage.SORT
    risk: ClassVar[Risk] = "review"
    words: ClassVar[str] = (
        "Sort the items of the list before you join them, if their order means nothing."
    )
    listings: tuple[ListLocator, ...] = ()

    @property
    def knows_its_place(self) -> bool:
        return bool(self.blocks or self.quotes)

    @property
    def quotes(self) -> tuple[str, ...]:
        return tuple(words for listing in self.listings for words in listing.quotes)

    def learnt_with(self, other: Self) -> dict[str, object]:
        return {"listings": both(self.listings, other.listings)}

    def respelt(self, old: Block, address: str) -> Block:
        text = old.text
        for listing in self.listings:
            text = listing.sort(text)
        return with_text(old, text)


class SortTools(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.SORT
    risk: ClassVar[Risk] = "low"
    words: ClassVar[str] = "Sort the tools by name."

    def edit(self, draft: Draft) -> None:
        _sort(draft, draft.section("tools"), name_of)


class SortBlocks(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.SORT
    risk: ClassVar[Risk] = "review"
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
    risk: ClassVar[Risk] = "review"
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


def both(ours: Iterable[Item], theirs: Iterable[Item]) -> tuple[Item, ...]:
    """Ours, and then those of theirs that we lack."""
    return tuple(dict.fromkeys((*ours, *theirs)))


def _sort(draft: Draft, indices: Iterable[int], key: Callable[[Block], str]) -> None:
    sent = list(indices)
    ordered = sorted(sent, key=lambda at: key(draft.blocks[at]))
    if ordered != sent:
        draft.apply(Reorder(sent[0], tuple(at - sent[0] for at in ordered)))
