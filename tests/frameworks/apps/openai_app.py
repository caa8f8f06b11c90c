from openai import OpenAI
from serving import chat_request, declarations, responses_items, serve

client = OpenAI()


def names_for(call):
    if call.api == "chat":
        return {"request": chat_request(call)}
    tools = [{"type": "function", **tool} for tool in declarations(call, "parameters")]
    request = {"model": call.model, "instructions": call.system, "tools": tools}
    return {"request": request | {"input": responses_items(call)}}


def send(call, names):
    (client.chat.completions if call.api == "chat" else client.responses).create(**names.request)


serve(names_for, send)
