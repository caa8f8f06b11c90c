from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from serving import chat_messages, functions, serve


def names_for(call):
    if call.api == "messages":
        model = ChatAnthropic(model=call.model, max_tokens=9)
    else:
        model = ChatOpenAI(model=call.model, use_responses_api=call.api == "responses")
    tools = list(map(tool, functions(call)))
    return {"model": model, "tools": tools, "system_prompt": call.system, "middleware": []}


def send(call, names):
    messages, system = chat_messages(call), names.system_prompt
    if call.style == "no agent":
        messages = [SystemMessage(system) if isinstance(system, str) else system, *messages]
        with_change = getattr(names, "with_change", list)
        names.model.bind_tools(names.tools).invoke(with_change(messages))
    else:
        arguments = {"system_prompt": system, "middleware": names.middleware}
        state = create_agent(names.model, names.tools, **arguments).invoke({"messages": messages})
        call.history[:] = state["messages"][:-1]


serve(names_for, send)
