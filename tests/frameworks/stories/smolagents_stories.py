from smolagents import CodeAgent, LiteLLMModel, ToolCallingAgent, tool
from telling import tell

PROVIDERS = {"messages": "anthropic", "converse": "bedrock/converse", "chat": "openai"}


def model_for(story):
    return LiteLLMModel(f"{PROVIDERS[story.api]}/{story.model}")


def loop(story):
    """No answer has code in it, so the agent takes every step that it may."""
    model = story.paste(model=model_for(story)).model
    agent = CodeAgent([], model, instructions=story.rules, max_steps=6, verbosity_level=-1)
    agent.provide_final_answer = lambda _: agent.memory.steps[-1].model_output_message
    agent.run(story.context)


def questions(story):
    model = story.paste(model=model_for(story)).model
    agent = CodeAgent([], model, instructions=story.rules, verbosity_level=-1)
    for question in story.questions:
        first_step(agent, question)


def shuffled(story):
    for turn, question in enumerate(story.questions):
        tools = list(map(tool, story.tools(turn)))
        agent = ToolCallingAgent(tools, model_for(story), instructions=story.rules)
        first_step(story.paste(agent=agent).agent, question)


def first_step(agent, task):
    for event in agent.run(task, stream=True):
        if getattr(event, "step_number", None):
            return


tell(globals())
