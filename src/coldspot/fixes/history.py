"""The fixes that send again what earlier calls of a conversation sent."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import ClassVar

from msgspec.structs import replace

from coldspot.caches.request import Request
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Stage
from coldspot.link.align import Run, common_head
from coldspot.link.difference import name_of
from coldspot.link.edits import Edit, How, how_it_differs, is_repeat, once
from coldspot.link.habits import CALLS_PER_COMPACTION
from coldspot.link.layout import Layout, size_of
from coldspot.link.steps import Step, body_of, layout_of
from coldspot.model.calls import Block, Blocks, block, with_text
from coldspot.model.report import Risk
from coldspot.model.rewrites import Insert, Remove, Replace, SetField, Split

MOST_GROWTH = 3
"""A client that keeps its history still trims it once the prompt is so many times as long."""
MOST_RESTORED = 400_000
"""Or so many characters longer, which is half of a usual context window."""


class KeepHistory(Fix, frozen=True):
    """Undo these edits, by sending the blocks as they were first sent."""

    stage: ClassVar[Stage] = Stage.RESTORE
    edits: frozenset[Edit]
    instruction: str
    its_risk: Risk

    def advice_for(self, draft: Draft) -> str:
        return self.instruction

    @property
    def least_risk(self) -> Risk:
        return self.its_risk

    def concerns(self, conversation: Sequence[Request]) -> bool:
        for request in conversation:
            if not self.edits.isdisjoint(body_of(request.step).edits):
                return True
        return False


def restore_history(draft: Draft, fixes: Sequence[KeepHistory]) -> None:
    """All such fixes apply together, since each call inherits what the one before restored."""
    if not (fixes and draft.step and draft.previous):
        return
    body = body_of(draft.step)
    if body.compacted or not body.is_certain:
        return
    edits = [edit for edit in body.edits if any(edit in fix.edits for fix in fixes)]
    restored = _restored(body.layout, layout_of(body.closest), draft.previous, body.runs, edits)
    if not restored or _is_time_to_trim(draft, restored):
        return
    draft.restored = restored
    for place in sorted(restored, reverse=True):
        put(draft, body.layout.index(place), restored[place])


def _restored(
    layout: Layout, before: Layout, previous: Draft, runs: Sequence[Run], edits: Sequence[Edit]
) -> dict[int, Blocks]:
    restored = {}
    for place, blocks in previous.restored.items():
        for old, new, length in runs or [Run(0, 0, len(before.blocks))]:
            if old <= place < old + length:
                restored[place - old + new] = blocks

    def as_first_sent(edit: Edit) -> Blocks:
        places = range(edit.old, edit.old + edit.removed)
        return tuple(chain(*(previous.restored.get(p, (before.blocks[p],)) for p in places)))

    for edit in edits:
        # Thinking that no earlier request showed is not dropped in its turn.
        is_new = edit.subject == "thinking" and not edit.removed
        if edit.how is How.ID:
            *before_it, first = as_first_sent(edit) or (layout.blocks[edit.new],)
            now = restored.get(edit.new, layout.blocks[edit.new : edit.new + 1])[-1]
            restored[edit.new] = (
                *before_it,
                block(now.kind, now.role, now.text, first.tag, now.size),
            )
        elif edit.added and not (is_new and layout.blocks[edit.new] not in previous.blocks):
            restored.update(dict.fromkeys(range(edit.new, edit.new + edit.added), ()))
            restored[edit.new] = as_first_sent(edit)
    for edit in reversed(edits):
        if not edit.added and edit.new < len(layout.blocks):
            is_opener = layout.blocks[edit.new].kind == "setting"
            place = edit.new - 1 if is_opener else edit.new
            own = restored.get(place, (layout.blocks[place],))
            restored[place] = own + as_first_sent(edit) if is_opener else as_first_sent(edit) + own
    return {
        place: blocks
        for place, blocks in restored.items()
        if blocks != (layout.blocks[place],) and layout.blocks[place].kind != "setting"
    }


def _is_time_to_trim(draft: Draft, restored: Mapping[int, Blocks]) -> bool:
    sent = draft.sent.blocks
    added = sum(sum(map(size_of, own)) - sent[place].size for place, own in restored.items())
    if added > MOST_RESTORED:
        return True
    if added <= (MOST_GROWTH - 1) * sum(map(size_of, sent)):
        return False
    # A trim that comes more often would be a sliding window again.
    calls, earlier = 0, draft.previous
    while earlier and earlier.restored and calls < CALLS_PER_COMPACTION:
        calls, earlier = calls + 1, earlier.previous
    return calls == CALLS_PER_COMPACTION


def put(draft: Draft, at: int, blocks: Blocks) -> None:
    """Put these blocks in the place of one."""
    sent = draft.blocks[at]
    alike = [n for n, each in enumerate(blocks) if (each.role, each.kind) == (sent.role, sent.kind)]
    if not alike:
        if blocks:
            draft.apply(Insert(at, blocks))
        draft.apply(Remove(at + len(blocks)))
        return
    own = blocks.index(sent) if sent in blocks and blocks[-1] is not sent else alike[-1]
    if blocks[own + 1 :]:
        draft.apply(Insert(at + 1, blocks[own + 1 :]))
    if blocks[own] is not sent:
        draft.apply(Replace(at, blocks[own]))
    if own:
        draft.apply(Insert(at, blocks[:own]))


def keep_moved_text(draft: Draft) -> None:
    """Leave each turn's moved text where it was sent. Thinking is bound to all that precedes it."""
    notes = []
    previous = draft.previous
    for at, joined in previous.notes if previous else ():
        assert previous
        if common_head(previous.blocks, draft.blocks) != at:
            break
        if joined and draft.blocks[at] is not joined:
            break
        kept = previous.blocks[at]
        draft.apply(Replace(at, kept) if joined else Insert(at, (kept,)))
        notes.append((at, joined))
    first = len(draft.blocks) - draft.passing
    notes += [
        (at, draft.extended if at == first else None) for at in range(first, len(draft.blocks))
    ]
    draft.notes, draft.passing = notes, 0


