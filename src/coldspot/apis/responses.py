"""OpenAI Responses, also on Azure, Bedrock and gateways."""

from typing import Any

from coldspot.apis import blocks, chat
from coldspot.apis.bodies import Json, RequestBody
from coldspot.apis.content import read_content, result_block
from coldspot.apis.parts import Field, PartBuilder
from coldspot.model.calls import Block, Part

SETTINGS = {
    "tool_choice": "tool_choice",
    "parallel_tool_calls": "parallel_tools",
    "reasoning.effort": "effort",
    "text.format": "output_schema",
    "text.verbosity": "verbosity",
    "prompt_cache_key": "cache_key",
    "prompt_cache_retention": "retention",
    "service_tier": "service_tier",
    "context_management": "context_management",
}


def parts(request: RequestBody) -> list[Part]:
    return [
        *chat.TOOLS.whole(request.tools),
        *_INSTRUCTIONS.whole(request.instructions),
        *_TEMPLATE.whole(request.prompt),
        *_INPUT.each(request.input),
    ]


def _read_instructions(draft: PartBuilder, instructions: Any, name: str) -> None:
    read_content(draft, "system", instructions, name)


def _read_template(draft: PartBuilder, template: Json | None, name: str) -> None:
    draft.add(blocks.other("system", template) if template else None, name)


def _read_item(draft: PartBuilder, item: Json | str, _: str) -> None:
    if isinstance(item, str):
        draft.add(blocks.prose("user", item), "")
    elif "role" in item and item.get("type") in (None, "message"):
        read_content(draft, blocks.role_of(item["role"]), item.get("content"), ".content")
        draft.mark(item)
    else:
        draft.add(_item_block(item), "")
        draft.mark(item, *blocks.listed(item.get("output")))


def _item_block(item: Json) -> Block:
    match kind := item.get("type") or "item_reference":
        case "function_call" | "custom_tool_call":
            arguments = item.get("arguments", item.get("input"))
            return blocks.tool_use(item.get("name"), arguments, item.get("call_id"))
        case "function_call_output" | "custom_tool_call_output":
            return result_block(item.get("output"), item.get("call_id"))
        case "reasoning":
            pieces = item.get("content") or item.get("summary") or ()
            text = "\n".join(piece["text"] for piece in pieces)
            return blocks.thinking(text, item.get("encrypted_content") or item.get("id"))
    role = item.get("role") or ("user" if kind.endswith(("_output", "_response")) else "assistant")
    return blocks.other(blocks.role_of(role), blocks.envelope(item, "status"))


_INSTRUCTIONS = Field("instructions", _read_instructions)
_TEMPLATE = Field("prompt", _read_template)
_INPUT = Field("input", _read_item)
