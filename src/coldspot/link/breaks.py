"""An edit as the user sees it: a path, and the text before and after."""

from collections.abc import Mapping
from typing import Any

from coldspot.apis import exchange_call
from coldspot.link.difference import difference
from coldspot.link.edits import Edit, How
from coldspot.link.layout import Layout, lay_out
from coldspot.link.text import excerpts
from coldspot.model.calls import Call, InputError
from coldspot.model.report import Break
from coldspot.providers import Catalog

Body = Mapping[str, Any] | str | bytes

_CATALOG = Catalog()


def first_break(previous: Body, following: Body, *, strict: bool = False) -> Break | None:
    """The first place where the request body `following` stops repeating `previous`.

    A change behind the last marker of `previous` is no break, unless `strict`; with no marker,
    everything counts. Usage, prices and minimums play no part.
    """
    return locate(exchange_call(previous, None), exchange_call(following, None), _CATALOG, strict)


def locate(previous: Call, call: Call, catalog: Catalog, strict: bool = False) -> Break | None:
    if previous.prompt is None or call.prompt is None:
        raise InputError("Both sides must be request bodies, with messages, input or contents.")
    before = lay_out(previous, catalog.rules_for(previous))
    after = lay_out(call, catalog.rules_for(call))
    found = difference(before, after)
    edits = [edit for edit in found.edits if not by_provider(edit, before)]
    # A prompt that stops just before one of the other's replies asks for that reply again.
    left = before.blocks[found.shared :]
    is_rewind = found.shared == len(after.blocks) and left and left[0].role == "assistant"
    if found.parting and not is_rewind:
        edits.append(found.parting)
    first = min(edits, key=lambda edit: edit.old, default=None)
    if first is None or (first.old >= before.marked and not strict):
        return None
    return describe(first, before, after)


def by_provider(edit: Edit, before: Layout) -> bool:
    """Whether the provider drops this block by itself, whatever the client sends."""
    return edit.subject == "thinking" and not edit.added and before.rules.strips_thinking


def path_of(edit: Edit, before: Layout, after: Layout) -> str:
    if edit.cause == "setting_changed":
        return before.setting_path(edit.subject) or after.setting_path(edit.subject) or edit.subject
    return before.path(edit.old) if edit.removed else after.path(edit.new)


def describe(edit: Edit, before: Layout, after: Layout) -> Break:
    was = _text(edit, before, edit.old) if edit.removed else "(nothing)"
    now = _text(edit, after, edit.new) if edit.added else "(gone)"
    if edit.cause != "setting_changed" and not (before.prompt.quotable and after.prompt.quotable):
        was = now = ""
    return Break(path_of(edit, before, after), edit.cause, *excerpts(was, now))


def _text(edit: Edit, layout: Layout, place: int) -> str:
    if edit.cause == "setting_changed":
        return layout.settings.get(edit.subject, "(default)")
    if edit.cause == "tools_reordered":
        return ", ".join(tool.tag for tool in layout.tools)
    return layout.blocks[place].tag if edit.how is How.ID else layout.blocks[place].text