class SplitAdditions(Fix, frozen=True):
    """Cut a text that grows where the earlier calls' texts ended, since entries end with blocks."""

    stage: ClassVar[Stage] = Stage.RESTORE
    words: ClassVar[str] = (
        "Send each addition as a block or a message of its own, leave the earlier ones as they "
        "are, and mark the newest."
    )
    edits: frozenset[Edit]

    def edit(self, draft: Draft) -> None:
        edits = body_of(draft.step).edits if draft.step else ()
        grown = next((edit for edit in edits if edit in self.edits), None)
        if not (grown and draft.previous):
            return
        text = draft.sent.blocks[grown.new].text
        was = draft.previous.sent.blocks[grown.old].text
        at = draft.count_now(draft.sent.index(grown.new))
        for piece in draft.previous.blocks[at:]:
            if not (draft.blocks[at].text.startswith(piece.text) and _split(draft, at, piece.size)):
                break
            at += 1
        if grown.behind:  # Fixed words follow the additions, so the next one goes before those.
            rest = draft.blocks[at].text
            end = max(0, len(rest) - common_head(was[::-1], text[::-1]))
            _split(draft, at, rest.rfind("\n", 0, end + 1) + 1 or end)


def _split(draft: Draft, at: int, offset: int) -> bool:
    """Whether the block was split. It is not where either half would be blank."""
    text = draft.blocks[at].text
    if can_split := bool(text[:offset].strip() and text[offset:].strip()):
        draft.apply(Split(at, offset))
    return can_split


class SendOnce(Fix, frozen=True):
    """Leave out each further copy of these texts."""

    stage: ClassVar[Stage] = Stage.RESTORE
    risk: ClassVar[Risk] = "review"
    words: ClassVar[str] = "Send it once. Look for code that adds it to a history which has it."
    texts: frozenset[Block]

    def edit(self, draft: Draft) -> None:
        for at in reversed(range(len(draft.blocks))):
            sent = draft.blocks[at]
            if sent in self.texts and is_repeat(draft.blocks, at):
                draft.apply(Remove(at))
            elif sent in self.texts and once(sent.text) != sent.text.rstrip():
                draft.apply(Replace(at, with_text(sent, once(sent.text))))


