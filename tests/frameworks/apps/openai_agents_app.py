from agents import Agent, Runner, function_tool
from serving import functions, responses_items, serve


def names_for(call):
    tools = list(map(function_tool, functions(call)))
    agent = Agent("Orders", instructions=call.system, model=call.model, tools=tools)
    return {"agent": agent, "run_config": None}


def send(call, names):
    Runner.run_sync(names.agent, responses_items(call), run_config=names.run_config)


serve(names_for, send)
