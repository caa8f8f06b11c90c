from anthropic import Anthropic
from serving import declarations, serve

client = Anthropic()


def names_for(call):
    messages = call.history
    for role, text, number in call.news:
        if role == "tool":
            asked = {"type": "tool_use", "id": f"t{number}", "name": min(call.tools), "input": {}}
            result = {"type": "tool_result", "tool_use_id": asked["id"], "content": text}
            messages += [{"role": "assistant", "content": [asked]}]
            messages += [{"role": "user", "content": [result]}]
        else:
            messages.append(call.opening or {"role": role, "content": text})
    request = {"model": call.model, "max_tokens": 9, "system": call.system, "messages": messages}
    return {"request": request | {"tools": declarations(call, "input_schema")}}


serve(names_for, lambda _, names: client.messages.create(**names.request))
