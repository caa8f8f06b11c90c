"""A setting is written back into its field: the reverse of how `prompts.py` reads it."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw

from coldspot.apis.bodies import dig
from coldspot.apis.prompts import HEADER_SETTINGS, setting_fields
from coldspot.apis.rewriting.shapes import Unwritable
from coldspot.apis.tree import Node
from coldspot.apis.urls import endpoint

_NO_PARALLEL = "disable_parallel_tool_use"
_CHOICE_WORDS = ("auto", "none", "required", "any")
_CHAT_FIELDS = {
    "effort": "reasoning_effort",
    "output_schema": "response_format",
    "parallel_tools": "parallel_tool_calls",
}
"""Chat's own, where a gateway would also take Anthropic's."""
_MODEL_IN_URL = re.compile(r"(?<=/model/)[^?]+(?=/[^/?]+(\?|$))|(?<=/models/)[^/?]+(?=:\w+(\?|$))")


def write_model(root: Node, url: str, model: str | None) -> str:
    """Gives the URL, in which some APIs name the model."""
    if not model:
        raise Unwritable("a request must name a model")
    if "/deployments/" in url:
        raise Unwritable("the URL names a deployment, and the other model's is not known")
    name = msgspec.json.decode(model) if model.startswith('"') else model
    url, in_url = _MODEL_IN_URL.subn(quote(name, safe="@"), url, count=1)
    if field := root.first("modelId", "model"):
        field.assign(name)
    elif not in_url:
        raise Unwritable("the request does not name its model")
    return url


def write_setting(
    root: Node, url: str, headers: dict[str, str], api: str, name: str, value: str | None
) -> None:
    """`value` is JSON, and None takes the setting out."""
    decoded = None if value is None else msgspec.json.decode(value)
    if name == "citations":
        _write_citations(root, bool(decoded))
    elif name == "web_search" and api == "messages":
        _write_web_tools(root, decoded or [])
    elif name == "tool_choice" and api == "gemini":
        _write_calling_mode(root, decoded)
    elif name == "tool_choice" and api == "converse":
        _clear(root, "additionalModelRequestFields.tool_choice.type")
        choice = {decoded: {}} if isinstance(decoded, str) else decoded
        _write(root, "toolConfig.toolChoice", choice)
    elif name == "tool_choice":
        _write_tool_choice(root, api, decoded)
    else:
        _write_field(root, url, headers, api, name, value)


def _write_field(
    root: Node, url: str, headers: dict[str, str], api: str, name: str, value: str | None
) -> None:
    """Where the request has it already, or else in the API's usual field or header."""
    decoded = None if value is None else msgspec.json.decode(value)
    paths = [path for path, each in setting_fields(api).items() if each == name]
    used = [path for path in paths if root.value_at(*path.split(".")) is not None]
    in_header = _is_header(url, headers, api, name, used)
    path = "" if in_header or value is None else _path(root, api, name, decoded, used or paths)
    for other in set(used) - {path}:
        _clear(root, other)
    _write_header(headers, name, decoded if in_header else None)
    if path.endswith(_NO_PARALLEL):
        choice = root.make(*path.split(".")[:-1])
        choice.set("type", choice.value_at("type") or "auto")
        choice.set(_NO_PARALLEL, not decoded)
    elif path and value:
        _write(root, path, Raw(value))
    if path:
        _meet_needs(root, path, decoded)


def _meet_needs(root: Node, path: str, value: Any) -> None:
    """Some settings are valid only together with another field."""
    if path.startswith("generation") and path.lower().endswith("schema"):
        config = root.make(path.partition(".")[0])
        if not config.first("responseMimeType", "response_mime_type"):
            config.set("responseMimeType", "application/json")
    budget = dig(value, "budget_tokens")
    most = root.value_at("max_tokens") or root.value_at("inferenceConfig", "maxTokens")
    if budget and most and budget >= most:
        raise Unwritable("max_tokens must be more than the budget for thinking")


