"""Typed content blocks. Gateways mix Anthropic's with OpenAI's, so one table reads both."""

from collections.abc import Callable
from typing import Any

from coldspot.apis import blocks
from coldspot.apis.bodies import Json, dig
from coldspot.apis.parts import PartBuilder
from coldspot.model.calls import Block, Role, Setting, block

COMPACTION = "compaction"


def read_content(draft: PartBuilder, role: Role, content: Any, path: str) -> None:
    for index, item in enumerate(blocks.listed(content)):
        place = f"{path}[{index}]"
        draft.add(content_block(role, item), place)
        if isinstance(item, str):
            continue
        draft.mark(item, place=place)
        if nested := item.get("content") or dig(item.get("source"), "content"):
            draft.mark(*blocks.listed(nested), place=place, misplaced="marker_inside_block")
        if "citations" in item and dig(item, "citations", "enabled"):
            draft.settings.append(Setting("citations", f"{place}.citations", "true"))


def content_block(role: Role, item: Any) -> Block | None:
    if isinstance(item, str):
        return blocks.prose(role, item)
    return _READERS.get(item.get("type"), blocks.other)(role, item)


def result_block(content: Any, call_id: Any, failed: bool = False) -> Block:
    pieces = (content_block("user", item) for item in blocks.listed(content))
    return blocks.tool_result(pieces, call_id, failed)


def _text(role: Role, item: Json) -> Block | None:
    return blocks.prose(role, item["text"])


def _media(role: Role, item: Json) -> Block:
    fields, source = blocks.envelope(item, "citations"), dig(item, "source", "type")
    if source == "content":
        pieces = (content_block(role, piece) for piece in blocks.listed(item["source"]["content"]))
        fields["source"] = [piece.text for piece in pieces if piece]
    return blocks.media(role, item["type"], fields, is_text=source in ("text", "content"))


def _search_result(role: Role, item: Json) -> Block:
    content = [blocks.envelope(piece) for piece in item["content"]]
    return blocks.other(role, {**item, "content": content})


def _compaction(role: Role, item: Json) -> Block | None:
    """One with no content is a compaction that failed, and changes nothing."""
    summary = item.get("content")
    return block("other", role, summary, COMPACTION) if summary else None


_READERS: dict[str, Callable[[Role, Json], Block | None]] = {
    **dict.fromkeys(("text", "input_text", "output_text"), _text),
    **dict.fromkeys(("image", "image_url", "input_image", "video_url"), _media),
    **dict.fromkeys(("document", "file", "input_file", "input_audio"), _media),
    "search_result": _search_result,
    "compaction": _compaction,
    "thinking": lambda _, item: blocks.thinking(item.get("thinking"), item.get("signature")),
    "redacted_thinking": lambda _, item: blocks.thinking("", item.get("data")),
    "tool_use": lambda _, item: blocks.tool_use(item["name"], item.get("input"), item.get("id")),
    "tool_result": lambda _, item: result_block(
        item.get("content"), item.get("tool_use_id"), bool(item.get("is_error"))
    ),
}
