import asyncio

from llama_index.core.agent import FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.llms.anthropic import Anthropic
from telling import tell

CLIENTS = []
"""They are kept, since an async client that is collected can close its successor's socket."""


def converse(story, conversations, is_shuffled=False, **options):
    async def ask():
        for turn, question in enumerate(story.questions):
            tools = story.tools(turn * is_shuffled)
            agent = FunctionAgent(llm=llm, tools=tools, system_prompt=story.rules, streaming=False)
            story.paste(agent=agent, llm=llm)
            await agent.run(question, memory=memories[turn % conversations])

    llm = Anthropic(story.model, timeout=60, **options)
    buffer = {"token_limit": 100_000, "tokenizer_fn": str.split}
    memories = [ChatMemoryBuffer.from_defaults(**buffer) for _ in range(conversations)]
    CLIENTS.append(llm)
    asyncio.run(ask())


def chat(story):
    converse(story, 1)


def chats(story):
    converse(story, 2)


def shuffled(story):
    marker = {"cache_control": {"type": "ephemeral"}}
    converse(story, 1, is_shuffled=True, additional_kwargs=marker)


def context(story):
    llm, shared = Anthropic(story.model), story.context + "\n"
    for question in story.questions:
        plain = ChatMessage(shared + question)
        llm.chat([story.paste(context=shared, question=question, opening=plain).opening])


tell(globals())
