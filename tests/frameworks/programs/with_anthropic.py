from anthropic import Anthropic, AnthropicBedrock, AsyncAnthropic
from ways import CLAUDE, MESSAGES, run

ASK = {"model": CLAUDE, "max_tokens": 9, "messages": MESSAGES}


def plain():
    return Anthropic().messages.create(**ASK)  # sends


def streamed():
    with Anthropic().messages.stream(**ASK) as stream:  # sends
        return stream.get_final_text()


def on_bedrock():
    return AnthropicBedrock().messages.create(**ASK)  # sends


async def awaited_stream():
    async with AsyncAnthropic() as client, client.messages.stream(**ASK) as stream:  # sends
        return await stream.get_final_text()


run(plain, streamed, on_bedrock, awaited_stream)
