"""Markers, in each API's own spelling. They are written last, once every block has its place."""

from msgspec import Raw

from coldspot.apis.parts import LONG_LIFETIMES
from coldspot.apis.rejections import can_mark, marker_field
from coldspot.apis.rewriting.document import Document, Slot
from coldspot.apis.rewriting.shapes import Unwritable
from coldspot.apis.tree import Node
from coldspot.model.calls import Route
from coldspot.model.rewrites import Outline
from coldspot.providers import Rules

NEW_MARKERS = {
    "cache_control": {"type": "ephemeral"},
    "cachePoint": {"type": "default"},
    "prompt_cache_breakpoint": {"mode": "explicit"},
}
_OPTIONS = "prompt_cache_options"
_VIA_LITELLM = ("litellm", "anthropic", "bedrock", "vertex")
"""Its logs name the platform behind it, though none of those caches Claude in Chat's shape."""


def write_markers(document: Document, outline: Outline, route: Route, rules: Rules) -> None:
    api = route.api
    # OpenAI's top-level lifetime holds for each marker that states none.
    unstated = (
        outline.automatic_long and api != "messages" and not document.root.first("cache_control")
    )
    for at, slot in enumerate(document.slots):
        if at not in outline.markers:
            if slot.markers:
                slot.lift_markers()
            continue
        if not slot.markers:
            if not slot.lifted and not can_mark(outline.blocks, at, api, rules):
                kind = outline.blocks[at].kind.replace("_", " ")
                raise Unwritable(f"this API takes no marker on this {kind} block for this model")
            slot.markers = (_add(document, slot, route, rules),)
        long = outline.markers[at]
        lifetimes = [_is_long(marker, unstated) for marker in slot.markers]
        if any(lifetimes) != long:
            for marker in slot.markers:
                _set_lifetime(marker, long, unstated, rules)


def _add(document: Document, slot: Slot, route: Route, rules: Rules) -> Node:
    field = slot.lifted[0] if slot.lifted else marker_field(document.shape.api, rules)
    value = Raw(slot.lifted[1]) if slot.lifted else NEW_MARKERS[field]
    element = document.element(slot.node)
    assert element.parent
    if field == "cachePoint" and not route.invoked:
        return element.parent.insert(element.index + 1, Node.of({field: value})).children[0]
    # A tool's result is a message or an item of its own. LiteLLM would pass a marker in its
    # content on into Anthropic's tool_result, where it is refused.
    is_litellm = (
        document.shape.api == "chat" and field == "cache_control" and rules.provider in _VIA_LITELLM
    )
    if document.message_of(element) is element and not is_litellm:
        content = document.list_in(element, "output" if element.get("output") else "content")
        if not content.children:
            raise Unwritable("an empty tool result takes no marker")
        element = document.element(content.children[-1])
    return element.set(field, value)


def _is_long(control: Node, unstated: bool) -> bool:
    ttl = control.value_at("ttl")
    return ttl in LONG_LIFETIMES if ttl else unstated


def _set_lifetime(control: Node, long: bool, unstated: bool, rules: Rules) -> None:
    if long and not rules.long:
        raise Unwritable("this model has no longer lifetime on this API")
    if long == unstated:
        control.discard("ttl")
    else:
        control.set("ttl", rules.lifetime(long).name)


def write_automatic(root: Node, on: bool | None, long: bool, api: str, rules: Rules) -> None:
    """The top-level field that marks the last block."""
    if not on:
        root.discard("cache_control")
    if rules.implicit and not root.first("cache_control"):
        control = root.make(_OPTIONS)
        if on is False or control.get("mode"):
            control.set("mode", "explicit" if on is False else "implicit")
    elif not on:
        return
    elif existing := root.first("cache_control"):
        control = existing
    elif rules.root_marker and marker_field(api, rules) == "cache_control":
        control = root.set("cache_control", NEW_MARKERS["cache_control"])
    else:
        raise Unwritable("this API takes no top-level marker for this model")
    if _is_long(control, False) != long:
        _set_lifetime(control, long, False, rules)
    if not control.children:
        control.remove()
