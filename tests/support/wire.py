"""Messages bodies respelled for the other APIs."""

import json
from dataclasses import replace

from tests.support.provider import GEMINI, GPT_5_6, OPUS, Request

DEFAULT_MODELS = {
    "chat": GPT_5_6,
    "responses": GPT_5_6,
    "converse": f"global.anthropic.{OPUS}",
    "gemini": GEMINI,
}
URLS = {
    "messages": "https://api.anthropic.com/v1/messages",
    "chat": "https://api.openai.com/v1/chat/completions",
    "responses": "https://api.openai.com/v1/responses",
    "converse": "https://bedrock-runtime.us-east-1.amazonaws.com/model/{}/converse",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/models/{}:generateContent",
}


def url(request):
    if request.api == "chat" and request.terms.cache == "claude":
        return "https://openrouter.ai/api/v1/chat/completions"
    return URLS[request.api].format(request.model_id)


def convert(traffic, api, model=None):
    """The same traffic on another API and model, with its markers in that model's spelling.

    On GPT-5.6 the automatic marker becomes the implicit mode, and its absence the explicit one.
    """
    if api == "messages":
        return traffic
    model = model or DEFAULT_MODELS[api]
    cache = Request({}, model=model).terms.cache
    spell = {"chat": _chat, "responses": _responses, "converse": _converse, "gemini": _gemini}[api]
    return [replace(r, body=spell(r.body, model, cache), api=api, model=model) for r in traffic]


def _blocks(content):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in blocks if block["type"] != "thinking"]


def _effort(body):
    return body.get("output_config", {}).get("effort")


def _present(**fields):
    return {name: value for name, value in fields.items() if value}


def _function(tool, schema="parameters"):
    return {"name": tool["name"], "description": tool["description"], schema: tool["input_schema"]}


def _part(block, kind, cache):
    part = {"type": kind, "text": block.get("text") or block["content"]}
    if "cache_control" in block and cache == "claude":
        part["cache_control"] = block["cache_control"]
    if "cache_control" in block and cache == "breakpoints":
        ttl = "12h" if "ttl" in block["cache_control"] else None
        part["prompt_cache_breakpoint"] = _present(mode="explicit", ttl=ttl)
    return part


def _root(body, cache):
    automatic = body.get("cache_control")
    if cache == "breakpoints":
        options = _present(ttl="ttl" in automatic and "12h") if automatic else {"mode": "explicit"}
        return _present(prompt_cache_options=options)
    return _present(cache_control=cache == "claude" and automatic)


def _turns(body):
    """Each turn's role, and its text blocks, tool calls and tool results."""
    for turn in [{"role": "system", "content": body.get("system", [])}, *body["messages"]]:
        blocks = _blocks(turn["content"])
        kinds = ("text", "tool_use", "tool_result")
        yield turn["role"], *([b for b in blocks if b["type"] == kind] for kind in kinds)


def _call(block):
    return {"name": block["name"], "arguments": json.dumps(block["input"])}


def _chat(body, model, cache):
    messages = []
    for role, texts, calls, results in _turns(body):
        for result in results:
            content = [_part(result, "text", cache)]
            messages.append(
                {"role": "tool", "tool_call_id": result["tool_use_id"], "content": content}
            )
        if texts:
            calls = [{"id": c["id"], "type": "function", "function": _call(c)} for c in calls]
            content = [_part(block, "text", cache) for block in texts]
            messages.append(_present(role=role, content=content, tool_calls=calls))
    tools = [{"type": "function", "function": _function(tool)} for tool in body.get("tools", [])]
    fields = _present(model=model, tools=tools, messages=messages, reasoning_effort=_effort(body))
    return fields | _root(body, cache)


def _responses(body, model, cache):
    items = []
    for role, texts, calls, results in _turns(body):
        for result in results:
            output = {
                "call_id": result["tool_use_id"],
                "output": [_part(result, "input_text", cache)],
            }
            items.append({"type": "function_call_output", **output})
        if texts:
            kind = "output_text" if role == "assistant" else "input_text"
            content = [_part(block, kind, cache) for block in texts]
            items.append({"role": role.replace("system", "developer"), "content": content})
        items += [{"type": "function_call", "call_id": c["id"], **_call(c)} for c in calls]
    tools = [{"type": "function", **_function(tool)} for tool in body.get("tools", [])]
    reasoning = _present(effort=_effort(body))
    return _present(model=model, tools=tools, input=items, reasoning=reasoning) | _root(body, cache)


def _converse(body, model, cache):
    def point(holder):
        marker = holder.get("cache_control")
        return [{"cachePoint": {**marker, "type": "default"}}] if marker else []

    def spelled(block):
        if "input_schema" in block:
            spec = _function(
                {**block, "input_schema": {"json": block["input_schema"]}}, "inputSchema"
            )
            return {"toolSpec": spec}
        if block["type"] == "tool_use":
            return {
                "toolUse": {
                    "toolUseId": block["id"],
                    "name": block["name"],
                    "input": block["input"],
                }
            }
        if block["type"] == "tool_result":
            result = {"toolUseId": block["tool_use_id"], "content": [{"text": block["content"]}]}
            return {"toolResult": result}
        return {"text": block["text"]}

    def listed(blocks):
        return [item for block in blocks for item in (spelled(block), *point(block))]

    messages = [{**m, "content": listed(_blocks(m["content"]))} for m in body["messages"]]
    messages[-1]["content"] += point(body)
    return _present(
        toolConfig=_present(tools=listed(body.get("tools", []))),
        system=listed(body.get("system", [])),
        messages=messages,
        additionalModelRequestFields=_present(output_config=body.get("output_config")),
    )


def _gemini(body, model, cache):
    contents = []
    for role, texts, calls, results in _turns(body):
        outputs = [{"name": "read", "response": {"output": r["content"]}} for r in results]
        parts = [{"functionResponse": output} for output in outputs]
        parts += [{"text": block["text"]} for block in texts]
        parts += [{"functionCall": {"name": c["name"], "args": c["input"]}} for c in calls]
        contents.append({"role": role.replace("assistant", "model"), "parts": parts})
    declarations = [_function(tool) for tool in body.get("tools", [])]
    return _present(
        tools=declarations and [{"functionDeclarations": declarations}],
        systemInstruction=_present(parts=contents[0]["parts"]),
        contents=contents[1:],
    )
