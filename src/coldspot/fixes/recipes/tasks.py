"""What a programmer has to do for a fix, in terms that every framework has."""

import re
from typing import Literal, get_args

from msgspec.structs import replace

from coldspot.apis.rejections import marker_field
from coldspot.fixes import edit, mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Fixes, Section
from coldspot.fixes.history import HoldSetting, KeepHistory
from coldspot.fixes.markers import (
    Bridge,
    KeepLonger,
    MarkLast,
    MarkShared,
    SetLifetime,
    UnmarkOpenings,
)
from coldspot.fixes.moving import Destination, MoveText
from coldspot.fixes.recipes.settings import DropTimeOfDay, MarkReplies
from coldspot.fixes.spelling import SortTools
from coldspot.link.edits import What
from coldspot.link.layout import Layout, is_automatic

# In the order in which a recipe gives them. "_marked" is with a marker just before the moved text.
Task = Literal[
    "trim_rarely",
    "drop_time_of_day",
    "mark_replies",
    "sort_tools",
    "mark_tools",
    "mark_system",
    "end_system",  # Move text to the end of the system prompt.
    "end_system_marked",
    "split_system",  # Mark the system prompt where the calls begin to differ.
    "end_opening",  # Move text to the end of the first message.
    "mark_context",  # Mark the first message where the calls begin to differ.
    "mark_examples",  # Mark the last reply that a conversation's first call holds already.
    "keep_closing",  # As "close" and "join", but the text stays in the history.
    "keep_joined",
    "unmark_last",
    "unmark_message",
    "mark_last",
    "close",  # Move text into a system message after the last message.
    "close_marked",
    "join",  # Move text to the end of the last message.
    "join_marked",
    "set_field",
    "set_key",
]
Tasks = list[Task | None]
"""None stands for something that no recipe does."""
CLOSING: tuple[Task, ...] = ("keep_closing", "close", "close_marked")
_ORDER: Tasks = [*get_args(Task), None]

Form = Literal["no_marker", "instructions", "one_system_block", "one_last_block"]
"""What a row may need of the request as it was sent. "instructions" hold the system prompt."""

_OWN_MARKERS = {
    "messages": "cache_control",
    "converse": "cachePoint",
    "chat": "prompt_cache_breakpoint",
    "responses": "prompt_cache_breakpoint",
}
_MARKED_SECTIONS: dict[Task, Section] = {"mark_tools": "tools", "mark_system": "system"}
_HEAD_MARKERS = 2
"""A framework that is asked to cache may mark the tools and the system prompt unbidden."""


