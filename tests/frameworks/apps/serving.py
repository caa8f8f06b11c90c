"""Makes the calls that arrive on stdin, one a line, each with a recipe's code pasted in.

A call has a `model`, an `api`, a `system` prompt, the names of its `tools`, the `changing` text,
the `history` as (role, text) pairs, and then a `question`, perhaps behind a `context`. A "tool"
pair stands for a call to the first tool and its result. With no question, the history ends in one.

An app gives the names that the recipes speak of, and sends what they hold once the code has run.
"""

import json
import sys
import traceback
from types import SimpleNamespace

SCHEMA = {"type": "object", "properties": {}}


def serve(names_for, send):
    for line in sys.stdin:
        call = SimpleNamespace(**json.loads(line))
        try:
            send(call, _after_the_code(call, names_for))
            print('"done"', flush=True)
        except Exception:
            print(json.dumps(traceback.format_exc()), flush=True)


def _after_the_code(call, names_for):
    names = vars(call) | {"changing_text": lambda: call.changing}
    exec(call.code_on_the_question, names)
    call.question = names["question"]
    call.opening = names.get("opening")
    if call.question:
        call.history.append(["user", (call.context or "") + call.question])
    names |= names_for(call)
    exec(call.code, names)
    return SimpleNamespace(**names)


def functions(call):
    def named(name):
        def function() -> str:
            return ""

        function.__name__, function.__doc__ = name, call.descriptions[name]
        return function

    return list(map(named, call.tools))


def chat_messages(call):
    messages = []
    for number, (role, text) in enumerate(call.history):
        if role == "tool":
            function = {"name": min(call.tools), "arguments": "{}"}
            asked = {"id": f"call_{number}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
            messages.append({"role": "tool", "tool_call_id": asked["id"], "content": text})
        else:
            messages.append({"role": role, "content": text})
    return _opened(call, messages)


def chat_request(call):
    tools = [{"type": "function", "function": tool} for tool in declarations(call, "parameters")]
    messages = [{"role": "system", "content": call.system}, *chat_messages(call)]
    return {"model": call.model, "tools": tools, "messages": messages}


def responses_items(call):
    items = []
    for number, (role, text) in enumerate(call.history):
        if role == "tool":
            link = {"call_id": f"call_{number}"}
            asked = {"type": "function_call", "name": min(call.tools), "arguments": "{}"}
            items += [asked | link, {"type": "function_call_output", "output": text, **link}]
        else:
            items.append({"role": role, "content": text})
    return _opened(call, items)


def _opened(call, messages):
    return [call.opening or messages[0], *messages[1:]]


def declarations(call, key):
    return [{"name": n, "description": call.descriptions[n], key: SCHEMA} for n in call.tools]
