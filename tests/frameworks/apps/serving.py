"""Makes the calls that arrive on stdin, one a line, each with a recipe's code pasted in.

A call has a `model`, an `api`, a `system` prompt, the names of its `tools`, and the `news` since
the call before, as (role, text, number). A "tool" stands for a call to the first tool and its
result. One that `opens` a conversation starts with a question, perhaps behind a `context`.

An app keeps its messages in `call.history`, gives the names that the recipes speak of, and sends
what they hold once the code has run. Each piece of code sees only the names that its words give.
"""

import json
import sys
import traceback
from types import SimpleNamespace

SCHEMA = {"type": "object", "properties": {}}


def serve(names_for, send):
    history = []
    for line in sys.stdin:
        call = SimpleNamespace(**json.loads(line))
        history = call.history = [] if call.opens else history
        try:
            send(call, _after_the_code(call, names_for))
            print('"done"', flush=True)
        except Exception:
            print(json.dumps(traceback.format_exc(limit=-2)), flush=True)


def _after_the_code(call, names_for):
    names = {name: _returning(text) for name, text in call.returns.items()}
    names |= {"system": call.system, "turn": call.turn}
    if call.opens:
        names |= {"context": call.context, "question": call.news[0][1]}
        _run(call.code_on_the_opening, names)
        call.news[0][1] = call.context + names["question"]
    call.opening = names.get("opening")
    names |= names_for(call)
    _run(call.code, names)
    return SimpleNamespace(**names)


def _returning(text):
    return lambda: text


def _run(pieces, names):
    for code, given in pieces:
        seen = {name: names[name] for name in given if name in names}
        exec(code, seen)
        names |= seen


def functions(call):
    def named(name):
        def function() -> str:
            return ""

        function.__name__, function.__doc__ = name, call.descriptions[name]
        return function

    return list(map(named, call.tools))


def chat_messages(call):
    messages = call.history
    for role, text, number in call.news:
        if role == "tool":
            function = {"name": min(call.tools), "arguments": "{}"}
            asked = {"id": f"call_{number}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
            messages.append({"role": "tool", "tool_call_id": asked["id"], "content": text})
        else:
            messages.append(call.opening or {"role": role, "content": text})
    return messages


def chat_request(call):
    tools = [{"type": "function", "function": tool} for tool in declarations(call, "parameters")]
    call.history[:1] = [{"role": "system", "content": call.system}]
    return {"model": call.model, "tools": tools, "messages": chat_messages(call)}


def responses_items(call):
    items = call.history
    for role, text, number in call.news:
        if role == "tool":
            link = {"call_id": f"call_{number}"}
            asked = {"type": "function_call", "name": min(call.tools), "arguments": "{}"}
            items += [asked | link, {"type": "function_call_output", "output": text, **link}]
        else:
            items.append(call.opening or {"role": role, "content": text})
    return items


def declarations(call, key):
    return [{"name": n, "description": call.descriptions[n], key: SCHEMA} for n in call.tools]
