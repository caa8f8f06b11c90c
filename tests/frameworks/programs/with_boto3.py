import json

import boto3
from ways import CLAUDE, MESSAGES, QUESTION, run

client, MODEL = boto3.client("bedrock-runtime"), f"us.anthropic.{CLAUDE}"
CONVERSE = {"modelId": MODEL, "messages": [{"role": "user", "content": [{"text": QUESTION}]}]}
INVOKE = {"modelId": MODEL, "body": json.dumps({"max_tokens": 9, "messages": MESSAGES})}


def converse():
    return client.converse(**CONVERSE)  # sends


def converse_streamed():
    return list(client.converse_stream(**CONVERSE)["stream"])  # sends


def invoke():
    return client.invoke_model(**INVOKE)["body"].read()  # sends


def invoke_streamed():
    return list(client.invoke_model_with_response_stream(**INVOKE)["body"])  # sends


run(converse, converse_streamed, invoke, invoke_streamed)
