"""Bedrock Converse, whose body Nova also takes through InvokeModel."""

from typing import Any

from coldspot.apis import anthropic, blocks
from coldspot.apis.bodies import Json, RequestBody, dig
from coldspot.apis.parts import Field, PartBuilder
from coldspot.model.calls import Block, Part, Role, Setting

SETTINGS = {
    **{f"additionalModelRequestFields.{path}": name for path, name in anthropic.SETTINGS.items()},
    "additionalModelRequestFields.reasoning_config": "thinking",
    "additionalModelRequestFields.reasoningConfig": "thinking",
    "outputConfig.textFormat": "output_schema",
    "outputConfig.effort": "effort",
}
_PDF, _DATA, _OTHER_DOCUMENT = "document", "data document", "text document"
_DOCUMENTS = {None: _PDF, "pdf": _PDF, "txt": _DATA, "csv": _DATA, "xlsx": _DATA}
"""A document's label, by its format. Models differ in which of them a cache point may follow."""
_POINT_AFTER_DOCUMENT = {_DATA: "point_after_data", _OTHER_DOCUMENT: "point_after_document"}
_POINT_AFTER_KIND = {
    "thinking": "point_after_reasoning",
    **dict.fromkeys(("tool", "tool_use", "tool_result", "media"), "point_needs_text"),
}


def parts(request: RequestBody) -> list[Part]:
    return [
        *_TOOLS.whole(request.toolConfig),
        *_SYSTEM.whole(request.system),
        *_MESSAGES.each(request.messages),
    ]


def _read_tools(draft: PartBuilder, config: Json | None, name: str) -> None:
    for index, tool in enumerate(dig(config, "tools") or ()):
        place = f"{name}.tools[{index}]"
        if fields := blocks.envelope(tool):
            spec = fields.get("toolSpec") or fields.get("systemTool") or fields
            spec = {**spec, "inputSchema": dig(spec, "inputSchema", "json")}
            draft.add(blocks.tool(spec, "inputSchema"), place)
        draft.mark(tool, place=place, misplaced=_misplaced(draft))
    if (choice := dig(config, "toolChoice")) and "auto" not in choice:
        value = blocks.canonical("any" if "any" in choice else choice)
        draft.settings.append(Setting("tool_choice", f"{name}.toolChoice", value))


def _read_content(draft: PartBuilder, role: Role, content: Any, path: str) -> None:
    for index, item in enumerate(blocks.listed(content)):
        place = f"{path}[{index}]"
        draft.add(blocks.prose(role, item) if isinstance(item, str) else _block(role, item), place)
        draft.mark(item, place=place, misplaced=_misplaced(draft))
        if dig(item, "document", "citations", "enabled"):
            draft.settings.append(Setting("citations", f"{place}.document.citations", "true"))


def _misplaced(draft: PartBuilder) -> str:
    """The rule that a cache point behind the blocks so far would break."""
    return point_fault(draft.blocks[-1]) if draft.blocks else "point_first"


def point_fault(before: Block) -> str:
    """The rule that a cache point straight after this block would break, where that rule holds."""
    for label, rule in _POINT_AFTER_DOCUMENT.items():
        if before.kind == "media" and before.text.startswith(f"[{label} "):
            return rule
    return _POINT_AFTER_KIND.get(before.kind, "")


def _block(role: Role, item: Json) -> Block | None:
    match fields := blocks.envelope(item):
        case {"text": text}:
            return blocks.prose(role, text)
        case {"toolUse": use}:
            return blocks.tool_use(use.get("name"), use.get("input"), use.get("toolUseId"))
        case {"toolResult": result}:
            pieces = (_block("user", piece) for piece in result.get("content") or ())
            failed = result.get("status") == "error"
            return blocks.tool_result(pieces, result.get("toolUseId"), failed)
        case {"reasoningContent": reasoning}:
            thought = reasoning.get("reasoningText") or {}
            signature = thought.get("signature") or reasoning.get("redactedContent")
            return blocks.thinking(thought.get("text"), signature)
        case {"json": value}:
            return blocks.prose(role, blocks.compact(value))
        case {"document": document}:
            is_text = document.get("format") in ("txt", "md", "csv", "html")
            payload = blocks.envelope(document, "citations")
            label = _DOCUMENTS.get(document.get("format"), _OTHER_DOCUMENT)
            return blocks.media(role, label, payload, is_text=is_text)
        case {"image": payload} | {"video": payload} | {"audio": payload}:
            return blocks.media(role, next(iter(fields)), payload)
    return blocks.other(role, fields) if fields else None


def _read_system(draft: PartBuilder, system: Any, name: str) -> None:
    _read_content(draft, "system", system, name)
    anthropic.name_billing_line(draft)


def _read_message(draft: PartBuilder, message: Json, _: str) -> None:
    _read_content(draft, blocks.role_of(message["role"]), message.get("content"), ".content")


_TOOLS = Field("toolConfig", _read_tools)
_SYSTEM = Field("system", _read_system)
_MESSAGES = Field("messages", _read_message)
