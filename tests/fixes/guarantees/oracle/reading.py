"""What a model reads of a request's body, whatever its wire shape."""

import json
from typing import NamedTuple

MARKERS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
CACHE_FIELDS = (*MARKERS, "prompt_cache_options", "prompt_cache_retention")
SYSTEM_FIELDS = ("system", "instructions", "systemInstruction")
MESSAGE_FIELDS = ("messages", "input", "contents")
TOOL_FIELDS = ("tools", "toolConfig")
ROLES = {"developer": "system", "model": "assistant"}


class Text(NamedTuple):
    """A block or a line. What is no prose, such as a tool's call, is one line of JSON."""

    role: str
    """One of "system", "user", "assistant" and "tool"."""
    message: int
    """0 is the system prompt. A later system message has the number of the message before it."""
    text: str
    behind_marker: bool = False


class Prompt(NamedTuple):
    tools: list[dict]
    blocks: list[Text]
    settings: dict

    @property
    def messages(self):
        """The whole text of each message, by its number and role. A split block changes none."""
        whole = {}
        for role, message, text, _ in self.blocks:
            whole[message, role] = whole.get((message, role), "") + text
        return whole

    @property
    def last_message(self):
        """The number of the last message that is no prefill."""
        return max(block.message for block in self.blocks if block.role != "assistant")


def read(body):
    known = (*CACHE_FIELDS, *SYSTEM_FIELDS, *MESSAGE_FIELDS, *TOOL_FIELDS)
    settings = {name: value for name, value in body.items() if name not in known}
    blocks, number, behind_marker = [], 0, False
    for role, content in _messages(body):
        number += role != "system"
        for own_role, text, is_marked in _blocks(role, content):
            if text:
                blocks.append(Text(own_role, number, text, behind_marker))
            behind_marker = behind_marker or is_marked
    return Prompt(_tools(body), blocks, settings)


def lines(prompt, sent=None):
    """The lines that are not blank. One of `sent` that a split block cuts in two is whole again."""
    whole = {line for block in (sent or prompt).blocks for line in block.text.split("\n")}
    found = []
    for block in prompt.blocks:
        first, *others = block.text.split("\n")
        start = found[-1].text if found and found[-1][:2] == block[:2] else ""
        if start and start not in whole and any(each.startswith(start + first) for each in whole):
            found[-1] = found[-1]._replace(text=start + first)
        else:
            others.insert(0, first)
        found += [block._replace(text=text) for text in others]
    return [line._replace(text=line.text.rstrip()) for line in found if line.text.strip()]


def as_json(value):
    """With its keys in their order, which `==` would not compare."""
    return json.dumps(value, ensure_ascii=False)


def _tools(body):
    """Each has a "name" at its top."""
    tools = []
    for tool in body.get("toolConfig", body).get("tools", []):
        inner = tool.get("function") or tool.get("toolSpec") or tool
        tools += map(_unmarked, tool.get("functionDeclarations", [inner]))
    return [tool for tool in tools if tool]


def _messages(body):
    """Each message's role and content. An item of the Responses API counts as a message."""
    for name in SYSTEM_FIELDS:
        system = body.get(name)
        yield "system", system["parts"] if isinstance(system, dict) else system
    messages = next(body[name] for name in MESSAGE_FIELDS if name in body)
    for each in [{"role": "user", "content": messages}] if isinstance(messages, str) else messages:
        if "tool_call_id" in each or "output" in each:
            yield "tool", [each]
        elif "role" in each:
            content = _listed(each.get("content") or each.get("parts"))
            yield ROLES.get(each["role"], each["role"]), content + each.get("tool_calls", [])
        else:
            yield "assistant", [each]


def _blocks(role, content):
    """Each block's role and text, and whether a marker follows it."""
    for block in _listed(content):
        is_marked = any(name in block for name in MARKERS)
        block = _unmarked(block)
        if result := _result(block):
            call_id, output = result
            yield "tool", f"The result of {call_id}\n", False
            yield from _blocks("tool", output)
        elif block:
            yield (
                role,
                block["text"] if "text" in block else f"A block {as_json(block)}\n",
                False,
            )
        yield role, "", is_marked


def _result(block):
    """The call's id and the output, if this block is a tool's result."""
    match block:
        case (
            {"tool_use_id": call_id, "content": output}
            | {"tool_call_id": call_id, "content": output}
            | {"call_id": call_id, "output": output}
            | {"toolResult": {"toolUseId": call_id, "content": output}}
            | {"functionResponse": {"name": call_id, "response": {"output": output}}}
        ):
            return call_id, output
    return None


def _listed(content):
    return [{"text": content}] if isinstance(content, str) else content or []


def _unmarked(block):
    return {name: value for name, value in block.items() if name not in MARKERS}
