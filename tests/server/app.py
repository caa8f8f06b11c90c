"""A library's help desk, on the real SDKs: `python app.py OPTIONS URL...`.

OPTIONS is a JSON object with the fields of `Habits`.
"""

import json
import sys
from dataclasses import dataclass
from functools import cache
from itertools import product
from random import Random

WORDS = (
    "a the of to in for with after before each every reader book loan shelf branch card fine "
    "title author copy return renew reserve borrow overdue catalogue edition week month desk "
    "notice member request damaged missing available must may never always check record send"
)
TOOLS = ("find_title", "renew_loan", "reserve_copy", "waive_fine")
# llama-server now and then drops a connection that is used again.
CLIENT = {"api_key": "none", "max_retries": 0, "default_headers": {"Connection": "close"}}


@dataclass
class Habits:
    api: str = "chat"
    fault: str = ""
    conversations: int = 2
    interleaved: bool = False
    tool_loop: bool = False
    """The model never calls a tool, so the app writes calls and reasoning into the history."""
    streams: bool = False
    words: int = 300
    """In the system text. A message has a third as many."""
    turns: int = 5
    desks: int = 1
    """Each has a system text and conversations of its own."""
    slots: int = 0
    """Conversations name so many slots in turn."""
    routing: str = "in turn"
    """Or "at random", or "sticky": each conversation keeps to one URL."""


def prose(seed, words):
    random = Random(str(seed))
    sentences = (" ".join(random.choices(WORDS.split(), k=10)) for _ in range(words // 10))
    return " ".join(f"{sentence.capitalize()}." for sentence in sentences)


def system_text(habits, number, desk):
    rules = prose("rules" + "+" * desk, habits.words)
    clock = f"Current time: 2026-03-02 10:{number:02}:17"
    lines = {"clock first": [clock, rules], "clock last": [rules, clock]}
    return "\n".join(lines.get(habits.fault, [rules]))


def functions(habits, number):
    names, fields = list(TOOLS), ["card", "title", "branch"]
    if habits.fault == "tools shuffled":
        names = names[number % 4 :] + names[: number % 4]
    if habits.fault == "keys reordered":
        fields = fields[number % 3 :] + fields[: number % 3]
    for name in names:
        properties = {
            key: {"type": "string", "description": prose(name + key, 10)} for key in fields
        }
        schema = {"type": "object", "properties": properties}
        yield {"name": name, "description": prose(name, 20), "parameters": schema}


def reminded(message):
    reminder = f"<reminder>{prose('reminder', 20)}</reminder>"
    return {**message, "content": f"{reminder}\n{message['content']}"}


def as_sent(habits, history):
    if habits.fault == "reminder deleted":
        return [*history[:-1], reminded(history[-1])]
    if habits.fault == "reminder kept":
        return [reminded(each) if each["role"] == "user" else each for each in history]
    if habits.fault == "history trimmed":
        return history[-5:]
    if habits.fault == "reasoning dropped":
        latest = len(history) - 2
        return [
            {
                key: value
                for key, value in message.items()
                if key != "reasoning_content" or at == latest
            }
            for at, message in enumerate(history)
        ]
    return history


@cache
def openai(url):
    from openai import OpenAI

    return OpenAI(base_url=f"{url}/v1", **CLIENT)


@cache
def anthropic(url):
    from anthropic import Anthropic

    return Anthropic(base_url=url, **CLIENT)


def chat(url, habits, system, tools, messages, extra):
    reply = openai(url).chat.completions.create(
        model="desk",
        messages=[{"role": "system", "content": system}, *messages],
        tools=[{"type": "function", "function": tool} for tool in tools],
        stream=habits.streams,
        max_tokens=32,
        extra_body=extra,
    )
    if habits.streams:
        return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)
    return reply.choices[0].message.content


def responses(url, habits, system, tools, messages, extra):
    reply = openai(url).responses.create(
        model="desk",
        instructions=system,
        input=[{"type": "message", **message} for message in messages],
        tools=[{"type": "function", **tool} for tool in tools],
        max_output_tokens=32,
        extra_body=extra,
    )
    return reply.output_text


def messages_api(url, habits, system, tools, messages, extra):
    reply = anthropic(url).messages.create(
        model="desk",
        system=system,
        messages=messages,
        tools=[
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in tools
        ],
        max_tokens=32,
        extra_body=extra,
    )
    return reply.content[0].text


def tool_round(seed, words):
    name = "call_{}_{}".format(*seed)
    function = {"name": TOOLS[0], "arguments": json.dumps({"title": prose(seed, 10)})}
    calls = [{"id": name, "type": "function", "function": function}]
    thought, result = prose(("thought", seed), words), prose(("result", seed), words)
    yield {"role": "assistant", "content": "", "reasoning_content": thought, "tool_calls": calls}
    yield {"role": "tool", "tool_call_id": name, "content": result}


def main(habits, urls):
    send = {"chat": chat, "responses": responses, "messages": messages_api}[habits.api]
    calls = list(product(range(habits.conversations), range(habits.turns)))
    if habits.interleaved:
        calls.sort(key=lambda call: call[1])
    histories, replies, words, draw = {}, {}, habits.words // 3, Random(0)
    for number, (conversation, turn) in enumerate(calls):
        history = histories.setdefault(conversation, [])
        if habits.tool_loop and turn % 3:
            history += tool_round((conversation, turn), words)
        else:
            history += [{"role": "assistant", "content": replies[conversation]}] if turn else []
            history.append({"role": "user", "content": prose((conversation, turn), words)})
        picks = {"in turn": number, "at random": draw.randrange(60), "sticky": conversation}
        replies[conversation] = send(
            urls[picks[habits.routing] % len(urls)],
            habits,
            system_text(habits, number, conversation % habits.desks),
            list(functions(habits, number)),
            as_sent(habits, history),
            {"id_slot": conversation % habits.slots} if habits.slots else {},
        )


if __name__ == "__main__":
    main(Habits(**json.loads(sys.argv[1])), sys.argv[2:])
