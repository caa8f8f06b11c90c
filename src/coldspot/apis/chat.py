"""OpenAI Chat Completions, also as Azure, DeepSeek and gateways with Anthropic's markers use it."""

from typing import Any

from coldspot.apis import anthropic, blocks
from coldspot.apis.bodies import Json, RequestBody
from coldspot.apis.content import read_content, result_block
from coldspot.apis.parts import Field, PartBuilder
from coldspot.model.calls import Block, Part

SETTINGS = {
    **anthropic.SETTINGS,
    "parallel_tool_calls": "parallel_tools",
    "reasoning_effort": "effort",
    "reasoning.effort": "effort",
    "reasoning.max_tokens": "thinking",
    "response_format": "output_schema",
    "verbosity": "verbosity",
    "prompt_cache_key": "cache_key",
    "prompt_cache_retention": "retention",
    "service_tier": "service_tier",
}


def parts(request: RequestBody) -> list[Part]:
    return [
        *TOOLS.whole(request.tools),
        *_FUNCTIONS.whole(request.functions),
        *_MESSAGES.each(request.messages),
    ]


def _read_tools(draft: PartBuilder, tools: Any, name: str) -> None:
    for index, tool in enumerate(tools or ()):
        spec = tool.get("function") or tool.get("custom") or tool
        place, holders = f"{name}[{index}]", [tool] if spec is tool else [tool, spec]
        if tool.get("defer_loading") or spec.get("defer_loading"):
            for holder in holders:
                draft.note(holder, place, "marker_on_deferred_tool")
            continue
        if namespace := spec.get("tools"):
            spec = {**spec, "tools": [each for each in namespace if not each.get("defer_loading")]}
        draft.add(blocks.tool(spec, "parameters", "input_schema"), place)
        draft.mark(*holders, place=place)


def _read_message(draft: PartBuilder, message: Json, _: str) -> None:
    role, content = message["role"], message.get("content")
    if role in ("tool", "function"):
        draft.add(result_block(content, message.get("tool_call_id")), ".content[0]")
        draft.mark(message, *blocks.listed(content))
        return
    _read_reasoning(draft, message)
    read_content(draft, blocks.role_of(role), content, ".content")
    if role == "system":
        anthropic.name_billing_line(draft)
    for index, call in enumerate(message.get("tool_calls") or ()):
        draft.add(_tool_call(call), f".tool_calls[{index}]")
        draft.mark(call, place=f".tool_calls[{index}]")
    if message.get("function_call"):
        draft.add(_tool_call(message["function_call"]), ".function_call")
    draft.mark(message)


def _read_reasoning(draft: PartBuilder, message: Json) -> None:
    """Gateways repeat one thought under several keys. The fullest comes first here."""
    if message.get("thinking_blocks"):
        read_content(draft, "assistant", message["thinking_blocks"], ".thinking_blocks")
    elif message.get("reasoning_details"):
        for index, detail in enumerate(message["reasoning_details"]):
            text = detail.get("text") or detail.get("summary")
            thought = blocks.thinking(text, detail.get("signature") or detail.get("data"))
            draft.add(thought, f".reasoning_details[{index}]")
    elif key := next(filter(message.get, ("reasoning_content", "reasoning")), None):
        draft.add(blocks.thinking(message[key], None), f".{key}")


def _tool_call(call: Json) -> Block:
    spec = call.get("function") or call.get("custom") or call
    arguments = spec.get("arguments", spec.get("input"))
    return blocks.tool_use(spec.get("name"), arguments, call.get("id"))


TOOLS = Field("tools", _read_tools)
_FUNCTIONS = Field("functions", _read_tools)
_MESSAGES = Field("messages", _read_message)
