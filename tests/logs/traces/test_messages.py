import json

import pytest

from tests.support.spans import batch, chat, pairs, read_lines

SCHEMA = {"type": "object"}
TOOL = {"name": "look", "description": "Looks.", "parameters": SCHEMA}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "look"}}]},
    {"role": "tool", "tool_call_id": "c1", "content": "Seen"},
]
SHAPES = {
    "GenAI, structured": {
        "gen_ai.tool.definitions": [{"type": "function", **TOOL}],
        "gen_ai.system_instructions": '[{"type": "text", "content": "Be brief."}]',
        "gen_ai.input.messages": [
            {"role": "user", "parts": [{"type": "text", "content": "Hi"}]},
            {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "look"}]},
            {
                "role": "tool",
                "parts": [{"type": "tool_call_response", "id": "c1", "response": "Seen"}],
            },
        ],
    },
    "OpenLLMetry": {
        "llm.request.functions.0.name": "look",
        "gen_ai.prompt.3.role": "tool",
        "gen_ai.prompt.3.tool_call_id": "c1",
        "gen_ai.prompt.3.content": "Seen",
        "gen_ai.prompt.0.role": "system",
        "gen_ai.prompt.0.content": "Be brief.",
        "gen_ai.prompt.1.role": "user",
        "gen_ai.prompt.1.content": "Hi",
        "gen_ai.prompt.2.role": "assistant",
        "gen_ai.prompt.2.tool_calls.0.id": "c1",
        "gen_ai.prompt.2.tool_calls.0.name": "look",
    },
    "OpenInference": {
        "llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": TOOL}),
        "llm.input_messages.0.message.role": "system",
        "llm.input_messages.0.message.content": "Be brief.",
        "llm.input_messages.1.message.role": "user",
        "llm.input_messages.1.message.contents.0.message_content.type": "text",
        "llm.input_messages.1.message.contents.0.message_content.text": "Hi",
        "llm.input_messages.2.message.role": "assistant",
        "llm.input_messages.2.message.tool_calls.0.tool_call.id": "c1",
        "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "look",
        "llm.input_messages.3.message.role": "tool",
        "llm.input_messages.3.message.tool_call_id": "c1",
        "llm.input_messages.3.message.content": "Seen",
    },
    "Vercel": {
        "ai.prompt.tools": [json.dumps(TOOL)],
        "ai.prompt.messages": json.dumps(
            [
                *CHAT[:2],
                {
                    "role": "assistant",
                    "content": [{"type": "tool-call", "toolCallId": "c1", "toolName": "look"}],
                },
                {
                    "role": "tool",
                    "content": [{"type": "tool-result", "toolCallId": "c1", "output": "Seen"}],
                },
            ]
        ),
    },
    "the request": {"input.value": json.dumps({"model": "m", "tools": [TOOL], "messages": CHAT})},
}


def prompt_of(tmp_path, attributes, **fields):
    [call] = read_lines(tmp_path, batch(chat(more=attributes, **fields))).calls
    return call.prompt


def blocks(prompt):
    return [block for part in prompt.parts for block in part.blocks]


@pytest.mark.parametrize("attributes", SHAPES.values(), ids=SHAPES)
def test_every_shape_of_one_conversation_gives_the_same_blocks(tmp_path, attributes):
    prompt = prompt_of(tmp_path, attributes)

    tool, system, question, use, result = blocks(prompt)
    assert (tool.kind, tool.tag) == ("tool", "look")
    assert (system.role, system.text, question.text) == ("system", "Be brief.", "Hi")
    assert (use.kind, use.tag, "look" in use.text) == ("tool_use", "c1", True)
    assert (result.kind, result.tag, result.text) == ("tool_result", "c1", "Seen")
    assert not prompt.faithful


def test_messages_are_read_from_events(tmp_path):
    events = [
        {"name": f"gen_ai.{role}.message", "attributes": pairs({"content": content})}
        for role, content in (("system", "Be brief."), ("user", '[{"text": "Hi"}]'))
    ]

    found = blocks(prompt_of(tmp_path, {}, events=events))

    assert [(block.role, block.text) for block in found] == [
        ("system", "Be brief."),
        ("user", "Hi"),
    ]


def test_flattened_messages_are_in_numeric_order(tmp_path):
    flat = {f"gen_ai.prompt.{n}.content": f"turn {n}" for n in sorted(range(12), key=str)}

    assert [b.text for b in blocks(prompt_of(tmp_path, flat))] == [f"turn {n}" for n in range(12)]


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.input.messages": json.dumps(CHAT)[:70]},
        {"gen_ai.input.messages": '[{"role": "user", "content": "__REDACTED__"}]'},
        {"gen_ai.input.messages": '[{"role": "user", "tool_calls": 7}]'},
        {"gen_ai.prompt.40.role": "user", "gen_ai.prompt.40.content": "The limit cut the rest."},
    ],
    ids=["cut short", "redacted", "misshapen", "start lost"],
)
def test_text_that_would_mislead_is_dropped_and_the_call_kept(tmp_path, attributes):
    assert prompt_of(tmp_path, attributes) is None
