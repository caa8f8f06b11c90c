from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.runnables import RunnableParallel
from langchain_openai import ChatOpenAI
from ways import CLAUDE, GPT, MESSAGES, QUESTION, RULES, run

claude, gpt = ChatAnthropic(model=CLAUDE, max_tokens=9), ChatOpenAI(model=GPT)
agent = create_agent(claude, system_prompt=RULES)


def plain():
    return claude.invoke(QUESTION)  # sends


def streamed():
    return list(gpt.stream(QUESTION))  # sends


def in_a_pool():
    return RunnableParallel(answer=gpt).invoke(QUESTION)  # sends


def as_an_agent():
    return agent.invoke({"messages": MESSAGES})  # sends


async def awaited_agent():
    return await agent.ainvoke({"messages": MESSAGES})  # sends


async def awaited_stream():
    return [chunk async for chunk in claude.astream(QUESTION)]  # sends


run(plain, streamed, in_a_pool, as_an_agent, awaited_agent, awaited_stream)
