"""The real SDKs' clients, aimed at loopback with dummy credentials."""

import json
import ssl
import time

import anthropic
import openai

from tests.support.provider import OPUS
from tests.support.wire import convert

KEY = "SECRET-key"
AWS = {"aws_access_key": "SECRET-id", "aws_secret_key": KEY, "aws_region": "us-east-1"}
GOOGLE = {"access_token": KEY, "project_id": "shop", "region": "global"}
AZURE = {"api_key": KEY, "api_version": "2026-10-01"}

# name: package, class, credentials, the base URL's path, API
CLIENTS = {
    "anthropic": (anthropic, "Anthropic", {"api_key": KEY}, "", "messages"),
    "bedrock": (anthropic, "AnthropicBedrock", AWS, "", "messages"),
    "vertex": (anthropic, "AnthropicVertex", GOOGLE, "/v1", "messages"),
    "chat": (openai, "OpenAI", {"api_key": KEY}, "/v1", "chat"),
    "responses": (openai, "OpenAI", {"api_key": KEY}, "/v1", "responses"),
    "azure": (openai, "AzureOpenAI", AZURE, "/openai", "chat"),
}
HELLO = {"model": OPUS, "max_tokens": 9, "messages": [{"role": "user", "content": "Where is it?"}]}
_NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading them is slow.


def connect(name, url, *, asynchronous=False, transport=None, **options):
    package, kind, credentials, path, _ = CLIENTS[name]
    prefix = "Async" * asynchronous
    http = getattr(package, f"Default{prefix}HttpxClient")(
        trust_env=False, verify=_NO_CERTIFICATES, transport=transport
    )
    options = {"max_retries": 0, "timeout": 30, **credentials, **options}
    return getattr(package, prefix + kind)(base_url=url + path, http_client=http, **options)


def spelled(name, traffic):
    return convert(traffic, CLIENTS[name][-1])


def resource(name, client):
    api = CLIENTS[name][-1]
    return client.chat.completions if api == "chat" else getattr(client, api)


def arguments(body):
    named = {"model", "max_tokens", "messages", "input", "system"}
    extra = {key: value for key, value in body.items() if key not in named}
    return {key: body[key] for key in named & body.keys()} | {"extra_body": extra}


def lines(path, count=0):
    """The log's lines, once there are this many."""
    eventually(lambda: path.exists() and path.read_bytes().count(b"\n") >= count)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result
