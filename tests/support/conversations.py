"""One random conversation in every wire shape, spelt in the many ways that clients spell it."""

import json
from typing import NamedTuple

from coldspot.model.calls import Sent

BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/us.anthropic.claude-sonnet-4-6"
VERTEX = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-pro:generateContent"


class Way(NamedTuple):
    api: str
    url: str
    model: str = ""


WAYS = {
    "messages": Way("messages", "https://api.anthropic.com/v1/messages", "claude-opus-5-5"),
    "invoke": Way("messages", f"{BEDROCK}/invoke"),
    "vertex": Way("messages", f"{VERTEX}/anthropic/models/claude-sonnet-4-6:rawPredict"),
    "chat": Way("chat", "https://api.openai.com/v1/chat/completions", "gpt-5.6-sol"),
    "openrouter": Way(
        "chat", "https://openrouter.ai/api/v1/chat/completions", "anthropic/claude-sonnet-4.6"
    ),
    "responses": Way("responses", "https://api.openai.com/v1/responses", "gpt-5.6-sol"),
    "converse": Way("converse", f"{BEDROCK}/converse"),
    "gemini": Way("gemini", GEMINI),
}
_WORDS = ["cache", "naïve", "日本語", '"quoted"', "a\\b", "line\nbreak", "🙂", "<tag>", "x/y"]
_STYLES = [{"separators": (",", ":")}, {}, {"indent": 2}, {"ensure_ascii": False}]


class Turn(NamedTuple):
    """The assistant's thought, words and calls, and the user's words after the calls' results."""

    thought: str
    says: str
    calls: list[str]
    asks: str


def conversation(random, way):
    """The requests of one conversation, each a turn longer than the last."""

    def words():
        return " ".join([*random.choices(_WORDS, k=4), f"n{random.randrange(10**9)}"])

    tools = [f"tool{n}" for n in range(random.choice([1, 3]))]
    system = [words() for _ in range(random.choice([0, 1, 1, 2]))]
    turns = []
    for n in range(3):
        calls = [f"call{n}{m}" for m in range(random.randrange(3))]
        thought, says, asks = (words() * (random.random() < 0.5) for _ in range(3))
        turns.append(
            Turn(thought, says or words() * (not calls), calls, words() * (not calls) or asks)
        )
    opening, style, strings = words(), random.choice(_STYLES), random.random() < 0.5
    spell = globals()[f"_{way.api}"]
    bodies = [spell(tools, system, opening, turns[:count], strings) for count in range(4)]
    model = {"model": way.model} if way.model else {}
    return [Sent(way.url, {}, json.dumps(model | body, **style).encode()) for body in bodies]


def _schema():
    return {"type": "object", "properties": {"z": {"type": "number"}, "a": {"type": "string"}}}


def _input(call):
    return {"z": 1.5, "a": call}


def _output(call):
    return json.dumps({"z": call, "a": [1, 2]})


def _content(texts, strings, kind="text"):
    if strings and len(texts) == 1:
        return texts[0]
    return [{"type": kind, "text": text} for text in texts]


def _present(**fields):
    return {name: value for name, value in fields.items() if value}


def _messages(tools, system, opening, turns, strings):
    messages = [{"role": "user", "content": _content([opening], strings)}]
    for thought, says, calls, asks in turns:
        said = [{"type": "thinking", "thinking": thought, "signature": "s"}] * bool(thought)
        said += _content([says] * bool(says), False)
        said += [{"type": "tool_use", "id": c, "name": "tool0", "input": _input(c)} for c in calls]
        results = [
            {"type": "tool_result", "tool_use_id": c, "content": _content([_output(c)], strings)}
            for c in calls
        ]
        asked = _content([asks] * bool(asks), strings and not calls)
        messages.append({"role": "assistant", "content": said})
        messages.append({"role": "user", "content": results + asked if calls else asked})
    specs = [{"name": name, "description": "Does.", "input_schema": _schema()} for name in tools]
    return _present(
        max_tokens=9000, system=_content(system, strings), tools=specs, messages=messages
    )


