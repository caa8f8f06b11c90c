"""A request of any API becomes a Prompt."""

import re
from functools import lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from coldspot.apis import anthropic, blocks, chat, converse, gemini, responses
from coldspot.apis.bodies import CacheFields, RequestBody, dig, joined, present
from coldspot.apis.parts import LONG_LIFETIMES
from coldspot.model.calls import Marker, Part, Prompt, Setting

_APIS = {
    "messages": (anthropic.parts, anthropic.SETTINGS),
    "chat": (chat.parts, chat.SETTINGS),
    "responses": (responses.parts, responses.SETTINGS),
    "converse": (converse.parts, converse.SETTINGS),
    "gemini": (gemini.parts, gemini.SETTINGS),
}
HEADER_SETTINGS = {"anthropic-beta": "betas", "x-grok-conv-id": "cache_key"}
ROOT_CONTROLS = ("cache_control", "prompt_cache_options", "prompt_cache_retention")

# Values that equal leaving the field out, on every model. Those that vary are in the rules.
_DEFAULTS = {
    "tool_choice": ('"auto"',),
    "parallel_tools": ("true",),
    "speed": ('"standard"',),
    "service_tier": ('"auto"', '"default"', '"standard_only"'),
    "output_schema": ('{"type":"text"}',),
}

_OPTIONS = attrgetter(*CacheFields.__struct_fields__)
_SETTINGS = attrgetter("settings")
_BLOCK_LIST = re.compile(rb'"content"\s*:\s*\[\s*\{')
_BLOCK_TYPE = re.compile(rb'"type"\s*:\s*"(?!default)')  # "default" is a cachePoint's
_CHAT_ROLE = re.compile(rb'"role"\s*:\s*"(?:system|developer)"')


class _CacheTerms(NamedTuple):
    settings: tuple[Setting, ...]
    automatic: bool | None
    automatic_long: bool
    root_controls: tuple[str, ...]


def guess_api(request: RequestBody, model: str) -> str:
    """The wire shape of a request whose URL does not tell; empty if it holds no conversation."""
    if request.contents is not None:
        return "gemini"
    if request.messages is None:
        return "responses" if isinstance(request.input, list | str) else ""
    first = bytes(request.messages[0]) if request.messages else b""
    if request.toolConfig or (_BLOCK_LIST.search(first) and not _BLOCK_TYPE.search(first)):
        return "converse"
    if request.system or b'"input_schema"' in bytes(request.tools):
        return "messages"
    is_chat = _CHAT_ROLE.search(first) or b'"function"' in bytes(request.tools)
    return "messages" if "claude" in model and "/" not in model and not is_chat else "chat"


def read_prompt(
    api: str, request: RequestBody, headers: dict[str, Any], reply: str | None
) -> Prompt:
    parts = _APIS[api][0](request)
    sent = [str(headers.get(name) or "") for name in HEADER_SETTINGS] if headers else []
    terms = _terms(api, joined(_OPTIONS(request)), *sent)
    follows = request.previous_response_id or dig(request.thread, "previous_message_id")
    long = terms.automatic_long and api != "messages" and terms.automatic is not True
    return Prompt(
        tuple(map(_lengthen, parts) if long else parts),
        _with_content_settings(terms.settings, parts),
        terms.automatic,
        terms.automatic_long,
        follows=str(follows) if follows else None,
        faithful=not request.conversation,
        reply=reply,
        root_controls=terms.root_controls,
    )


def setting_fields(api: str) -> dict[str, str]:
    """For each path in a body, the name of the setting that it holds."""
    return _APIS[api][1]


def is_default(name: str, value: str) -> bool:
    return value in _DEFAULTS.get(name, ())


def _lengthen(part: Part) -> Part:
    """OpenAI's top-level lifetime holds for those of its breakpoints that state none."""
    stated = {control.end for control in part.controls if control.ttl}
    markers = tuple(Marker(end, long or end not in stated) for end, long in part.markers)
    return msgspec.structs.replace(part, markers=markers) if markers else part


def _with_content_settings(settings: tuple[Setting, ...], parts: list[Part]) -> tuple[Setting, ...]:
    if not any(map(_SETTINGS, parts)):
        return settings
    found = {setting.name: setting for setting in settings}
    messages = [part for part in parts if part.array]
    for part in filter(_SETTINGS, parts):
        for name, path, value in part.settings:
            if name not in found:
                message = f"{part.array}[{messages.index(part)}]" if part.array else ""
                found[name] = Setting(name, message + path, value)
    return _shared(tuple(found.values()))


@lru_cache(maxsize=256)
def _shared(settings: tuple[Setting, ...]) -> tuple[Setting, ...]:
    return settings


@lru_cache(maxsize=1024)
def _terms(api: str, fields: bytes, *headers: str) -> _CacheTerms:
    raws = present(CacheFields.__struct_fields__, fields)
    options = {key: msgspec.json.decode(raw) for key, raw in raws.items()}
    options.update(zip(HEADER_SETTINGS, headers, strict=False))
    settings = {}
    for path, name in (HEADER_SETTINGS | setting_fields(api)).items():
        value = dig(options, *path.split("."))
        if value not in (None, "", [], {}):
            settings[name] = Setting(name, path, _setting_value(name, path, value))
    stated = tuple(each for each in settings.values() if not is_default(each.name, each.value))

    root, openai = options.get("cache_control"), options.get("prompt_cache_options")
    automatic = True if root else False if dig(openai, "mode") == "explicit" else None
    long = dig(root or openai, "ttl") in LONG_LIFETIMES
    return _CacheTerms(stated, automatic, long, tuple(filter(options.get, ROOT_CONTROLS)))


def _setting_value(name: str, path: str, value: Any) -> str:
    """JSON that is equal where the meaning is."""
    if path.endswith("disable_parallel_tool_use"):
        value = not value
    elif name == "betas":
        names = value.split(",") if isinstance(value, str) else value
        value = sorted({beta.strip() for beta in names})
    elif isinstance(value, dict):
        if path.startswith("generation"):
            return (
                blocks.compact(value)
                if name == "output_schema"
                else blocks.canonical(gemini.camel(value))
            )
        value = blocks.envelope(value, "disable_parallel_tool_use")
        if name == "output_schema":
            return blocks.compact(value)
        if name == "tool_choice" and list(value) == ["type"]:
            value = value["type"]
    return blocks.canonical(value)
