from agents import Agent, Runner
from ways import GPT, QUESTION, RULES, run

agent = Agent("Orders", instructions=RULES, model=GPT)


async def awaited():
    return await Runner.run(agent, QUESTION)  # sends


async def awaited_stream():
    result = Runner.run_streamed(agent, QUESTION)  # sends
    async for _ in result.stream_events():
        pass
    return result.final_output


run(awaited, awaited_stream)
