"""The changes that a fault's fix makes to one call, for the report, which keeps no bodies.

They are the very rewrites that were priced. Each is named by its path in the request as sent.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from coldspot.apis.rejections import marker_field
from coldspot.apis.rewriting.markers import NEW_MARKERS
from coldspot.causes.case import Fault
from coldspot.fixes import edit, mark
from coldspot.fixes.draft import Draft
from coldspot.fixes.fix import Fixes
from coldspot.link.difference import name_of
from coldspot.link.steps import Step, body_of, layout_of
from coldspot.model import rewrites
from coldspot.model.calls import Block
from coldspot.model.rewrites import Rewrite
from coldspot.views.diff.changes import ABSENT, Change, Path


def fault_changes(fault: Fault, step: Step) -> list[Change]:
    if not (fault.fixes and step.body and (step.rules.takes_markers or _edits(fault.fixes))):
        return []
    # Markers were placed for the content as the other fixes leave it.
    others = (fix for other in fault.fix_with for fix in other.fixes if fix.edits_content)
    given = () if _edits(fault.fixes) else tuple(others)
    made = _drafted(step, given).rewrites
    found, draft = list[Change](), Draft(layout_of(step))
    for rewrite in _drafted(step, given + fault.fixes).rewrites:
        if rewrite not in made:
            found += _changes(rewrite, draft)
        draft.record(rewrite)
    return found


def _edits(fixes: Fixes) -> bool:
    return any(fix.edits_content for fix in fixes)


def _drafted(step: Step, fixes: Fixes) -> Draft:
    """A fix may build on what it did to the earlier calls of the conversation."""
    chain = [step]
    while fixes and (closest := body_of(chain[-1]).closest):
        if closest.conversation != step.conversation:
            break
        chain.append(closest)
    edited = marked = None
    for each in reversed(chain):
        edited = Draft(layout_of(each), each, edited)
        edit(edited, fixes)
        marked = mark(edited.branch(marked), fixes).draft
    assert marked
    return marked


def _changes(rewrite: Rewrite, draft: Draft) -> Iterator[Change]:
    """`draft` is the request just before the rewrite."""
    blocks, outline = draft.blocks, draft.outline
    path = _steps(draft.path(rewrite.at)) if hasattr(rewrite, "at") else ()
    match rewrite:
        case rewrites.Replace(at, new) if new.text == blocks[at].text:
            yield Change((*path, "id"), blocks[at].tag, new.tag)
        case rewrites.Replace(at, new):
            yield Change(path, blocks[at].text, new.text)
        case rewrites.Insert(at, new_blocks):
            place = _new_place(draft, at, new_blocks[0]) or path
            yield from (Change(place, new=each.text) for each in new_blocks)
        case rewrites.Remove(at):
            yield Change(path, old=blocks[at].text)
        case rewrites.Split(at, offset):
            text = blocks[at].text
            yield Change(path, text, text[:offset])
            yield Change(("a new block after it",), new=text[offset:])
        case rewrites.Reorder(at, order):
            names = [name_of(each) for each in blocks[at : at + len(order)]]
            yield Change(path[:-1], names, [names[index] for index in order], is_order=True)
        case rewrites.Mark(at, long):
            yield _marker(draft, path, outline.markers.get(at), long)
        case rewrites.Unmark(at):
            yield _marker(draft, path, outline.markers[at], None)
        case rewrites.SetAutomatic(on, long):
            yield _top_level(draft, on, long)
        case rewrites.SetField(name, value):
            was = json.dumps(draft.call.model) if name == "model" else outline.settings.get(name)
            old, new = (ABSENT if each is None else json.loads(each) for each in (was, value))
            yield Change(_steps(draft.sent.setting_path(name) or name), old, new)


def _new_place(draft: Draft, at: int, new: Block) -> Path:
    """The name of a place that the request as sent does not have."""
    if at < len(draft.blocks):
        is_end = new.role == "system" and at == draft.section("system").stop
        return ("the end of the system prompt",) if is_end else ()
    is_apart = new.role != draft.blocks[-1].role
    return ("a system message after the last" if is_apart else "the end of the last message",)


def _steps(path: str) -> Path:
    return tuple(int(n) if n else key for n, key in re.findall(r"\[(\d+)\]|([^.\[]+)", path))


def _marker(draft: Draft, path: Path, was_long: bool | None, long: bool | None) -> Change:
    """None stands for no marker."""
    field = marker_field(draft.call.route.api, draft.rules) or "cache_control"
    old, new = (
        ABSENT if each is None else NEW_MARKERS[field] | _lifetime(draft, each)
        for each in (was_long, long)
    )
    return Change((*path, field), old, new)


def _top_level(draft: Draft, on: bool | None, long: bool) -> Change:
    was_on, was_long = draft.outline.automatic, draft.outline.automatic_long
    if not draft.rules.implicit:
        return _marker(draft, (), was_long if was_on else None, long if on else None)

    def options(on: bool | None, long: bool) -> dict[str, Any]:
        return {"mode": "explicit" if on is False else "implicit"} | _lifetime(draft, long)

    return Change(("prompt_cache_options",), options(was_on, was_long), options(on, long))


def _lifetime(draft: Draft, long: bool) -> dict[str, str]:
    return {"ttl": draft.rules.lifetime(long).name} if long else {}