class KeepSpelling(Fix, frozen=True):
    """Send each block as its app first spelt it, in any conversation."""

    stage: ClassVar[Stage] = Stage.RESTORE
    risk: ClassVar[Risk] = "review"
    firsts: Mapping[Block, Block]
    instruction: str
    borrows: bool
    """More than the spelling would come from another conversation, such as a URL's signature."""

    @property
    def mixes_conversations(self) -> bool:
        return self.borrows

    def advice_for(self, draft: Draft) -> str:
        return self.instruction

    def edit(self, draft: Draft) -> None:
        for at, sent in enumerate(draft.blocks):
            if (first := self.firsts.get(sent, sent)) is not sent:
                draft.apply(Replace(at, first))


class OfferAllTools(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.RESTORE
    risk: ClassVar[Risk] = "review"
    tools: Mapping[int, Mapping[str, Block]]
    """For each conversation, every tool that it or its kin were ever offered, by name."""
    keeps_order: bool
    """The tools also change their order. That is another fault, with a fix of its own."""
    borrows: bool = False
    """Some conversation would get a tool that only another was offered."""
    appended: str | None = None
    """What this model takes in the history, to change its tools with no miss."""

    def advice_for(self, draft: Draft) -> str:
        if self.appended:
            return (
                f"This model can change its tools with no miss: append {self.appended}. Send the "
                "same top-level list on every call of a conversation."
            )
        return (
            "Offer the same tools on every call of a conversation, and refuse a call to one that "
            "is not allowed at that point."
        )

    @property
    def mixes_conversations(self) -> bool:
        return self.borrows

    def edit(self, draft: Draft) -> None:
        union = self.tools.get(draft.step.conversation) if draft.step else None
        if not union:
            return
        sent = draft.blocks[: len(draft.section("tools"))]
        offered = {name_of(tool): tool for tool in sent}
        names = {**offered, **union} if self.keeps_order else union
        wanted = tuple(_as_offered(offered.get(name), union[name]) for name in names)
        for at, (was, now) in enumerate(zip(sent, wanted, strict=False)):
            if was is not now:
                draft.apply(Replace(at, now))
        if len(wanted) > len(sent):
            # They go before the last tool, so that a marker on it still ends the list.
            at = max(0, len(sent) - 1)
            draft.apply(Insert(at, wanted[at:-1] if sent else wanted))
            if sent:
                draft.apply(Replace(len(wanted) - 1, wanted[-1]))


def _as_offered(sent: Block | None, latest: Block) -> Block:
    is_respelt = sent and sent is not latest and how_it_differs(sent, latest) is How.JSON
    return sent if sent and is_respelt else latest


def tools_of(steps: Sequence[Step]) -> dict[str, Block]:
    """In the order of their first use, each in its latest version."""
    lists = dict.fromkeys(layout_of(step).tools for step in steps)
    return {name_of(tool): tool for tools in lists for tool in tools}


class HoldSetting(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.RESTORE
    risk: ClassVar[Risk] = "review"
    name: str
    firsts: Mapping[int, Layout]
    """For each conversation, the request whose value it should hold."""
    instruction: str

    def advice_for(self, draft: Draft) -> str:
        return self.instruction

    @property
    def is_in_request(self) -> bool:
        return self.name != "scope"

    def edit(self, draft: Draft) -> None:
        first = self.firsts.get(draft.step.conversation) if draft.step else None
        if first is None or first.settings.get(self.name) == draft.sent.settings.get(self.name):
            return
        if self.name == "model":
            draft.call, draft.rules = replace(draft.call, model=first.call.model), first.rules
            draft.apply(SetField("model", json.dumps(first.call.model)))
        elif self.name == "scope":
            draft.call, draft.rules = replace(draft.call, route=first.call.route), first.rules
            draft.is_edited = True
        else:
            values = {setting.name: setting.value for setting in first.prompt.settings}
            draft.apply(SetField(self.name, values.get(self.name)))
