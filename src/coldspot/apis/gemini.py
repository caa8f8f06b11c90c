"""Gemini's generateContent, direct and on Vertex. Every key has two spellings."""

import re
from collections.abc import Mapping
from typing import Any

from coldspot.apis import blocks
from coldspot.apis.bodies import Json, RequestBody
from coldspot.apis.parts import Field, PartBuilder
from coldspot.model.calls import Block, Part, Role, Setting

SETTINGS = {
    "cachedContent": "cached_content",
    "cached_content": "cached_content",
    **{
        f"{config}.{key}": name
        for config in ("generationConfig", "generation_config")
        for name, keys in {
            "thinking": ("thinkingConfig", "thinking_config"),
            "output_schema": (
                "responseSchema",
                "response_schema",
                "responseJsonSchema",
                "response_json_schema",
            ),
        }.items()
        for key in keys
    },
}


def parts(request: RequestBody) -> list[Part]:
    return [
        *_TOOLS.whole(request.tools),
        *_TOOL_CONFIG.whole(request.toolConfig),
        *_TOOL_CONFIG_SNAKE.whole(request.tool_config),
        *_SYSTEM.whole(request.systemInstruction),
        *_SYSTEM_SNAKE.whole(request.system_instruction),
        *_CONTENTS.each(request.contents),
    ]


def camel(fields: Mapping[str, Any]) -> Json:
    """An object's own keys in camelCase, without its nulls."""
    return {_camel_key(key): value for key, value in fields.items() if value is not None}


def _camel_key(key: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), key) if "_" in key else key


def _read_tools(draft: PartBuilder, tools: Any, name: str) -> None:
    for index, tool in enumerate(blocks.listed(tools)):
        for key in sorted(blocks.envelope(tool), key=_camel_key):
            place = f"{name}[{index}].{key}"
            if _camel_key(key) != "functionDeclarations":
                # A built-in tool's configuration can hold an API key.
                spec = {"name": _camel_key(key), "config": tool[key] and blocks.digest(tool[key])}
                draft.add(blocks.tool(spec), place)
                continue
            for position, function in enumerate(tool[key]):
                declared = blocks.tool(camel(function), "parameters", "parametersJsonSchema")
                draft.add(declared, f"{place}[{position}]")


def _read_tool_config(draft: PartBuilder, config: Json | None, name: str) -> None:
    calling = camel(camel(config or {}).get("functionCallingConfig", {}))
    mode, allowed = calling.get("mode", "auto").lower(), calling.get("allowedFunctionNames")
    if mode != "auto":
        value = blocks.canonical({mode: allowed} if allowed else mode)
        draft.settings.append(Setting("tool_choice", name, value))


def _read_content(draft: PartBuilder, role: Role, content: Any, path: str) -> None:
    if isinstance(content, dict) and "text" not in content:
        content = content.get("parts")
    for index, item in enumerate(blocks.listed(content)):
        fields = {"text": item} if isinstance(item, str) else camel(item)
        place = f"{path}.parts[{index}]"
        signature, is_thought = fields.pop("thoughtSignature", None), fields.pop("thought", False)
        if is_thought or signature:
            text = fields.pop("text", "") if is_thought else ""
            draft.add(blocks.thinking(text, signature), place)
        draft.add(_block(role, fields), place)


def _block(role: Role, fields: Json) -> Block | None:
    match fields:
        case {"text": text}:
            return blocks.prose(role, text)
        case {"functionCall": call}:
            return blocks.tool_use(call.get("name"), call.get("args") or {}, call.get("id"))
        case {"functionResponse": result}:
            answer = blocks.other("user", blocks.envelope(result, "id"))
            return blocks.tool_result([answer], result.get("id"))
        case {"inlineData": data} | {"fileData": data}:
            mime = camel(data).get("mimeType", "file")
            return blocks.media(role, mime, camel(data), is_text=mime.startswith("text/"))
    return blocks.other(role, fields) if fields else None


def _read_system(draft: PartBuilder, system: Any, name: str) -> None:
    _read_content(draft, "system", system, name)


def _read_message(draft: PartBuilder, message: Json | str, _: str) -> None:
    role = "user" if isinstance(message, str) else message.get("role")
    _read_content(draft, blocks.role_of(role), message, "")


_TOOLS = Field("tools", _read_tools)
_TOOL_CONFIG = Field("toolConfig", _read_tool_config)
_TOOL_CONFIG_SNAKE = Field("tool_config", _read_tool_config)
_SYSTEM = Field("systemInstruction", _read_system)
_SYSTEM_SNAKE = Field("system_instruction", _read_system)
_CONTENTS = Field("contents", _read_message)
