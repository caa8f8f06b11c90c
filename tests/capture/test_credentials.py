"""No credential gets into a line, and no part of the prompt is taken for one."""

import json
from functools import cache

import pytest

from coldspot.capture.exchange import Exchange
from coldspot.capture.logfile import LogFile
from tests.capture.clients import HELLO

MCP = {"type": "mcp", "server_label": "wiki"}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {"password": {"type": "string"}, "headers": {"default": {"api_key": "none"}}},
}
DATA = {"password": "hunter2", "page": {"token": "t", "url": "https://example.com/a?b=c"}}


def with_credentials(key):
    remote = MCP | {"authorization": key, "server_url": f"https://example.com/{key}"}
    transport = {"url": f"https://{key}@example.com/{key}?k={key}", "headers": {"X-Team": key}}
    search = {"externalApi": {"authConfig": {"oauthConfig": {"accessToken": key}}}}
    return {
        "added tools": {"input": [{"type": "additional_tools", "tools": [remote]}]},
        "found tools": {"input": [{"type": "tool_search_output", "tools": [remote]}]},
        "a remote tool with a name": {"tools": [remote | {"name": "wiki"}]},
        "a tool in a namespace": {"tools": [{"type": "namespace", "name": "n", "tools": [remote]}]},
        "Gemini's servers": {"tools": [{"mcpServers": [{"name": "w", "transport": transport}]}]},
        "Anthropic's servers": {"mcp_servers": [{"name": "w", "authorization_token": key}]},
        "Vertex's retrieval": {"tools": [{"retrieval": search}]},
        "a container": {"tools": [{"type": "shell", "policy": {"domain_secrets": [key]}}]},
        "a tool's settings": {"tools": [{"type": "web", "name": "w", "parameters": {"key": key}}]},
        "a fallback": {"fallbacks": [{"model": "gpt-5.2", "api_key": key}]},
        "a named fallback": {"fallbacks": [{"name": "b", "parameters": {"apiKey": key}}]},
        "a setting called input": {"router": {"input": {"X-Api-Key": key}}},
        "a gateway's address": {"api_base": f"https://user:{key}@example.com/v1"},
        "a data source": {"data_sources": [{"parameters": {"connection": key}}]},
        "metadata": {"metadata": {"deep": [[{"aws_session_token": key}]]}},
        "settings as JSON text": {"litellm_params": json.dumps({"vertex": {"private_key": key}})},
        "a header as a pair": {"extra": [{"name": "X-Api-Key", "value": key}]},
        "a header's value": {"metadata": {"upstream": f"Bearer {key}"}},
        "a URL within text": {"metadata": {"via": f"first https://me:{key}@a.example, then b"}},
        "a URL with no scheme": {"mcp_servers": [{"url": f"example.com/mcp?api_key={key}"}]},
        "a server's command": {"tools": [MCP | {"command": "npx", "args": ["--key", key]}]},
        "a sandbox": {"tools": [{"type": "shell", "environment": {"variables": {"GH": key}}}]},
        "numbered and short names": {"pool": {"key1": key, "token_2": key, "pat": key}},
        "a key under any name": {"metadata": {"caller": f"gsk_0123456789abcdef{key}"}},
        "beside a message": {"messages": [{"role": "user", "content": "Hi", "api_key": key}]},
    }


PROMPTS = {
    "Anthropic": {
        "tools": [{"name": "login", "input_schema": SCHEMA, "input_examples": [DATA]}],
        "messages": [{"role": "assistant", "content": [{"type": "tool_use", "input": DATA}]}],
    },
    "Chat": {
        "tools": [{"type": "function", "function": {"name": "login", "parameters": SCHEMA}}],
        "response_format": {"json_schema": {"name": "answer", "schema": SCHEMA}},
        "messages": [{"role": "user", "content": [{"image_url": {"url": DATA["page"]["url"]}}]}],
        "prompt_cache_key": "shop",
        "model": "xai-grok-4-fast-non-reasoning",
        "metadata": {"user_id": '{"session_id": "7",  "device_id":"d"}', "plan": "Basic for teams"},
    },
    "Responses": {
        "input": [{"type": "additional_tools", "tools": [{"name": "f", "parameters": SCHEMA}]}],
        "tools": [
            {"type": "tool_search", "parameters": SCHEMA, "description": DATA["page"]["url"]}
        ],
        "prompt": {"id": "p", "variables": DATA},
        "instructions": "https://example.com/rules",
    },
    "Converse": {
        "toolConfig": {"tools": [{"toolSpec": {"name": "f", "inputSchema": {"json": SCHEMA}}}]},
        "messages": [{"content": [{"toolResult": {"content": [{"json": DATA}]}}]}],
    },
    "Gemini": {
        "tools": [{"functionDeclarations": [{"name": "f", "parametersJsonSchema": SCHEMA}]}],
        "generationConfig": {"responseSchema": SCHEMA, "maxOutputTokens": 9},
        "contents": [
            {"parts": [{"functionCall": {"args": DATA}}, {"functionResponse": {"response": DATA}}]}
        ],
    },
}


