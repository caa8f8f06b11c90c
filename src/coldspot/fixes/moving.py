"""The fix for text that must change: send it behind the text that does not."""

from enum import Enum
from typing import ClassVar

from msgspec.structs import astuple, replace

from coldspot.apis.rejections import takes_system_message
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Section, Stage
from coldspot.fixes.spans import FoundText, Line, Span, Texts, find_pieces, without
from coldspot.fixes.wholes import ends_open
from coldspot.link.stamps import has_only_times, has_seconds
from coldspot.model.calls import Role, block, with_text
from coldspot.model.report import Risk
from coldspot.model.rewrites import Insert, Remove, Replace, with_words, words

MOST_LEARNT = 32
"""Spans in one fix, from all the parts of a log. Every request is searched for each."""
_OWN_ROUTES = ("anthropic", "openai", "azure")
"""A gateway may lift a late system message into the system prompt."""


class Destination(Enum):
    """Where moved text goes, in words."""

    SYSTEM_END = "the end of the system prompt"
    OPENING_END = "the end of the conversation's opening, before the first reply"
    CLOSING = "a system message of its own, after the last message"
    LAST_MESSAGE = "the end of the last message, adding no message"

    @property
    def is_behind_history(self) -> bool:
        return self in (Destination.CLOSING, Destination.LAST_MESSAGE)


class MoveText(Fix, frozen=True):
    stage: ClassVar[Stage] = Stage.MOVE
    section: Section
    spans: tuple[Span, ...]
    stays: bool = False
    """Later requests keep each turn's moved text in their history."""
    near: bool = False
    """It goes to the end of its own section, and not behind the history."""
    every_call: bool | None = None
    """Whether it was seen to change on every call. A file of version 1 does not say."""
    tool: str = ""
    """In the tools: the one whose description holds it."""

    @property
    def needs_history(self) -> bool:
        return self.stays

    @property
    def quotes(self) -> tuple[str, ...]:
        return tuple(quote for span in self.spans for quote in span.quotes)

    @property
    def least_risk(self) -> Risk:
        # A file of version 1 found lines with any kind of span.
        is_of_version_1 = self.every_call is None and not self.near
        are_lines = is_of_version_1 or all(isinstance(span, Line) for span in self.spans)
        return "low" if are_lines and self.section != "tools" else "review"

    def widened(self, other: Fix) -> Fix:
        if not (isinstance(other, MoveText) and other.least_risk == self.least_risk):
            return self
        spans = tuple(dict.fromkeys((*self.spans, *other.spans)))
        is_alike = astuple(replace(other, spans=self.spans)) == astuple(self)
        return replace(self, spans=spans) if is_alike and len(spans) <= MOST_LEARNT else self

    def advice_for(self, draft: Draft) -> str:
        destination = self.destination(draft) or Destination.LAST_MESSAGE
        whole = "" if self.least_risk == "low" else ", with any tags or heading,"
        advice = f"Move the text that changes in {{path}}{whole} to {destination.value}."
        if self.near:
            return advice
        return f"{advice} Leave it {'in' if self.stays else 'out of'} the history on later turns."

    def risk_in(self, draft: Draft) -> Risk | None:
        texts = self.texts(draft)
        pieces, destination = find_pieces(self.spans, texts), self.destination(draft)
        if pieces == []:
            return "none"
        if not (pieces and destination and self._keeps_thinking(draft, pieces, texts)):
            return None
        if self.section == "tools":
            return "review" if "".join(without(pieces, texts)).strip() else None
        if self.least_risk == "review" or not all(piece.is_stamp for piece in pieces):
            return "review"
        if destination is not Destination.LAST_MESSAGE:
            return "low"
        # There it stands beside what the user wrote, and in a tool loop after a tool's result.
        are_times = all(has_only_times(piece.text(texts)) for piece in pieces)
        keeps_role = self.section != "system" or draft.blocks[-1].role == "system"
        has_tools = draft.section("tools") or draft.blocks[-1].kind == "tool_result"
        return "low" if (are_times or keeps_role) and not has_tools else "review"

    def edit(self, draft: Draft) -> None:
        indices, texts = self._indices(draft), self.texts(draft)
        pieces, destination = find_pieces(self.spans, texts), self.destination(draft)
        if not (pieces and destination):
            return
        moved = ""
        for piece in pieces:
            moved = _joined(moved, piece.text(texts))
        rests = without(pieces, texts)
        for position in sorted({piece.position for piece in pieces}, reverse=True):
            at, rest = indices[position], rests[position]
            left = with_words(draft.blocks[at], rest)
            draft.apply(Replace(at, left) if rest.strip() else Remove(at))
        if destination.is_behind_history:
            _put_last(draft, moved, "system" if destination is Destination.CLOSING else None)
        elif destination is Destination.SYSTEM_END:
            _put(draft, draft.section("system").stop, moved, "system")
        else:
            _put(draft, _users_opening(draft).stop, moved, "user")

    def texts(self, draft: Draft) -> Texts:
        """What may be moved of each block that it looks at."""
        role = "user" if self.section in ("opening", "messages") else self.section
        blocks = map(draft.blocks.__getitem__, self._indices(draft))
        return tuple(words(each) if each.role == role else "" for each in blocks)

    def destination(self, draft: Draft) -> Destination | None:
        """None where the request has no place for the text."""
        if self.near:
            is_system = self.section == "system"
            section = draft.section("system") if is_system else _users_opening(draft)
            texts = [words(draft.blocks[at]) for at in section]
            if not texts or ends_open(texts) or (draft.is_chained and not is_system):
                return None
            return Destination.SYSTEM_END if is_system else Destination.OPENING_END
        last, api = draft.blocks[-1], draft.call.route.api
        # The provider would keep it in the history, and nothing may follow the start of a reply.
        if draft.is_chained or last.role == "assistant" or not draft.section("messages"):
            return None
        is_known = draft.rules.provider in _OWN_ROUTES and takes_system_message(api, draft.rules)
        if self.section == "system" and is_known:
            return Destination.CLOSING
        if last.kind in ("other", "passing") or (
            last.role == "system" and self.section != "system"
        ):
            return None
        return Destination.LAST_MESSAGE

    def _indices(self, draft: Draft) -> list[int]:
        section = draft.section(self.section)
        return [at for at in section if self.tool in ("", draft.blocks[at].tag)]

    def _keeps_thinking(self, draft: Draft, pieces: list[FoundText], texts: Texts) -> bool:
        """Whether thinking that is bound to its prefix stays valid, if the app sends any back.

        An app whose prompt changes on every call cannot be sending any.
        """
        if self.near or self.stays or not draft.rules.binds_thinking:
            return True
        if self.every_call is None:
            return any(has_seconds(piece.text(texts)) for piece in pieces)
        return self.every_call


