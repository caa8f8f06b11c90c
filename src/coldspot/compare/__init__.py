"""How two prompts differ."""

from collections.abc import Mapping
from typing import Any

from coldspot.apis import exchange_call
from coldspot.compare.edits import Edit, difference
from coldspot.compare.rendering import Rendered, render
from coldspot.compare.text import excerpts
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
    before, after = (render(c, catalog.rules(c.model, c.route)) for c in (previous, call))
    found = difference(before, after)
    edits = [edit for edit in found.edits if not by_provider(edit, before)]
    rewound = found.shared == len(after.blocks) and before.blocks[found.shared :][:1]
    if found.parting and not (rewound and rewound[0].role == "assistant"):
        edits.append(found.parting)
    first = min(edits, key=lambda edit: edit.old, default=None)
    if first is None or (first.old >= before.marked and not strict):
        return None
    return describe(first, before, after)


def by_provider(edit: Edit, before: Rendered) -> bool:
    """Whether the provider drops this block by itself, whatever the client sends."""
    return edit.place == "thinking" and not edit.added and before.rules.strips_thinking


def path_of(edit: Edit, before: Rendered, after: Rendered) -> str:
    if edit.cause == "setting_changed":
        return (before.settings.get(edit.place) or after.settings[edit.place]).path
    return before.path(edit.old) if edit.removed else after.path(edit.new)


def describe(edit: Edit, before: Rendered, after: Rendered) -> Break:
    if edit.cause == "setting_changed":
        was, now = (
            side.settings[edit.place].value if edit.place in side.settings else "(default)"
            for side in (before, after)
        )
    elif not all(side.call.prompt and side.call.prompt.quotable for side in (before, after)):
        was = now = ""
    elif edit.cause == "tools_reordered":
        was, now = (
            ", ".join(tool.tag for tool in side.blocks[1 : side.system]) for side in (before, after)
        )
    elif edit.place == "ids":
        was, now = before.blocks[edit.old].tag, after.blocks[edit.new].tag
    else:
        was = before.blocks[edit.old].text if edit.removed else "(nothing)"
        now = after.blocks[edit.new].text if edit.added else "(gone)"
    return Break(path_of(edit, before, after), edit.cause, *excerpts(was, now))
