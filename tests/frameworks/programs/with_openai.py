from openai import AsyncOpenAI, OpenAI
from ways import GPT, MESSAGES, run


def chat():
    return OpenAI().chat.completions.create(model=GPT, messages=MESSAGES)  # sends


def streamed():
    return list(OpenAI().responses.create(model=GPT, input=MESSAGES, stream=True))  # sends


async def awaited():
    async with AsyncOpenAI() as client:
        return await client.responses.create(model=GPT, input=MESSAGES)  # sends


run(chat, streamed, awaited)
