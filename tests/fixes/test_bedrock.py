"""A fix puts a cache point only where the model on Bedrock takes one."""

import json

import pytest

from tests.support.command import coldspot_json

POINT = {"cachePoint": {"type": "default"}}
POLICY = {"text": " ".join(f"Shelf {n} is counted every week." for n in range(400))}
NOVA, ERGO = "us.amazon.nova-pro-v1:0", "global.amazon.ergo-1.0"


def questions():
    return [
        {"system": [POLICY], "messages": [{"role": "user", "content": [{"text": f"Shelf {n}?"}]}]}
        for n in range(6)
    ]


def tool_loop():
    tools = {"tools": [{"toolSpec": {"name": "count", "inputSchema": {"json": {}}}}]}
    task = " ".join(f"Count aisle {n}." for n in range(400))
    messages, bodies = [{"role": "user", "content": [{"text": task}]}], []
    for n in range(6):
        bodies.append({"system": [POLICY], "toolConfig": tools, "messages": messages})
        use = {"toolUseId": f"t{n}", "name": "count", "input": {"aisle": n}}
        result = {"toolUseId": f"t{n}", "content": [{"text": f"Crate {n} is full. " * 200}]}
        messages = [
            *messages,
            {"role": "assistant", "content": [{"toolUse": use}]},
            {"role": "user", "content": [{"toolResult": result}]},
        ]
    return bodies


def write_log(folder, bodies, model, action="converse"):
    lines = [
        {
            "timestamp": f"2026-12-01T09:00:{5 * n:02}Z",
            "url": f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{model}/{action}",
            "client": "boto3",
            "request": body,
            "response": {"usage": {"inputTokens": len(json.dumps(body)) // 3, "outputTokens": 9}},
        }
        for n, body in enumerate(bodies)
    ]
    log = folder / "log.jsonl"
    log.write_text("\n".join(map(json.dumps, lines)))
    return log


def fix(log):
    """The first fix, and the last request as it is repaired."""
    repaired = log.with_name("repaired.jsonl")
    offered = coldspot_json("fix", log, "--requests", repaired)["fixes"]
    return offered[0], json.loads(repaired.read_text().splitlines()[-1])["request"]


def blocks_before_points(body):
    lists = [body["system"], body["toolConfig"]["tools"], *(m["content"] for m in body["messages"])]
    return [each[at - 1] for each in lists for at in range(len(each)) if "cachePoint" in each[at]]


def test_nova_gets_its_point_after_the_last_text_of_a_tool_loop(tmp_path):
    offered, body = fix(write_log(tmp_path, tool_loop(), NOVA))
    assert blocks_before_points(body) == [body["messages"][0]["content"][0]]
    assert "last text block" in json.dumps(offered)
    assert "There is no recipe for this fix in boto3" in offered["recipe"]


def test_claude_gets_its_point_after_the_last_result(tmp_path):
    offered, body = fix(write_log(tmp_path, tool_loop(), "us.anthropic.claude-sonnet-4-6"))
    assert body["messages"][-1]["content"][-1] == POINT
    assert "End the last message with a cache point" in offered["recipe"]


@pytest.mark.parametrize("action", ["invoke", "invoke-with-response-stream"])
def test_through_invoke_model_a_point_is_a_key_of_the_text_block(tmp_path, action):
    offered, body = fix(write_log(tmp_path, questions(), NOVA, action))
    assert body["system"] == [POLICY | POINT]
    assert "There is no recipe for this fix in boto3" in offered["recipe"]


@pytest.mark.parametrize("bodies", [questions(), tool_loop()])
def test_ergo_gets_one_point_on_its_system_prompt(tmp_path, bodies):
    offered, body = fix(write_log(tmp_path, bodies, ERGO))
    assert offered["cause"] == "no_marker"
    assert body == bodies[-1] | {"system": [POLICY, POINT]}
    assert "last message" not in json.dumps(coldspot_json("report", tmp_path / "repaired.jsonl"))


@pytest.mark.parametrize(
    "model",
    [
        "us.anthropic.claude-3-haiku-20240307-v1:0",
        "anthropic.claude-3-sonnet-20240229-v1:0",
        "anthropic.claude-3-opus-20240229-v1:0",
        "anthropic.claude-3-5-sonnet-20240620-v1:0",
    ],
)
def test_a_claude_with_no_cache_on_bedrock_is_advised_no_point(tmp_path, model):
    log = write_log(tmp_path, questions(), model)
    assert coldspot_json("fix", log)["fixes"] == []
    assert "cachePoint" not in json.dumps(coldspot_json("report", log))