def _is_header(url: str, headers: dict[str, str], api: str, name: str, used: list[str]) -> bool:
    if used:
        return False
    if any(HEADER_SETTINGS.get(header.lower()) == name for header in headers):
        return True
    return name == "betas" and api in ("messages", "chat") and endpoint(url).provider != "bedrock"


def _write_header(headers: dict[str, str], name: str, value: Any) -> None:
    for header in [header for header, each in HEADER_SETTINGS.items() if each == name]:
        spelt = next((key for key in headers if key.lower() == header), header)
        if value is None:
            headers.pop(spelt, None)
        else:
            headers[spelt] = value if isinstance(value, str) else ",".join(value)


def _path(root: Node, api: str, name: str, value: Any, paths: list[str]) -> str:
    """Which of a setting's fields to write."""
    if api == "chat" and name == "thinking":
        return "reasoning.max_tokens" if isinstance(value, int) else "thinking"
    if not paths:
        raise Unwritable(f"this API has no field for {name}")
    if len(paths) == 1:
        return paths[0]
    if api == "gemini":
        config = "generation_config" if root.get("generation_config") else "generationConfig"
        # Gemini's own schema spells its types in capitals, and takes only part of JSON Schema.
        is_json_schema = name == "output_schema" and not str(value.get("type")).isupper()
        paths = [path for path in paths if path.startswith(config)] or paths
        return next((path for path in paths if "Json" in path and is_json_schema), paths[0])
    if api == "chat" and name in _CHAT_FIELDS:
        return _CHAT_FIELDS[name]
    if api == "converse" and name == "output_schema" and "structure" in value:
        return "outputConfig.textFormat"
    return paths[-1] if name == "betas" else paths[0]


def _write(root: Node, path: str, value: Any) -> None:
    *holders, key = path.split(".")
    if value is None:
        _clear(root, path)
    else:
        root.make(*holders).set(key, value)


def _clear(root: Node, path: str) -> None:
    """Take a field out, with the objects that this leaves empty."""
    node = root.get(*path.split("."))
    while node and (holder := node.parent):
        node.remove()
        node = None if holder.children else holder


def _write_tool_choice(root: Node, api: str, choice: Any) -> None:
    no_parallel = root.value_at("tool_choice", _NO_PARALLEL)
    if isinstance(choice, str) and (
        api == "messages" or no_parallel or choice not in _CHOICE_WORDS
    ):
        choice = {"type": choice}
    if no_parallel:
        choice = {**(choice or {"type": "auto"}), _NO_PARALLEL: True}
    _write(root, "tool_choice", choice)


def _write_calling_mode(root: Node, choice: Any) -> None:
    config = "tool_config" if root.get("tool_config") else "toolConfig"
    is_snake = root.get(config, "function_calling_config")
    key = "function_calling_config" if is_snake else "functionCallingConfig"
    calling = None
    if isinstance(choice, dict):
        [(mode, names)] = choice.items()
        calling = {"mode": mode.upper(), "allowedFunctionNames": names}
    elif choice:
        calling = {"mode": choice.upper()}
    _write(root, f"{config}.{key}", calling)


def _write_web_tools(root: Node, wanted: list[Any]) -> None:
    tools = root.first("tools") or root.set("tools", [])
    for tool in tools.children.copy():
        if str(tool.value_at("type")).startswith(("web_search_", "web_fetch_")):
            tool.remove()
    for tool in wanted:
        tools.insert(len(tools.children), Node.of(tool))
    if not tools.children:
        tools.remove()


def _write_citations(root: Node, enabled: bool) -> None:
    for document in _documents(root):
        if bool(document.value_at("citations", "enabled")) != enabled:
            document.make("citations").set("enabled", enabled)


def _documents(root: Node) -> Iterator[Node]:
    messages = root.get("messages")
    for message in messages.children if messages else ():
        content = message.get("content")
        for item in content.children if content else ():
            if item.value_at("type") in ("document", "search_result"):
                yield item
            elif document := item.get("document"):
                yield document
