"""One block is given other text, or another id, where it stands."""

from typing import Any

import msgspec
from msgspec import Raw

from coldspot.apis import blocks
from coldspot.apis.rewriting.shapes import Unwritable
from coldspot.apis.tree import Node
from coldspot.model.calls import Block

PROSE = ("text", "billing", "passing")

# The keys under which the wire shapes keep the same thing.
_INNER = {
    "tool": ("function", "custom", "toolSpec", "systemTool"),
    "tool_use": ("function", "custom", "toolUse", "functionCall", "function_call"),
    "tool_result": ("toolResult", "functionResponse", "function_response"),
}
_IDS = ("tool_use_id", "tool_call_id", "toolUseId", "call_id", "id")
_INPUTS = ("arguments", "input", "args")
_SCHEMAS = (
    *("input_schema", "parameters", "parametersJsonSchema", "parameters_json_schema"),
    "inputSchema",
)
_FAILED = "[error]\n"


def is_editable(old: Block, new: Block) -> bool:
    """Whether the new block can be made from the old one's JSON, with nothing else lost."""
    if old.kind in PROSE:
        return new.kind in PROSE
    if old.kind != new.kind or old.kind not in _INNER:
        return False
    if old.kind == "tool_result":
        return blocks.sorted_keys(old).text == blocks.sorted_keys(new).text
    return old.kind == "tool_use" or old.tag == new.tag


def edit(node: Node, old: Block, new: Block) -> None:
    if old.kind in PROSE:
        _set_text(node, new.text)
        return
    inner = node.first(*_INNER[old.kind]) or node
    if old.kind != "tool" and old.tag != new.tag:
        _set_id(node, inner, new.tag)
    if old.text == new.text:
        return
    if old.kind == "tool_result":
        _edit_result(inner, old, new)
    else:
        _edit_fields(inner, old.text, new.text)


def _set_text(node: Node, text: str) -> None:
    if value := node.get("json"):
        try:
            value.become(Node(bytes(msgspec.json.decode(text, type=Raw))))
        except ValueError:
            node.assign({"text": text})
    elif string := node if node.is_string else node.get("text"):
        string.assign(text)
    else:
        raise Unwritable("the block holds no text to change")


def _set_id(node: Node, inner: Node, tag: str) -> None:
    field = inner.first(*_IDS) or node.first(*_IDS)
    if field and tag:
        field.assign(tag)
    elif field:
        field.remove()
    else:
        inner.set("id", tag)


def _edit_fields(holder: Node, old_text: str, new_text: str) -> None:
    """The text of a tool or a call is an object, whose fields the shapes name in their own ways."""
    try:
        old, new = (msgspec.json.decode(text, type=dict[str, Raw]) for text in (old_text, new_text))
    except ValueError:
        raise Unwritable("the block's new text is not the JSON that it must be") from None
    for name in old | new:
        if old.get(name) == new.get(name):
            continue
        field = holder.first(*{"schema": _SCHEMAS, "input": _INPUTS}.get(name, (name,)))
        if field and field.key == "inputSchema":
            field = field.get("json")
        if field and name in new:
            field.become(Node(bytes(new[name])))
        elif field:
            field.remove()
        elif name in new:
            holder.set(name, new[name])


def _edit_result(result: Node, old: Block, new: Block) -> None:
    if result.get("response"):
        if blocks.compact(blocks.envelope(result.value, "id")) != old.text:
            raise Unwritable("the tool's result holds data that its text leaves out")
        _edit_fields(result, old.text, new.text)
        return

    content = result.first("content", "output") or result.set("content", "")
    *earlier, last = (content.children if content.is_list else [content]) or [content]
    if any(_text(piece) is None for piece in (*earlier, last)):
        raise Unwritable("the tool's result holds more than text, and no earlier request held it")
    is_failure = result.value_at("is_error") or result.value_at("status") == "error"
    rest = new.text.removeprefix(_FAILED) if is_failure else new.text
    # Each piece keeps as many lines as it had, and the last takes those that are left.
    lines = rest.split("\n")
    for piece in earlier:
        count = _text(piece).count("\n") + 1
        if _text(piece) and count < len(lines) and any(lines[:count]):
            _set_text(piece, "\n".join(lines[:count]))
            del lines[:count]
        else:
            piece.remove()
    _set_text(last, "\n".join(lines))


def _text(piece: Node) -> Any:
    if value := piece.get("json"):
        return blocks.compact(value.value)
    return piece.value if piece.is_string else piece.value_at("text")
