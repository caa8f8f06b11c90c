from litellm import acompletion, completion
from ways import CLAUDE, GPT, MESSAGES, run

ASK = {"model": f"anthropic/{CLAUDE}", "messages": MESSAGES}


def plain():
    return completion(**ASK)  # sends


def streamed():
    return list(completion(**ASK, stream=True))  # sends


def on_bedrock():
    return completion(f"bedrock/converse/us.anthropic.{CLAUDE}", MESSAGES)  # sends


async def awaited():
    return await acompletion(f"openai/{GPT}", MESSAGES)  # sends


async def awaited_stream():
    return [chunk async for chunk in await acompletion(**ASK, stream=True)]  # sends


run(plain, streamed, on_bedrock, awaited, awaited_stream)
