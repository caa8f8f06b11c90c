import boto3
from serving import SCHEMA, declarations, serve

client = boto3.client("bedrock-runtime")


def names_for(call):
    messages = call.history
    for role, text, number in call.news:
        if role == "tool":
            link = {"toolUseId": f"t{number}"}
            asked = {"toolUse": {**link, "name": min(call.tools), "input": {}}}
            result = {"toolResult": {**link, "content": [{"text": text}]}}
            messages += [{"role": "assistant", "content": [asked]}]
            messages += [{"role": "user", "content": [result]}]
        else:
            messages.append(call.opening or {"role": role, "content": [{"text": text}]})
    specs = [tool | {"inputSchema": {"json": SCHEMA}} for tool in declarations(call, "inputSchema")]
    request = {"modelId": call.model, "system": [{"text": call.system}], "messages": messages}
    return {"request": request | {"toolConfig": {"tools": [{"toolSpec": s} for s in specs]}}}


serve(names_for, lambda _, names: client.converse(**names.request))
