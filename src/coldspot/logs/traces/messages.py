"""A Prompt from the messages that a tracer kept, in whatever shape it gave them.

Tracers reshape text and drop markers, so such a prompt can locate a change and no more.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Raw, json

from coldspot.apis import blocks
from coldspot.apis.parts import Field, PartBuilder
from coldspot.logs.reader import elements_of, fields_of
from coldspot.logs.traces.values import find, opens, parsed
from coldspot.model.calls import Block, InputError, Prompt, Role

_REQUESTS = "request_data gcp.vertex.agent.llm_request input.value"
_MESSAGES = "gen_ai.input.messages ai.prompt.messages gen_ai.prompt"
_FLAT_MESSAGES = ("llm.input_messages.", "gen_ai.prompt.")
_FLAT_TOOLS = ("llm.tools.", "llm.request.functions.")
CONTENT = (*_REQUESTS.split(), *_MESSAGES.split(), "llm.input_messages.", "gen_ai.system_instr")
"""How the names of the attributes that hold a prompt begin."""

_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_REDACTED = re.compile(r"[\W_]*(redacted|elided|masked|scrubbed\b.*?)[\W_]*", re.IGNORECASE)
_PARTS = re.compile(r'\[\{"(type|text|toolUse|toolResult)":')
_TOOL_USE = re.compile(r"(tool|function).?(use|call)", re.IGNORECASE)
_TOOL_RESULT = re.compile(r"(tool|function).*(result|response|output)", re.IGNORECASE)
_MEDIA = re.compile(r"image|audio|video|file|document|blob|uri|inline")
_CALL_ID = "tool_use_id toolUseId toolCallId call_id tool_call.id id"


def fold_events(events: Iterable[tuple[Any, dict[str, Any]]], attributes: dict[str, Any]) -> None:
    """Move the messages that a span keeps in its events to its attributes."""
    messages = []
    for name, fields in events:
        if role := _EVENT.fullmatch(str(name)):
            messages.append({"role": role[1], "content": fields.get("content")})
        elif str(name).startswith("gen_ai."):
            attributes.update({key: fields[key] for key in fields if key.startswith(CONTENT)})
    if messages:
        attributes.setdefault("gen_ai.input.messages", messages)


def span_prompt(attributes: Mapping[str, Any]) -> Prompt | None:
    """The request where the span has it, else the messages in the convention's own shape."""
    tools = find(attributes, "gen_ai.tool.definitions ai.prompt.tools")
    tools = tools or _unflatten(attributes, _FLAT_TOOLS)
    system = attributes.get("gen_ai.system_instructions")
    request = _object(find(attributes, _REQUESTS))
    if "model" in request and (prompt := request_prompt(request, tools)):
        return prompt
    messages = find(attributes, _MESSAGES) or _unflatten(attributes, _FLAT_MESSAGES)
    return request_prompt({"system": system, "messages": messages}, tools)


def request_prompt(request: Any, tools: Any = None) -> Prompt | None:
    """From a request body or a list of messages. None unless the messages are there, and whole."""
    fields = _object(request) or {"messages": request}
    fields |= _object(fields.get("config"))
    array = next((name for name in _ARRAYS if name in fields), "")
    messages = _items(fields.get(array))
    if len(messages) == 1 and opens(messages[0], "["):  # LangChain's batch of one.
        messages = elements_of(messages[0])
    if not messages:
        return None
    system = find(fields, "system instructions system_instruction systemInstruction")
    try:
        parts = (
            *_TOOLS.whole(_raw(fields.get("tools") or tools)),
            *_SYSTEM.whole(_raw(system)),
            *_ARRAYS[array].each(messages),
        )
    except InputError:
        return None  # The call still counts.
    return Prompt(parts, faithful=False)


def _raw(value: Any) -> Raw:
    return Raw(json.encode(value) if value else b"")


