from pydantic_ai import Agent
from ways import CLAUDE, GPT, QUESTION, RULES, run


def plain():
    return Agent(f"anthropic:{CLAUDE}", instructions=RULES).run_sync(QUESTION)  # sends


async def awaited():
    return await Agent(f"openai-chat:{GPT}").run(QUESTION)  # sends


async def awaited_stream():
    async with Agent(f"anthropic:{CLAUDE}").run_stream(QUESTION) as stream:  # sends
        return await stream.get_output()


run(plain, awaited, awaited_stream)
