"""Anthropic Messages: direct, on Vertex, and as Bedrock's InvokeModel."""

from typing import Any

from coldspot.apis import blocks
from coldspot.apis.bodies import Json, RequestBody
from coldspot.apis.content import COMPACTION, read_content
from coldspot.apis.parts import Field, PartBuilder
from coldspot.model.calls import Part, Setting, block

BILLING_LINE = "x-anthropic-billing-header:"
_UNRENDERED = Part((), (), array="messages")

SETTINGS = {
    "speed": "speed",
    "tool_choice": "tool_choice",
    "tool_choice.disable_parallel_tool_use": "parallel_tools",
    "thinking": "thinking",
    "output_config.effort": "effort",
    "output_config.format": "output_schema",
    "output_format": "output_schema",
    "context_management": "context_management",
    "betas": "betas",
    "anthropic_beta": "betas",
}


def parts(request: RequestBody) -> list[Part]:
    messages = _MESSAGES.each(request.messages)
    if b"compact" in bytes(request.context_management):
        messages = _since_compaction(messages)
    return [*_TOOLS.whole(request.tools), *_SYSTEM.whole(request.system), *messages]


def _since_compaction(messages: list[Part]) -> list[Part]:
    """The provider renders nothing before a compaction block, though clients still send it."""
    starts = [
        n for n, part in enumerate(messages) if part.blocks[:1] and part.blocks[0].tag == COMPACTION
    ]
    start = max(starts, default=0)
    unrendered = [
        Part((), (), array="messages", controls=part.controls) if part.controls else _UNRENDERED
        for part in messages[:start]
    ]
    return unrendered + messages[start:]


def name_billing_line(draft: PartBuilder) -> None:
    """Claude Code's billing line is told apart only as the first system block."""
    if draft.blocks and draft.blocks[0].text.startswith(BILLING_LINE):
        draft.blocks[0] = block("billing", "system", draft.blocks[0].text)


def _read_tools(draft: PartBuilder, tools: Any, name: str) -> None:
    web_tools = {}
    for index, tool in enumerate(tools or ()):
        place = f"{name}[{index}]"
        if tool.get("defer_loading"):
            draft.note(tool, place, "marker_on_deferred_tool")
            continue
        # These two add to the system prompt, and leave the other tools' entry alone.
        if (tool.get("type") or "").startswith(("web_search_", "web_fetch_")):
            web_tools[place] = blocks.envelope(tool)
        else:
            draft.add(blocks.tool(tool, "input_schema"), place)
        draft.mark(tool, place=place)
    if web_tools:
        value = blocks.canonical(list(web_tools.values()))
        draft.settings.append(Setting("web_search", next(iter(web_tools)), value))


def _read_system(draft: PartBuilder, system: Any, name: str) -> None:
    read_content(draft, "system", system, name)
    name_billing_line(draft)


def _read_message(draft: PartBuilder, message: Json, _: str) -> None:
    read_content(draft, blocks.role_of(message["role"]), message.get("content"), ".content")
    if message.get("clear_at") not in (None, "never"):
        draft.blocks = [block("passing", b.role, b.text, b.tag, b.size) for b in draft.blocks]
        draft.controls = [c._replace(misplaced="marker_on_passing") for c in draft.controls]
        draft.markers.clear()


_TOOLS = Field("tools", _read_tools)
_SYSTEM = Field("system", _read_system)
_MESSAGES = Field("messages", _read_message)
