"""What the provider's model reads of a request body: a flat list of pieces, and their tokens."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")
MESSAGE_FRAME = ("<turn>", "<role>", "<text>", "</turn>")
ROLES = {"developer": "system", "model": "assistant", "tool": "user"}


@dataclass
class Piece:
    role: str
    kind: str
    text: str
    ttl: str | None = None
    """The lifetime that a marker on it asks for; "" for the default one; None if unmarked."""


@lru_cache(maxsize=16384)
def words(text):
    """One token for each word, each group of up to three digits, and each run of punctuation."""
    return tuple(re.findall(r"[A-Za-z]{1,9}|\d{1,3}|[^A-Za-z\d\s]+", text))


def tokenize(pieces):
    """Each piece's tokens, with the framing that opens a turn."""
    roles = [None, *(piece.role for piece in pieces)]
    return [
        words(piece.text) if piece.role == before else MESSAGE_FRAME + words(piece.text)
        for before, piece in zip(roles, pieces, strict=False)
    ]


def render(body, api):
    """Tools, then the system prompt, then the messages."""
    tools, turns = SHAPES[api](body)
    pieces = []
    for role, content in [("tools", tools), *turns]:
        for part in [{"text": content}] if isinstance(content, str) else content or []:
            if "cachePoint" in part:
                pieces[-1].ttl = part["cachePoint"].get("ttl", "")
            elif not part.get("defer_loading"):
                pieces.append(_piece(ROLES.get(role, role), part))
    return pieces


def _piece(role, part):
    ttl = next((part[key].get("ttl", "") for key in MARKER_KEYS if part.get(key)), None)
    if "text" in part:
        return Piece(role, "text", part["text"], ttl)
    content = {key: part[key] for key in sorted(part) if key not in MARKER_KEYS}
    return Piece(role, part.get("type", "other"), json.dumps(content, separators=(",", ":")), ttl)


def _turns(messages, key="content"):
    return [(message["role"], message.get(key)) for message in messages]


def _messages(body):
    return body.get("tools"), [("system", body.get("system")), *_turns(body["messages"])]


def _converse(body):
    tools = body.get("toolConfig", {}).get("tools")
    return tools, [("system", body.get("system")), *_turns(body["messages"])]


def _gemini(body):
    tools = [tool for group in body.get("tools", []) for tool in group["functionDeclarations"]]
    system = body.get("systemInstruction", {}).get("parts")
    return tools, [("system", system), *_turns(body["contents"], "parts")]


def _chat(body):
    turns = []
    for message in body["messages"]:
        content = message.get("content")
        if "tool_call_id" in message:  # A result and its id are one block.
            first, *rest = [{"text": content}] if isinstance(content, str) else content
            content = [first | {"text": f"{message['tool_call_id']} {first['text']}"}, *rest]
        turns.append((message["role"], content))
        turns.append((message["role"], message.get("tool_calls")))
    return body.get("tools"), turns


def _responses(body):
    items = body["input"]
    turns = [("system", body.get("instructions"))]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if "role" in item:
            turns.append((item["role"], item["content"]))
        elif "output" in item:
            turns += [("user", item["call_id"]), ("user", item["output"])]
        else:
            turns.append(("assistant", [item]))
    return body.get("tools"), turns


SHAPES = {
    "messages": _messages,
    "converse": _converse,
    "gemini": _gemini,
    "chat": _chat,
    "responses": _responses,
}
