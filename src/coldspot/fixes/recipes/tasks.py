"""What a programmer has to do for a fix, in terms that every framework has."""

from typing import Literal, get_args

from coldspot.apis.rejections import marker_field
from coldspot.fixes import edit, mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fix, Fixes
from coldspot.fixes.history import HoldSetting
from coldspot.fixes.markers import (
    Bridge,
    KeepLonger,
    MarkLast,
    MarkShared,
    SetLifetime,
    UnmarkOpenings,
)
from coldspot.fixes.moving import MoveText
from coldspot.fixes.spelling import SortTools
from coldspot.link.layout import Layout, is_automatic

# In the order in which a recipe gives them.
Task = Literal[
    "sort_tools",
    "keep",
    "mark_tools",
    "mark_system",
    "mark_context",
    "unmark_last",
    "unmark_message",
    "mark_last",
    "move",
    "move_marked",
    "set_field",
    "set_key",
]
_ORDER: tuple[Task | None, ...] = (*get_args(Task), None)

_OWN_MARKERS = {
    "messages": "cache_control",
    "converse": "cachePoint",
    "chat": "prompt_cache_breakpoint",
    "responses": "prompt_cache_breakpoint",
}
_HEAD_MARKERS = 2
"""A framework that is asked to cache may mark the tools and the system prompt unbidden."""


class Plan:
    """It looks at the request with all its app's fixes made, so that two recipes never clash."""

    def __init__(self, fixes: Fixes, of_the_app: Fixes, layout: Layout) -> None:
        self.rules, self._draft = layout.rules, Draft(layout)
        self._was_automatic = is_automatic(self._draft.outline, self.rules)
        edit(self._draft, of_the_app)
        self._markers = mark(self._draft, of_the_app).markers
        self.is_long = any(self._markers.values())
        self.remarks: list[str] = []
        tasks = {task for fix in fixes for task in self._tasks(fix)}
        self.tasks = sorted(tasks, key=_ORDER.index)
        """None stands for something that no recipe does."""

    @property
    def role(self) -> str:
        """Of the message that moved text goes in."""
        return self._draft.blocks[-1].role if self._draft.passing else "user"

    @property
    def field(self) -> tuple[str, object]:
        """The top-level field in which OpenAI's caches take their options, and its value."""
        if not self.rules.implicit:
            return "prompt_cache_retention", self.rules.lifetime(long=True).name
        mode = {} if is_automatic(self._draft.outline, self.rules) else {"mode": "explicit"}
        return "prompt_cache_options", mode | {"ttl": self.rules.lifetime(self.is_long).name}

    def _tasks(self, fix: Fix) -> list[Task | None]:
        match fix:
            case SortTools():
                return ["sort_tools"]
            case HoldSetting(name="cache_key"):
                return ["set_key"]
            case KeepLonger():
                return ["set_field"]
            case MoveText(near=True):
                return [None]
            case MoveText(stays=True):
                return ["keep"]
            case MoveText() if self._draft.sent.prompt.follows:  # The provider would keep it.
                return [None]
            case MoveText() if "move_marked" not in map(self._task_at, self._markers):
                return ["move"]
        return self._marking_tasks(fix) if self._can_be_marked() else [None]

    def _marking_tasks(self, fix: Fix) -> list[Task | None]:
        match fix:
            case MoveText():
                return ["move_marked"]
            case MarkLast(skip=0, after_replies=-1):
                return [self._task_at(max(self._markers)) if self._markers else None]
            case MarkShared():
                at, _ = fix.locate(self._draft)
                return [None if at is None else self._task_at(at, is_shared=True)]
            case UnmarkOpenings():
                self.remarks.append("first_calls")
                if not self._was_automatic:
                    return ["unmark_message"]
                return ["set_field" if self.rules.implicit else "unmark_last"]
            case SetLifetime() if self.rules.implicit:
                return ["set_field"]
            case SetLifetime():
                self.remarks.append("lifetime")
                return list(map(self._task_at, self._markers))
            case Bridge():
                self.remarks.append("bridge")
                return []
        return [None]

    def _task_at(self, at: int, is_shared: bool = False) -> Task | None:
        """The task that puts a marker on this block."""
        draft = self._draft
        tools, system = draft.section("tools"), draft.section("system")
        if at in tools[-1:]:
            return "mark_tools"
        if at in system[-1:]:
            return "mark_system"
        if not is_shared and at == draft.markable(len(draft.blocks) - draft.passing):
            if not self._marks_any_end():
                return None
            if draft.passing:
                return "move_marked"
            return "mark_last" if self.rules.root_marker or self._api == "converse" else None
        return "mark_context" if at in draft.section("opening")[:1] else None

    def _marks_any_end(self) -> bool:
        """Whether a marker is taken behind the last message, in this request and in later ones."""
        is_text = all(block.kind == "text" for block in self._draft.blocks)
        return is_text or not self.rules.marks_only_text

    @property
    def _api(self) -> str:
        return self._draft.call.route.api

    def _can_be_marked(self) -> bool:
        """The rows know each API's own marker, and give all of a request's one lifetime."""
        start = self._draft.section("messages").start
        in_messages = sum(at >= start for at in self._markers)
        return (
            marker_field(self._api, self.rules) == _OWN_MARKERS.get(self._api)
            and not self._draft.call.route.invoked
            and len(set(self._markers.values())) <= 1
            and in_messages + _HEAD_MARKERS <= self.rules.max_markers
        )
