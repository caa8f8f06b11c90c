import asyncio
import os

from strands import Agent, tool
from strands.agent import SlidingWindowConversationManager
from strands.models import BedrockModel
from strands.models.anthropic import AnthropicModel
from strands.models.openai import OpenAIModel
from telling import tell


def agent_for(story, system, **options):
    if story.api == "converse":
        model = BedrockModel(model_id=story.model, endpoint_url=os.environ["AWS_ENDPOINT_URL"])
    elif story.api == "chat":
        model = OpenAIModel(model_id=story.model)
    else:
        model = AnthropicModel(model_id=story.model, max_tokens=200)
    tools = list(map(tool, story.tools()))
    return Agent(model, tools=tools, system_prompt=system, callback_handler=None, **options)


def chat(story, **options):
    async def ask(agent):
        for question in story.questions:
            await agent.invoke_async(question)

    asyncio.run(ask(story.paste(agent=agent_for(story, story.rules, **options)).agent))


def window(story):
    chat(story, conversation_manager=SlidingWindowConversationManager(window_size=6))


def questions(story):
    for question in story.questions:
        story.paste(agent=agent_for(story, story.rules)).agent(question)


def only_tools(story):
    for question, profile in zip(story.questions, story.profiles, strict=True):
        story.paste(agent=agent_for(story, profile)).agent(question)


def timed_questions(story):
    for question, time in zip(story.questions, story.times, strict=True):
        agent = agent_for(story, story.unless_taken(f"{time}\n") + story.rules)
        story.paste(agent=agent, system_tail=lambda time=time: time).agent(question)


tell(globals())
