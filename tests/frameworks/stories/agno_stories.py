from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.models.anthropic import Claude
from agno.models.openai import OpenAIChat
from telling import tell


def agent_for(story, instructions, **options):
    model = Claude(story.model) if story.api == "messages" else OpenAIChat(story.model)
    return Agent(model=model, instructions=instructions, telemetry=False, **options)


def chat(story, num_history_runs=50, **options):
    options |= {"db": InMemoryDb(), "add_history_to_context": True}
    agent = agent_for(story, story.rules, num_history_runs=num_history_runs, **options)
    story.paste(agent=agent)
    for question in story.questions:
        agent.run(question)


def clock(story):
    chat(story, add_datetime_to_context=True)


def window(story):
    """With the default window, and the clock."""
    chat(story, num_history_runs=None, add_datetime_to_context=True)


def questions(story):
    agent = story.paste(agent=agent_for(story, story.rules)).agent
    for question in story.questions:
        agent.run(question)


def timed_questions(story):
    for question, time in zip(story.questions, story.times, strict=True):
        agent = agent_for(story, story.unless_taken(f"{time}\n") + story.rules)
        story.paste(agent=agent, system_tail=lambda time=time: time).agent.run(question)


tell(globals())