class FixedRequest:
    """One request with all its app's fixes made, so that two recipes never clash."""

    def __init__(self, fixes: Fixes, layout: Layout) -> None:
        self.fixes, self.rules, self.api = fixes, layout.rules, layout.call.route.api
        self.model = layout.call.model
        self._draft = draft = Draft(layout)
        self.forms = _forms(draft)
        self._was_automatic = is_automatic(draft.outline, self.rules)
        self._had_late_marker = any(at in draft.section("messages") for at in draft.outline.markers)
        self._destinations = {f: f.destination(draft) for f in fixes if isinstance(f, MoveText)}
        edit(draft, fixes)
        self._markers = mark(draft, fixes).markers
        self.is_long = any(self._markers.values())

    def tasks(self, fixes: Fixes) -> Tasks:
        """For some of the app's fixes."""
        return sorted({task for fix in fixes for task in self._tasks(fix)}, key=_ORDER.index)

    def remarks(self, fixes: Fixes) -> list[str]:
        """The names of what is to be said after their rows."""
        names = {UnmarkOpenings: "first_calls", Bridge: "bridge"}
        if not self.rules.implicit:
            names[SetLifetime] = "lifetime"
        return [names[type(fix)] for fix in fixes if type(fix) in names]

    @property
    def role(self) -> str:
        """Of text that goes behind the history."""
        return "system" if Destination.CLOSING in self._destinations.values() else "user"

    @property
    def field(self) -> tuple[str, object]:
        """The top-level field in which OpenAI's caches take their options, and its value."""
        if not self.rules.implicit:
            return "prompt_cache_retention", self.rules.lifetime(long=True).name
        mode = {} if is_automatic(self._draft.outline, self.rules) else {"mode": "explicit"}
        return "prompt_cache_options", mode | {"ttl": self.rules.lifetime(self.is_long).name}

    @property
    def system(self) -> str:
        return "".join(self._draft.blocks[at].text for at in self._draft.section("system"))

    @property
    def last_example(self) -> int:
        """The index of the last reply among the request's messages."""
        path = "" if self._last_reply is None else self._draft.path(self._last_reply)
        return int(found[1]) if (found := re.match(r"messages\[(\d+)", path)) else 0

    def marker_for(self, task: Task) -> Fixes:
        """The fix that sets the marker which a task sets, where the request has a place for it."""
        if task == "mark_last":
            return (MarkLast(),)
        section = _MARKED_SECTIONS[task]
        count = len(self._draft.section(section))
        return (MarkShared(section, count),) if count else ()

    def as_done(self, fix: Fix) -> Fix:
        """The fix as the rows make it: they leave no marker on the end of a system prompt that
        they mark within."""
        ends_there = max(self._markers, default=-1) in self._draft.section("system")
        is_within = not {"split_system", "end_system_marked"}.isdisjoint(self._tasks(fix))
        if isinstance(fix, MarkShared) and is_within and ends_there:
            return replace(fix, is_last=True)
        return fix

    @property
    def _last_reply(self) -> int | None:
        blocks = self._draft.blocks
        return max((at for at, each in enumerate(blocks) if each.role == "assistant"), default=None)

    def _tasks(self, fix: Fix) -> Tasks:
        match fix:
            case SortTools():
                return ["sort_tools"]
            case HoldSetting(name="cache_key"):
                return ["set_key"]
            case KeepLonger():
                return ["set_field"]
            case KeepHistory() if all(each.what is What.TRIMMED for each in fix.edits):
                return ["trim_rarely"]
            case DropTimeOfDay():
                return ["drop_time_of_day"]
            case MarkReplies():
                return ["mark_replies"]
            case MoveText():
                return [self._move(fix)]
        return self._marking_tasks(fix) if self._can_be_marked() else [None]

    def _move(self, fix: MoveText) -> Task | None:
        destination = self._destinations.get(fix)
        is_closing = destination is Destination.CLOSING
        behind = {each for each in self._destinations.values() if each and each.is_behind_history}
        if destination is None or (destination in behind and len(behind) > 1):
            return None
        if destination is Destination.OPENING_END:
            return "end_opening"
        if fix.stays:
            return "keep_closing" if is_closing else "keep_joined"
        plain: Task = "end_system" if fix.near else "close" if is_closing else "join"
        marked = "end_system_marked" if fix.near else self._marked_move
        if marked not in map(self._task_at, self._markers):
            return plain
        return marked if self._can_be_marked() else None

    @property
    def _marked_move(self) -> Task | None:
        if self.role == "system":
            return "close_marked"
        # There the text may become a part of a tool's result, which then takes no marker.
        return None if self.api in ("chat", "responses") else "join_marked"

    def _marking_tasks(self, fix: Fix) -> Tasks:
        match fix:
            case MarkLast(skip=0, after_replies=-1):
                return [self._task_at(max(self._markers)) if self._markers else None]
            case MarkShared():
                at, _ = fix.locate(self._draft)
                if at is None:
                    return []
                unmarking = self._unmarking() if fix.is_last else []
                return [self._task_at(at, is_shared=True), *unmarking]
            case UnmarkOpenings():
                return self._unmarking() or ["unmark_message"]
            case SetLifetime() if self.rules.implicit:
                return ["set_field"]
            case SetLifetime():
                return list(map(self._task_at, self._markers))
            case Bridge():
                return []
        return [None]

    def _unmarking(self) -> Tasks:
        """What takes the client's own marker off the messages."""
        if self._was_automatic:
            return ["set_field" if self.rules.implicit else "unmark_last"]
        return ["unmark_message"] if self._had_late_marker else []

    def _task_at(self, at: int, is_shared: bool = False) -> Task | None:
        """The task that puts a marker on this block."""
        draft = self._draft
        if at in draft.section("tools")[-1:]:
            return "mark_tools"
        if at in draft.section("system"):
            return self._task_in_system(at)
        if not is_shared and at == draft.markable(len(draft.blocks) - draft.passing):
            if not self._marks_any_end():
                return None
            if draft.passing:
                return self._marked_move
            return "mark_last" if self.rules.root_marker or self.api == "converse" else None
        if is_shared and at == self._last_reply:
            return "mark_examples"
        return "mark_context" if at in draft.section("opening")[:1] else None

    def _task_in_system(self, at: int) -> Task | None:
        system = self._draft.section("system")
        has_tail = Destination.SYSTEM_END in self._destinations.values()
        if at == system[-1]:
            return None if has_tail else "mark_system"
        if sum(each in system[:-1] for each in self._markers) > 1:  # The rows set one.
            return None
        if has_tail:
            return "end_system_marked" if at == system[-2] else None
        return "split_system"

    def _marks_any_end(self) -> bool:
        """Whether a marker is taken behind the last message, in this request and in later ones."""
        is_text = all(block.kind == "text" for block in self._draft.blocks)
        return is_text or not self.rules.marks_only_text

    def _can_be_marked(self) -> bool:
        """The rows know each API's own marker, and give all of a request's one lifetime."""
        start = self._draft.section("messages").start
        in_messages = sum(at >= start for at in self._markers)
        return (
            marker_field(self.api, self.rules) == _OWN_MARKERS.get(self.api)
            and not self._draft.call.route.invoked
            and len(set(self._markers.values())) <= 1
            and in_messages + _HEAD_MARKERS <= self.rules.max_markers
        )


def _forms(draft: Draft) -> list[Form]:
    system = [draft.path(at) for at in draft.section("system")]
    end = draft.path(len(draft.blocks) - 1)
    holds: dict[Form, bool] = {
        "no_marker": not draft.sent.markers,
        "instructions": len(system) == 1 and system[0].startswith("instructions"),
        "one_system_block": len(system) == 1,
        "one_last_block": not re.search(r"\.\w+\[[1-9]\d*\]$", end),
    }
    return [form for form in holds if holds[form]]
