from functools import cache

from pydantic_ai import Agent, messages
from pydantic_ai.models import infer_model
from serving import functions, serve

PROVIDERS = {"messages": "anthropic", "chat": "openai-chat", "responses": "openai-responses"}
model_named = cache(infer_model)


def send(call, names):
    history = call.history
    for role, text, number in call.news:
        if role == "tool":
            name, id = min(call.tools), f"call_{number}"
            history.append(messages.ModelResponse([messages.ToolCallPart(name, {}, id)]))
            history.append(messages.ModelRequest([messages.ToolReturnPart(name, text, id)]))
        elif role == "user":
            history.append(messages.ModelRequest([messages.UserPromptPart(call.opening or text)]))
        else:
            history.append(messages.ModelResponse([messages.TextPart(text)]))
    agent = Agent(
        model_named(f"{PROVIDERS[call.api]}:{call.model}"),
        instructions=names.instructions,
        tools=functions(call),
        model_settings=names.model_settings,
        capabilities=names.capabilities,
    )
    history[:] = agent.run_sync(message_history=history).all_messages()[:-1]


def names_for(call):
    """On Chat Completions, GPT-5.6 takes tools only with reasoning off."""
    settings = {"thinking": False} if call.api == "chat" else {}
    return {"instructions": call.system, "model_settings": settings, "capabilities": []}


serve(names_for, send)