def _object(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return dict(value)
    try:
        return fields_of(value) if isinstance(value, str | Raw) else {}
    except ValueError:
        return {}


def _items(value: Any) -> list[Raw]:
    """A list's elements as JSON, so that only those not seen before are decoded."""
    if isinstance(value, list):
        return [Raw(json.encode(_structure(item))) for item in value]
    try:
        return elements_of(value)
    except (ValueError, TypeError):
        return []


def _unflatten(attributes: Mapping[str, Any], prefixes: tuple[str, ...]) -> list[Any]:
    """A list from keys such as "prefix.3.role". Empty if the limit on attributes cut its start."""
    items: dict[int, dict[str, Any]] = {}
    for prefix in prefixes:
        for key in [key for key in attributes if key.startswith(prefix)]:
            index, _, name = key[len(prefix) :].partition(".")
            if index.isdecimal():
                items.setdefault(int(index), {})[name.removeprefix("message.")] = attributes[key]
        if items:
            break
    if max(items, default=0) != len(items) - 1:
        return []
    return [items[index].get("tool.json_schema") or items[index] for index in range(len(items))]


def _read_tools(draft: PartBuilder, entries: Any, name: str) -> None:
    for entry in map(_structure, blocks.listed(_structure(entries))):
        for tool in find(entry, "function_declarations functionDeclarations") or [entry]:
            spec = find(tool, "function toolSpec") or tool
            definition = blocks.tool(spec, "parameters", "input_schema", "inputSchema")
            draft.add(definition, f"{name}[{len(draft.blocks)}]")


def _read_system(draft: PartBuilder, system: Any, name: str) -> None:
    system = _structure(system)
    _read_pieces(draft, "system", find(system, "parts") or system, name)


def _read_message(draft: PartBuilder, message: Any, _: str) -> None:
    if not isinstance(message, dict):
        message = {"content": message}
    speaker = str(find(message, "role kwargs.type id.3 type")).lower().removesuffix("message")
    message = message.get("kwargs") or message  # LangChain's objects.
    role = blocks.role_of("assistant" if speaker == "ai" else speaker)
    content = find(message, "parts content")
    if isinstance(content, str) and _PARTS.match(content):
        content = _structure(content)
    if flat := _unflatten(message, ("contents.",)):
        content = [{key.removeprefix("message_content."): p[key] for key in p} for p in flat]
    calls = _structure(message.get("tool_calls")) or _unflatten(message, ("tool_calls.",))
    if speaker == "tool" and (isinstance(content, str) or "tool_call_id" in message):
        content = {"type": "tool_result", "content": content, "id": message.get("tool_call_id")}
    elif content is None and "type" in message and not calls:  # An item of OpenAI's Responses.
        content = message
    _read_pieces(draft, role, content, ".content")
    for index, call in enumerate(calls):
        if not any(each.tag == call.get("id") for each in draft.blocks):
            draft.add(_tool_use(call), f".tool_calls[{index}]")


def _read_pieces(draft: PartBuilder, role: Role, content: Any, path: str) -> None:
    for index, piece in enumerate(blocks.listed(content)):
        found = _block(role, piece)
        if found and found.size < 80 and _REDACTED.fullmatch(found.text):
            raise ValueError("Redacted prompts would all look alike.")
        draft.add(found, f"{path}[{index}]")


def _block(role: Role, piece: Any) -> Block | None:
    if not isinstance(piece, dict):
        return blocks.prose(role, piece if isinstance(piece, str) else blocks.compact(piece))
    fields = blocks.envelope(piece, "providerOptions")
    kind = fields.get("type") or next(iter(fields), "text")
    inner = fields if "type" in fields else fields.get(kind)
    if kind.endswith("text") or ("text" in fields and "type" not in fields):
        return blocks.prose(role, str(find(fields, "text content") or ""))
    if kind in ("reasoning", "thinking"):
        return blocks.thinking(str(find(inner, "thinking text content summary") or ""), None)
    if _TOOL_RESULT.fullmatch(kind):
        result = find(inner, "response result output content")
        return blocks.tool_result(
            [_block(role, each) for each in blocks.listed(result)], find(inner, _CALL_ID)
        )
    if _TOOL_USE.fullmatch(kind):
        return _tool_use(inner)
    return blocks.media(role, kind, fields) if _MEDIA.search(kind) else blocks.other(role, fields)


def _tool_use(call: Any) -> Block:
    name = find(call, "name toolName function.name tool_call.function.name")
    arguments = find(call, "arguments input args function.arguments tool_call.function.arguments")
    return blocks.tool_use(name, arguments, find(call, _CALL_ID))


def _structure(value: Any) -> Any:
    """What a tracer wrote as JSON text because an attribute cannot nest."""
    is_json = isinstance(value, str) and value.startswith(('[{"', '{"'))
    return (parsed(value) or value) if is_json else value


_TOOLS = Field("tools", _read_tools)
_SYSTEM = Field("system", _read_system)
_ARRAYS = {name: Field(name, _read_message) for name in ("messages", "input", "contents")}
