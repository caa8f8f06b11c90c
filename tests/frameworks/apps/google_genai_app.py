from google.genai import Client
from google.genai.types import GenerateContentConfig, ModelContent, Part, UserContent
from serving import functions, serve

client = Client()


def names_for(call):
    history = call.history
    for role, text, _ in call.news:
        if role == "tool":
            name = min(call.tools)
            history.append(ModelContent(Part.from_function_call(name=name, args={})))
            history.append(
                UserContent(Part.from_function_response(name=name, response={"a": text}))
            )
        else:
            history.append(UserContent(text) if role == "user" else ModelContent(text))
    config = GenerateContentConfig(system_instruction=call.system, tools=functions(call))
    return {"history": history, "contents": history, "config": config}


def send(call, names):
    client.models.generate_content(model=call.model, contents=names.contents, config=names.config)


serve(names_for, send)
