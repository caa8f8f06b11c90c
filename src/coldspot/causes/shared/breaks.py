"""An edit as the user sees it: a path, and the text before and after."""

from collections.abc import Mapping
from typing import Any

from coldspot.apis import exchange_call
from coldspot.link.edits import Edit, How, What
from coldspot.link.first_edit import first_edit
from coldspot.link.layout import Layout
from coldspot.link.text import excerpts
from coldspot.model.calls import Call
from coldspot.model.report import Break
from coldspot.providers import Catalog

Body = Mapping[str, Any] | str | bytes

CAUSE_OF = {
    What.SETTING: "setting_changed",
    What.TOOLS: "tools_changed",
    What.TOOL_ORDER: "tools_reordered",
    What.KEY_ORDER: "keys_reordered",
    What.TEXT: "volatile_text",
    What.REMOVED: "block_removed",
    What.REWRITTEN: "history_edited",
    What.TRIMMED: "history_trimmed",
}
_CATALOG = Catalog()


def first_break(previous: Body, following: Body, *, strict: bool = False) -> Break | None:
    """The first place where the request body `following` stops repeating `previous`.

    A change behind the last marker of `previous` is no break, unless `strict`; with no marker,
    everything counts. Usage, prices and minimums play no part.
    """
    return locate(exchange_call(previous, None), exchange_call(following, None), _CATALOG, strict)


def locate(previous: Call, call: Call, catalog: Catalog, strict: bool = False) -> Break | None:
    found = first_edit(previous, call, catalog, strict)
    return describe(*found) if found else None


def path_of(edit: Edit, before: Layout, after: Layout) -> str:
    if edit.what is What.SETTING:
        return before.setting_path(edit.subject) or after.setting_path(edit.subject) or edit.subject
    return before.path(edit.old) if edit.removed else after.path(edit.new)


def describe(edit: Edit, before: Layout, after: Layout) -> Break:
    was = _text(edit, before, edit.old) if edit.removed else "(nothing)"
    now = _text(edit, after, edit.new) if edit.added else "(gone)"
    if edit.what is not What.SETTING and not (before.prompt.quotable and after.prompt.quotable):
        was = now = ""
    return Break(path_of(edit, before, after), CAUSE_OF[edit.what], *excerpts(was, now))


def _text(edit: Edit, layout: Layout, place: int) -> str:
    if edit.what is What.SETTING:
        return layout.settings.get(edit.subject, "(default)")
    if edit.what is What.TOOL_ORDER:
        return ", ".join(tool.tag for tool in layout.tools)
    return layout.blocks[place].tag if edit.how is How.ID else layout.blocks[place].text
