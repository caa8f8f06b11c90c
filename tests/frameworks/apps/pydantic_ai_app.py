from functools import cache

from pydantic_ai import Agent, messages
from pydantic_ai.models import infer_model
from serving import functions, serve

PROVIDERS = {"messages": "anthropic", "chat": "openai-chat", "responses": "openai-responses"}
model_named = cache(infer_model)


def send(call, names):
    history = []
    for number, (role, text) in enumerate(call.history):
        if role == "tool":
            name, id = min(call.tools), f"call_{number}"
            history.append(messages.ModelResponse([messages.ToolCallPart(name, {}, id)]))
            history.append(messages.ModelRequest([messages.ToolReturnPart(name, text, id)]))
        elif role == "user":
            prompt = call.opening if call.opening and not number else text
            history.append(messages.ModelRequest([messages.UserPromptPart(prompt)]))
        else:
            history.append(messages.ModelResponse([messages.TextPart(text)]))
    agent = Agent(
        model_named(f"{PROVIDERS[call.api]}:{call.model}"),
        instructions=call.system,
        tools=functions(call),
        model_settings=names.settings,
        capabilities=names.capabilities,
    )
    result = agent.run_sync(message_history=history)
    if "change_last" in vars(names):
        assert call.changing not in result.all_messages_json().decode()


def names_for(call):
    """On Chat Completions, GPT-5.6 takes tools only with reasoning off."""
    return {"settings": {"thinking": False} if call.api == "chat" else {}, "capabilities": []}


serve(names_for, send)
