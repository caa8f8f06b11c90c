"""The first place where one request stops repeating another."""

from typing import NamedTuple

from coldspot.link.difference import difference
from coldspot.link.edits import Edit
from coldspot.link.layout import Layout, lay_out
from coldspot.link.steps import Step
from coldspot.model.calls import Call, InputError
from coldspot.providers import Catalog


class EditBetween(NamedTuple):
    """An edit, and the two prompts that it lies between."""

    edit: Edit
    before: Layout
    after: Layout


def first_edit(
    previous: Call, call: Call, catalog: Catalog, strict: bool = False
) -> EditBetween | None:
    """None if there is none or, unless `strict`, if it lies behind the earlier last marker."""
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
    return EditBetween(first, before, after)


def by_provider(edit: Edit, before: Layout) -> bool:
    """Whether the provider drops this block by itself, whatever the client sends."""
    return edit.subject == "thinking" and not edit.added and before.rules.strips_thinking


class Switch(NamedTuple):
    name: str
    was: str
    now: str


def switch(step: Step) -> Switch | None:
    """The part of the cache key that changed since the call before, as far as counts tell."""
    assert step.previous
    old, new = step.previous.sender, step.sender
    if old is not new:
        for each in (
            Switch("model", old.rules.model, new.rules.model),
            Switch("provider", old.rules.provider, new.rules.provider),
            Switch("scope", old.route.scope, new.route.scope),
            Switch("speed", old.route.speed or "standard", new.route.speed or "standard"),
        ):
            if each.was != each.now:
                return each
    was, now = step.previous.call.clues.effort, step.call.clues.effort
    return Switch("effort", was, now) if was and now and was != now else None
