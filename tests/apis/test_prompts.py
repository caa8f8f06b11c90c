import gc
import json
import pickle
import weakref

import pytest
from anthropic import omit
from anthropic.types import TextBlock

from coldspot.apis import exchange_call
from coldspot.model.calls import InputError

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
POINT = {"cachePoint": {"type": "default"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
SCHEMA = {"type": "object", "properties": {"b": {}, "a": {}}}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def claude(content, **fields):
    return {
        "model": "claude-opus-5-5",
        "messages": [{"role": "user", "content": content}],
        **fields,
    }


def prompt(request, **where):
    return exchange_call(request, None, **where).prompt


def blocks(request):
    return [block for part in prompt(request).parts for block in part.blocks]


def outline(request):
    read = prompt(request)
    return [(read.path(i), b.kind, b.role) for i, b in enumerate(blocks(request))]


def markers(request):
    read, start, found = prompt(request), 0, []
    for part in read.parts:
        found += [(read.path(start + marker.end - 1), marker.long) for marker in part.markers]
        start += len(part.blocks)
    return found


def settings(request, **where):
    return {s.name: (s.path, json.loads(s.value)) for s in prompt(request, **where).settings}


def result(content, **more):
    return [{"type": "tool_result", "tool_use_id": "t1", "content": content, **more}]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (claude("é"), claude([text("é")])),
        (claude("é"), claude([text("é", **MARK)])),
        (claude("é"), claude([{"citations": None, "text": "é", "type": "text"}])),
        (claude("é"), json.dumps(claude("é"), indent=2, sort_keys=True, ensure_ascii=True)),
        (claude("é"), claude([TextBlock(type="text", text="é")], system=omit)),
        (claude("é"), claude("é", tools=[{"name": "later", "defer_loading": True}])),
        (claude(result("ok")), claude(result([text("ok", **MARK)], is_error=False))),
        (claude([{"type": "new", "a": 1, "b": None}]), claude([{"a": 1, "type": "new", **MARK}])),
        (
            {"contents": [{"parts": [{"inlineData": {"mimeType": "image/png", "data": "AA"}}]}]},
            {"contents": [{"parts": [{"inline_data": {"data": "AA", "mime_type": "image/png"}}]}]},
        ),
        ({"input": "hi"}, {"input": [{"role": "user", "content": "hi", "id": "msg_1"}]}),
    ],
)
def test_what_the_provider_ignores_makes_no_difference(one, other):
    assert blocks(one) == blocks(other) != []


def tool_use(arguments):
    return claude([{"type": "tool_use", "id": "t1", "name": "f", "input": arguments}])


def chat_call(arguments, call_id="c1"):
    call = {"id": call_id, "type": "function", "function": {"name": "f", "arguments": arguments}}
    return {"model": "gpt-5", "messages": [{"role": "assistant", "tool_calls": [call]}]}


def image(data):
    return claude([{"type": "image", "source": {"type": "base64", "data": data}}])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (tool_use({"a": 1, "b": 2}), tool_use({"b": 2, "a": 1})),
        (tool_use({"a": None}), tool_use({})),
        (tool_use({"cache_control": {}}), tool_use({})),
        (chat_call('{"a":1,"b":2}'), chat_call('{"b":2,"a":1}')),
        (claude(result("ok")), claude(result("ok", is_error=True))),
        (image("A" * 900), image("A" * 899 + "B")),
        (
            claude("hi", tools=[{"name": "f", "input_schema": SCHEMA}]),
            json.dumps(claude("hi", tools=[{"name": "f", "input_schema": SCHEMA}]), sort_keys=True),
        ),
    ],
)
def test_what_the_provider_keeps_does(one, other):
    assert blocks(one) != blocks(other)


def test_a_new_id_is_the_same_text_with_another_tag():
    [one], [other] = blocks(chat_call("{}", "c1")), blocks(chat_call("{}", "c2"))
    assert one.text == other.text
    assert (one.tag, other.tag) == ("c1", "c2")


def test_no_base64_is_kept():
    data = "QUJD" * 50_000
    fetched = {"type": "web_fetch_tool_result", "content": {"source": {"data": data}}}
    picture = image(data)["messages"][0]["content"]
    read = blocks(claude([*picture, *result([text("see"), *picture]), fetched]))
    assert [len(block.text) < 200 and block.size > 1000 for block in read] == [True] * 3


def test_messages_are_laid_out_tools_first_whatever_the_key_order():
    tools = [{"name": "a", "defer_loading": True}, {"name": "b", "input_schema": SCHEMA, **HOUR}]
    system = [text("x-anthropic-billing-header: cch=1;"), text("x-anthropic-billing-header: 2")]
    request = claude("hi", system=system, tools=tools)
    request["messages"] += [
        {"role": "assistant", "content": []},
        {"role": "user", "content": result([text("ok", **MARK)])},
        {"role": "system", "content": "Be brief."},
    ]
    assert outline(request) == [
        ("tools[1]", "tool", "tools"),
        ("system[0]", "billing", "system"),
        ("system[1]", "text", "system"),
        ("messages[0].content[0]", "text", "user"),
        ("messages[2].content[0]", "tool_result", "user"),
        ("messages[3].content[0]", "text", "system"),
    ]
    assert markers(request) == [("tools[1]", True), ("messages[2].content[0]", False)]
    assert prompt(request).path(6) == "messages[4]"