def _function(name, key="parameters"):
    return {"name": name, "description": "Does.", key: _schema()}


def _call(call):
    return {"name": "tool0", "arguments": json.dumps(_input(call))}


def _chat(tools, system, opening, turns, strings):
    messages = [{"role": "system", "content": _content(system, strings)}] * bool(system)
    messages.append({"role": "user", "content": _content([opening], strings)})
    for thought, says, calls, asks in turns:
        made = [{"id": call, "type": "function", "function": _call(call)} for call in calls]
        more = _present(reasoning_content=thought, tool_calls=made)
        messages.append({"role": "assistant", "content": says or None, **more})
        messages += [
            {"role": "tool", "tool_call_id": call, "content": _content([_output(call)], strings)}
            for call in calls
        ]
        messages += [{"role": "user", "content": _content([asks], strings)}] * bool(asks)
    specs = [{"type": "function", "function": _function(name)} for name in tools]
    return {"messages": messages, "tools": specs}


def _responses(tools, system, opening, turns, strings):
    def message(role, texts):
        kind = "output_text" if role == "assistant" else "input_text"
        return [{"role": role, "content": _content(texts, strings, kind)}] * any(texts)

    instructions = system[0] if len(system) == 1 else None
    items = message("developer", [] if instructions else system) + message("user", [opening])
    for thought, says, calls, asks in turns:
        items += [{"type": "reasoning", "summary": [], "encrypted_content": thought}] * bool(
            thought
        )
        items += message("assistant", [says])
        items += [{"type": "function_call", "call_id": call, **_call(call)} for call in calls]
        items += [
            {"type": "function_call_output", "call_id": c, "output": _output(c)} for c in calls
        ]
        items += message("user", [asks])
    specs = [{"type": "function", **_function(name)} for name in tools]
    asked = opening if strings and len(items) == 1 else items
    return _present(instructions=instructions, input=asked, tools=specs)


def _converse(tools, system, opening, turns, _):
    messages = [{"role": "user", "content": [{"text": opening}]}]
    for thought, says, calls, asks in turns:
        reasoning = {"reasoningContent": {"reasoningText": {"text": thought, "signature": "s"}}}
        said = [reasoning] * bool(thought) + [{"text": says}] * bool(says)
        said += [{"toolUse": {"toolUseId": c, "name": "tool0", "input": _input(c)}} for c in calls]
        asked = [{"toolResult": {"toolUseId": c, "content": [{"json": _input(c)}]}} for c in calls]
        messages.append({"role": "assistant", "content": said})
        messages.append({"role": "user", "content": asked + [{"text": asks}] * bool(asks)})
    specs = [{"toolSpec": {"name": name, "inputSchema": {"json": _schema()}}} for name in tools]
    head = [{"text": text} for text in system]
    return _present(system=head, messages=messages, toolConfig={"tools": specs})


def _gemini(tools, system, opening, turns, snake):
    contents = [{"role": "user", "parts": [{"text": opening}]}]
    for thought, says, calls, asks in turns:
        said = [{"text": says}] * bool(says)
        said += [{"functionCall": {"id": c, "name": "tool0", "args": _input(c)}} for c in calls]
        said[0] = said[0] | _present(thoughtSignature=thought)
        results = [
            {"functionResponse": {"id": c, "name": "tool0", "response": _input(c)}} for c in calls
        ]
        contents.append({"role": "model", "parts": said})
        contents += [{"role": "user", "parts": results}] * bool(results)
        contents += [{"role": "user", "parts": [{"text": asks}]}] * bool(asks)
    head = {"parts": [{"text": text} for text in system]} if system else None
    specs = [{"functionDeclarations": [_function(name) for name in tools]}]
    key = "system_instruction" if snake else "systemInstruction"
    return _present(**{key: head}, contents=contents, tools=specs)