def _users_opening(draft: Draft) -> range:
    opening = draft.section("opening")
    others = (at for at in opening if draft.blocks[at].role != "user")
    return range(opening.start, next(others, opening.stop))


def _put(draft: Draft, at: int, text: str, role: Role) -> None:
    """As a block of its own where a marker can stand before it, and else in the block before."""
    before = draft.blocks[at - 1] if at else None
    is_one_string = at > 0 and draft.path(at - 1).startswith("instructions")
    can_join = before and (before.kind, before.role) == ("text", role)
    if before and can_join and (is_one_string or not draft.rules.uses_markers):
        draft.apply(Replace(at - 1, with_text(before, _joined(before.text, text))))
    else:
        draft.apply(Insert(at, (block("text", role, text),)))


def _put_last(draft: Draft, text: str, role: Role | None) -> None:
    """In a message with this role or, with none, in the last message."""
    last, api = draft.blocks[-1], draft.call.route.api
    # There a result is a message of its own, and a host with no markers may take only a string.
    is_result = api in ("chat", "responses") and last.kind == "tool_result"
    is_string = api == "chat" and last.kind == "text" and not draft.rules.uses_markers
    if role is None and (is_result or is_string):
        draft.extend_last(with_text(last, _joined(last.text, text, "\n\n")))
    else:
        draft.append(block("text", role or last.role, text))


def _joined(first: str, second: str, gap: str = "\n") -> str:
    return first + second if not first or first.endswith(gap) else first + gap + second