def test_a_compaction_block_stands_for_all_that_is_before_it():
    request = claude("long ago", context_management={"edits": [{"type": "compact_20260112"}]})
    request["messages"].append(
        {"role": "assistant", "content": [{"type": "compaction", "content": "So far", **MARK}]}
    )
    assert outline(request) == [("messages[1].content[0]", "other", "assistant")]


def test_chat_takes_anthropic_markers():
    request = chat_call("{}")
    request["tools"] = [{"type": "function", "function": {"name": "f"}, **MARK}]
    request["messages"].insert(0, {"role": "developer", "content": [text("Rules", **HOUR)]})
    request["messages"].append({"role": "tool", "tool_call_id": "c1", "content": "ok", **MARK})
    assert outline(request)[1:] == [
        ("messages[0].content[0]", "text", "system"),
        ("messages[1].tool_calls[0]", "tool_use", "assistant"),
        ("messages[2].content[0]", "tool_result", "user"),
    ]
    assert [long for _, long in markers(request)] == [False, True, False]


def test_responses_items_are_messages():
    request = {
        "instructions": "Rules",
        "prompt_cache_options": {"mode": "explicit", "ttl": "12h"},
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "hi", **BREAKPOINT}]},
            {"type": "reasoning", "encrypted_content": "x", "summary": []},
            {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "ok"},
        ],
    }
    assert outline(request) == [
        ("instructions[0]", "text", "system"),
        ("input[0].content[0]", "text", "user"),
        ("input[1]", "thinking", "assistant"),
        ("input[2]", "tool_use", "assistant"),
        ("input[3]", "tool_result", "user"),
    ]
    assert markers(request) == [("input[0].content[0]", True)]
    assert prompt(request).automatic is False


def test_a_cache_point_is_a_marker_that_keeps_its_index():
    request = {"messages": [{"role": "user", "content": [{"text": "a"}, POINT, {"text": "b"}]}]}
    assert [path for path, *_ in outline(request)] == [f"messages[0].content[{i}]" for i in (0, 2)]
    request["toolConfig"] = {
        "tools": [{"toolSpec": {"name": "f"}}, POINT],
        "toolChoice": {"any": {}},
    }
    assert markers(request) == [("toolConfig.tools[0]", False), ("messages[0].content[0]", False)]
    assert settings(request) == {"tool_choice": ("toolConfig.toolChoice", "any")}


def test_gemini_paths_keep_the_spelling_that_was_sent():
    request = {
        "contents": [{"role": "model", "parts": [{"function_call": {"name": "f"}}]}],
        "system_instruction": {"parts": [{"text": "Rules"}]},
        "tools": [{"functionDeclarations": [{"name": "f"}]}],
        "generation_config": {"response_schema": SCHEMA, "temperature": 0},
    }
    assert outline(request) == [
        ("tools[0].functionDeclarations[0]", "tool", "tools"),
        ("system_instruction.parts[0]", "text", "system"),
        ("contents[0].parts[0]", "tool_use", "assistant"),
    ]
    assert settings(request) == {"output_schema": ("generation_config.response_schema", SCHEMA)}


def test_settings_have_one_name_and_the_path_that_was_sent():
    document = {"type": "document", "source": {}, "citations": {"enabled": True}}
    request = claude(
        [text("hi"), document],
        tools=[{"type": "web_search_20250305", "name": "web_search"}],
        tool_choice={"type": "auto", "disable_parallel_tool_use": True},
        output_config={"effort": "low"},
        temperature=0,
        **HOUR,
    )
    assert settings(request, headers={"Anthropic-Beta": "b, a"}) == {
        "betas": ("anthropic-beta", ["a", "b"]),
        "parallel_tools": ("tool_choice.disable_parallel_tool_use", False),
        "effort": ("output_config.effort", "low"),
        "web_search": ("tools[0]", request["tools"]),
        "citations": ("messages[0].content[1].citations", True),
    }
    assert (prompt(request).automatic, prompt(request).automatic_long) == (True, True)


def test_a_remote_tools_credentials_are_not_kept():
    server = {"type": "mcp", "server_url": "https://h/sk-1", "headers": {"Authorization": "sk-2"}}
    [tool, _] = blocks({"input": "hi", "tools": [server | {"authorization": "sk-3"}]})
    assert "sk-" not in tool.text


@pytest.mark.parametrize("encode", [json.dumps, dict])
def test_nan_and_lone_surrogates_are_read(encode):
    [block] = blocks(encode(claude("cut \ud83d", temperature=float("nan"))))
    assert block.text.startswith("cut ")


def test_a_message_is_decoded_once_and_forgotten_with_its_calls():
    one, other = prompt(claude("only here")), prompt(claude("only here", max_tokens=1))
    assert one.parts[0] is other.parts[0]
    assert pickle.loads(pickle.dumps(one)).parts[0].blocks == one.parts[0].blocks
    part = weakref.ref(one.parts[0])
    del one, other
    gc.collect()
    assert part() is None


@pytest.mark.parametrize("content", [7, [text(7)], [text("a"), {"type": []}], [[]]])
def test_a_misshapen_message_is_named(content):
    with pytest.raises(InputError, match=r"messages\[0\]"):
        prompt(claude(content))