_opened = cache(LogFile)  # A log remembers how its clean requests start.


def logged(log, body, url="", response=None, headers=None, content=True):
    exchange = Exchange(url, headers or {}, json.dumps(body).encode())
    exchange.answered(200, headers or {})
    exchange.ended(json.dumps(response).encode())
    _opened(log, content=content).write(exchange)
    return json.loads(log.read_text().splitlines()[-1])


@pytest.mark.parametrize("content", [True, False])
@pytest.mark.parametrize("name", with_credentials(""))
def test_a_line_does_not_depend_on_the_credential(name, content, log):
    """So not even a hash of it is there, or its length."""
    bodies = [HELLO | with_credentials(key)[name] for key in ("SECRET", "SECRET", "other-SECRET")]

    first, again, other = (logged(log, body, content=content)["request"] for body in bodies)

    assert "SECRET" not in log.read_text()
    assert first == again == other
    assert first["model"] == HELLO["model"]


def test_what_names_a_remote_tool_stays(log):
    body = with_credentials("SECRET")["found tools"]

    assert logged(log, body)["request"]["input"][0]["tools"] == [MCP]


@pytest.mark.parametrize("name", PROMPTS)
def test_what_the_model_reads_stays_whole_and_in_order(name, log):
    request = logged(log, PROMPTS[name] | {"api_key": "SECRET"})["request"]

    assert json.dumps(request) == json.dumps(PROMPTS[name])


def test_a_value_that_was_prompt_once_is_still_searched_as_a_setting(log):
    value = {"input": {"api_key": "SECRET"}}
    logged(log, {"messages": [value]})

    assert logged(log, {"router": value})["request"] == {"router": {"input": {}}}


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("https://me:SECRET@example.com/v1/messages?key=SECRET", "https://example.com/v1/messages"),
        ("https://example.com/sk-SECRET-123/v1/messages", "https://example.com/-/v1/messages"),
        ("https://example.com/gsk_0123456789SECRET/messages", "https://example.com/-/messages"),
        ("https://sk-gateway.example/v1/messages#SECRET", "https://sk-gateway.example/v1/messages"),
    ],
)
def test_the_url(url, kept, log):
    assert logged(log, HELLO, url)["url"] == kept


def test_headers_and_a_response_that_echoes_the_request(log):
    echo = with_credentials("SECRET")["found tools"]["input"]
    response = {
        "id": "resp_1",
        "tools": echo[0]["tools"],
        "output": echo,
        "provider": {"name": "azure", "api_key": "SECRET"},
        "usage": {"input_tokens": 3},
    }
    headers = dict.fromkeys(["authorization", "x-goog-api-key", "set-cookie", "x-own"], "SECRET")

    line = logged(log, HELLO, response=response, headers=headers)

    assert "SECRET" not in log.read_text()
    assert line["response"]["usage"] == response["usage"]


def test_the_reported_leaks(shared_data, log):
    for text in (shared_data.parent / "cases/inputs/secrets.jsonl").read_text().splitlines():
        case = json.loads(text)
        assert logged(log, case["request"], case["url"])["request"].keys() == case["request"].keys()

    assert "example-secret" not in log.read_text()


@pytest.mark.parametrize("name", with_credentials(""))
def test_a_credential_that_joins_a_known_conversation(name, log):
    history = [{"role": "user", "content": f"Turn {turn}"} for turn in range(12)]
    for turns in 9, 10:
        assert logged(log, {"messages": history[:turns]})["request"]["messages"] == history[:turns]
    added = with_credentials("SECRET")[name]

    for _ in range(2):
        line = logged(
            log, {"messages": []} | added | {"messages": history + added.get("messages", [])}
        )

    assert "SECRET" not in log.read_text()
    assert line["request"]["messages"][:12] == history


def test_a_message_that_recurs_in_a_setting_hides_nothing_behind_it(log):
    history = [{"role": "user", "content": "Again"}] * 6
    for last in {}, {"api_key": "SECRET"}:
        logged(log, {"messages": history, "examples": [history[0], {"input": last}]})

    assert "SECRET" not in log.read_text()
