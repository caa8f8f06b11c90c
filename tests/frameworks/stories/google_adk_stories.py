import asyncio

from google.adk import Agent
from google.adk.apps import App
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.genai.types import UserContent
from telling import tell


def converse(story, model=None, is_lone=False, is_timed=False):
    now = [""]
    if not model:
        model = story.model if story.api == "gemini" else AnthropicLlm(model=story.model)

    def instruction(_):
        return story.unless_taken(f"{now[0]}\n" * is_timed) + story.rules

    def time():
        return now[0]

    agent = Agent(name="orders", model=model, instruction=instruction, tools=story.tools())
    app = App(name="shop", root_agent=agent)
    story.paste(app=app, agent=agent, changing_text=time, system_tail=time)
    runner = InMemoryRunner(app=app)

    async def ask():
        session = None
        for question, now[0] in zip(story.questions, story.times, strict=True):
            if is_lone or not session:
                session = await runner.session_service.create_session(app_name="shop", user_id="u")
            message = UserContent(question)
            async for _ in runner.run_async(
                user_id="u", session_id=session.id, new_message=message
            ):
                pass

    asyncio.run(ask())


def chat(story):
    converse(story)


def chat_through_litellm(story):
    converse(story, LiteLlm(f"anthropic/{story.model}"))


def questions(story):
    converse(story, is_lone=True)


def timed_chat(story):
    converse(story, is_timed=True)


def timed_questions(story):
    converse(story, is_lone=True, is_timed=True)


tell(globals())
