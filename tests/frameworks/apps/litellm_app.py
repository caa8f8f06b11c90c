from litellm import completion
from serving import chat_request, serve

PROVIDERS = {"messages": "anthropic", "converse": "bedrock/converse", "chat": "openai"}


def names_for(call):
    return {"request": chat_request(call) | {"model": f"{PROVIDERS[call.api]}/{call.model}"}}


serve(names_for, lambda _, names: completion(**names.request))
