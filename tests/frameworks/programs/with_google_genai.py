from google import genai
from ways import GEMINI, QUESTION, run

client, ASK = genai.Client(), {"model": GEMINI, "contents": QUESTION}


def plain():
    return client.models.generate_content(**ASK).text  # sends


def streamed():
    return [chunk.text for chunk in client.models.generate_content_stream(**ASK)]  # sends


async def awaited():
    return (await client.aio.models.generate_content(**ASK)).text  # sends


async def awaited_stream():
    generate = client.aio.models.generate_content_stream
    return [chunk.text async for chunk in await generate(**ASK)]  # sends


run(plain, streamed, awaited, awaited_stream)
