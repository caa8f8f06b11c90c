import json

import pytest

from coldspot.apis import exchange_call, follow_chains
from coldspot.apis.blocks import sorted_keys
from coldspot.apis.rewriting import Rewriter, Unwritable
from coldspot.model.calls import Sent, block
from coldspot.model.rewrites import (
    Delay,
    Insert,
    Mark,
    Outline,
    Remove,
    Reorder,
    Replace,
    SetAutomatic,
    SetField,
    Split,
    Unmark,
    with_words,
)
from coldspot.providers import Catalog
from tests.support.conversations import BEDROCK, WAYS

CATALOG = Catalog()
MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
POINT = {"cachePoint": {"type": "default"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
CALL = {"type": "tool_use", "id": "t", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": "ok"}
CHAT_CALL = {"id": "t", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CHAT_TURNS = [
    {"role": "user", "content": "hi"},
    {"role": "assistant", "tool_calls": [CHAT_CALL]},
    {"role": "tool", "tool_call_id": "t", "content": "ok"},
]
HELLO = {
    "messages": {"messages": [{"role": "user", "content": "hi"}]},
    "chat": {"messages": [{"role": "user", "content": "hi"}]},
    "responses": {"input": "hi"},
    "converse": {"messages": [{"role": "user", "content": [{"text": "hi"}]}]},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "hi"}]}]},
}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def request(way="messages", headers=None, **fields):
    api, url, model = WAYS[way]
    body = ({"model": model} if model else {}) | HELLO[api] | fields
    return Sent(url, headers or {}, json.dumps(body).encode())


def read(sent, response=None):
    return exchange_call(sent.body, response, url=sent.url, headers=sent.headers)


def blocks(sent):
    return Outline.of(read(sent).prompt).blocks


def rewritten(sent, *rewrites, earlier=(), call=None):
    rewriter = Rewriter(CATALOG)
    for each in earlier:
        rewriter.remember(each)
    return json.loads(rewriter.apply(sent, rewrites, call).body)


def test_what_no_rewrite_touches_keeps_its_bytes():
    body = (
        b'\n{ "z" :1.10,\t"model":"claude-opus-5-5" , "sy\\u0073tem": [ {"text":"a\\/\\u00e9",'
        b'"type":"text"%b} ],\r\n "messages":[{"content":"caf\\u00e9 %b","role":"user"} ] }\n'
    )
    sent = Sent(WAYS["messages"].url, {"Content-Length": "1"}, body % (b"", b"one"))
    after = Rewriter(CATALOG).apply(sent, [Mark(0), Replace(1, block("text", "user", "café two"))])
    assert after.body == body % (b',"cache_control":{"type":"ephemeral"}', b"two")
    assert after.headers == {"Content-Length": str(len(after.body))}


def test_a_delay_leaves_the_request_alone():
    sent = request()
    assert Rewriter(CATALOG).apply(sent, [Delay(2)]) is sent


@pytest.mark.parametrize(
    ("way", "long", "content"),
    [
        ("messages", False, [text("hi", **MARK)]),
        ("invoke", True, [text("hi", **HOUR)]),
        ("openrouter", True, [text("hi", **HOUR)]),
        ("chat", False, [text("hi", **BREAKPOINT)]),
        ("converse", False, [{"text": "hi"}, POINT]),
        ("converse", True, [{"text": "hi"}, {"cachePoint": {"type": "default", "ttl": "1h"}}]),
    ],
)
def test_a_marker_is_spelt_as_its_api_spells_it(way, long, content):
    assert rewritten(request(way), Mark(0, long))["messages"] == [user(*content)]


def test_marked_instructions_become_a_developer_message():
    body = rewritten(request("responses", instructions="Be kind."), Mark(0), SetAutomatic(False))
    marked = {"type": "input_text", "text": "Be kind.", **BREAKPOINT}
    assert body == {
        "model": "gpt-5.6-sol",
        "input": [{"role": "developer", "content": [marked]}, {"role": "user", "content": "hi"}],
        "prompt_cache_options": {"mode": "explicit"},
    }


def test_a_marker_keeps_its_lifetime_when_openai_s_top_level_one_changes():
    sent = request("responses", input=[user({"type": "input_text", "text": "a", **BREAKPOINT})])
    body = rewritten(sent, SetAutomatic(None, long=True))
    assert body["prompt_cache_options"] == {"ttl": "12h"}
    assert body["input"][0]["content"][0]["prompt_cache_breakpoint"]["ttl"] == "30m"


def test_a_tool_message_is_marked_where_its_gateway_takes_the_marker():
    sent = request("openrouter", messages=CHAT_TURNS)
    assert rewritten(sent, Mark(2))["messages"][2]["content"] == [text("ok", **MARK)]
    litellm = Sent(
        "https://litellm.example.com/chat/completions", {}, sent.body.replace(b"anthropic/", b"")
    )
    assert rewritten(litellm, Mark(2))["messages"][2] == CHAT_TURNS[2] | MARK


def test_unmarking_finds_a_marker_inside_a_result():
    inside = RESULT | {"content": [text("ok", **MARK)]}
    sent = request(messages=[user(text("hi")), assistant(CALL), user(inside)])
    assert rewritten(sent, Unmark(2))["messages"][2] == user(RESULT | {"content": [text("ok")]})


def test_a_marker_stays_at_its_place_when_tools_change_theirs():
    a, b = ({"name": name, "input_schema": {"type": "object"}} for name in "ab")
    assert rewritten(request(tools=[b, a | HOUR]), Reorder(0, (1, 0)))["tools"] == [a, b | HOUR]


def last(at, role="user"):
    return Insert(at, (block("text", role, "At 9."),))


def test_added_text_is_a_block_of_its_own_behind_the_tool_results():
    sent = request(system="Be kind.", messages=[user(text("hi")), assistant(CALL), user(RESULT)])
    assert rewritten(sent, last(4))["messages"][2:] == [user(RESULT, text("At 9."))]
    closing = {"role": "system", "content": [text("At 9.")]}
    assert rewritten(sent, last(4, "system"))["messages"][2:] == [user(RESULT), closing]


def test_text_leaves_a_tool_s_description():
    sent = request(tools=[{"name": "f", "description": "At 9. Does.", "input_schema": {}}])
    body = rewritten(sent, Replace(0, with_words(blocks(sent)[0], "Does.")))
    assert body["tools"] == [{"name": "f", "description": "Does.", "input_schema": {}}]


def test_a_new_order_of_keys_respells_no_string_and_no_number():
    schema = rb'{"z": 1.10, "a": {"y": "\u003c", "x": 1e3}}'
    body = b'{"model": "claude-opus-5-5", "tools": [{"name": "f", "input_schema": %b}], %b}'
    turns = b'"messages": [{"role": "user", "content": "hi"}]'
    sent = Sent(WAYS["messages"].url, {}, body % (schema, turns))

    after = Rewriter(CATALOG).apply(sent, [Replace(0, sorted_keys(blocks(sent)[0]))])

    assert after.body == body % (rb'{"a": {"x": 1e3, "y": "\u003c"}, "z": 1.10}', turns)


def test_a_new_id_changes_nothing_else():
    sent = request("chat", messages=CHAT_TURNS)
    renamed = [block(b.kind, b.role, b.text, "u", b.size) for b in blocks(sent)]
    after = Rewriter(CATALOG).apply(sent, [Replace(1, renamed[1]), Replace(2, renamed[2])])
    assert after.body == sent.body.replace(b'"t"', b'"u"')


def test_sorted_keys_reach_into_a_result():
    result = RESULT | {"content": [text('Got {"b": 1.10, "a": 2}'), text("done")]}
    sent = request(messages=[user(text("hi")), assistant(CALL), user(result)])
    body = rewritten(sent, Replace(2, sorted_keys(blocks(sent)[2])))
    assert body["messages"][2]["content"][0]["content"] == [
        text('Got {"a":2,"b":1.10}'),
        text("done"),
    ]


def picture(url, **more):
    return {"type": "image", "source": {"type": "url", "url": url}, **more}


def test_a_block_comes_back_without_the_marker_that_it_had():
    earlier = request(messages=[user(picture("https://a.example/x?sig=1", **HOUR))])
    sent = request(messages=[user(picture("https://a.example/x?sig=2", **MARK))])
    body = rewritten(sent, Replace(0, blocks(earlier)[0]), earlier=[earlier])
    assert body["messages"] == [user(picture("https://a.example/x?sig=1", **MARK))]


def test_a_cleared_result_comes_back_with_its_picture():
    whole = RESULT | {"content": [text("see"), picture("https://a.example/x")]}
    earlier, sent = (
        request(messages=[user(text("hi")), assistant(CALL), user(each)])
        for each in (whole, RESULT)
    )
    body = rewritten(sent, Replace(2, blocks(earlier)[2]), earlier=[earlier])
    assert body == json.loads(earlier.body)


def test_history_comes_back_into_the_middle_of_a_message():
    earlier = request(messages=[user(text("a")), assistant(text("b")), user(text("c"))])
    sent = request(messages=[user(text("a"), text("c"))])
    body = rewritten(sent, Insert(1, (blocks(earlier)[1],)), earlier=[earlier])
    assert body == json.loads(earlier.body)


def test_a_signature_that_many_turns_share_comes_back_on_each():
    def turn(words):
        return {"role": "model", "parts": [{"text": words, "thoughtSignature": "same"}]}

    [hello] = HELLO["gemini"]["contents"]
    earlier = request("gemini", contents=[hello, turn("a"), hello, turn("b"), hello])
    body = rewritten(request("gemini"), Insert(1, tuple(blocks(earlier)[1:])), earlier=[earlier])
    assert body == json.loads(earlier.body)


def test_a_result_comes_back_behind_a_reference_to_its_call():
    result = {"type": "function_call_output", "call_id": "c", "output": "ok"}
    hello = {"role": "user", "content": "hi"}
    earlier = request("responses", input=[hello, {"type": "item_reference", "id": "fc"}, result])
    body = rewritten(request("responses"), Insert(1, tuple(blocks(earlier)[1:])), earlier=[earlier])
    assert body == json.loads(earlier.body)


def test_another_request_s_credentials_never_come_back():
    server = {"type": "mcp", "server_label": "crm", "authorization": "theirs"}
    earlier = request("responses", tools=[server])
    with pytest.raises(Unwritable, match="credentials"):
        rewritten(request("responses"), Insert(0, (blocks(earlier)[0],)), earlier=[earlier])


def test_memory_forgets_the_oldest_first():
    pictures = [request(messages=[user(picture(f"https://a.example/{n}"))]) for n in range(9)]
    rewriter = Rewriter(CATALOG, memory_bytes=3000)
    for each in pictures:
        rewriter.remember(each)
    assert b"example/8" in rewriter.apply(request(), [Insert(0, tuple(blocks(pictures[8])))]).body
    with pytest.raises(Unwritable, match="remembered"):
        rewriter.apply(request(), [Insert(0, tuple(blocks(pictures[0])))])


def test_blocks_are_counted_with_the_history_that_the_provider_keeps():
    first = read(
        request("responses"), {"id": "r", "usage": {"input_tokens": 9, "output_tokens": 1}}
    )
    sent = request("responses", input="more", previous_response_id="r")
    call = read(sent)
    follow_chains([first, call])
    assert (
        BREAKPOINT.items() <= rewritten(sent, Mark(2), call=call)["input"][0]["content"][0].items()
    )
    for at, known in (0, call), (2, None):
        with pytest.raises(Unwritable, match="provider keeps"):
            rewritten(sent, Mark(at), call=known)


SCHEMA = {"type": "object"}
WEB = {"name": "web_search", "type": "web_search_20250305"}


@pytest.mark.parametrize(
    ("way", "name", "value", "fields"),
    [
        ("messages", "effort", "low", {"output_config": {"effort": "low"}}),
        ("messages", "speed", "fast", {"speed": "fast"}),
        ("messages", "thinking", {"type": "adaptive"}, {"thinking": {"type": "adaptive"}}),
        ("messages", "tool_choice", "any", {"tool_choice": {"type": "any"}}),
        (
            "messages",
            "output_schema",
            {"schema": SCHEMA},
            {"output_config": {"format": {"schema": SCHEMA}}},
        ),
        ("messages", "context_management", {"edits": [1]}, {"context_management": {"edits": [1]}}),
        ("messages", "web_search", [WEB], {"tools": [WEB]}),
        ("invoke", "betas", ["b"], {"anthropic_beta": ["b"]}),
        ("chat", "effort", "low", {"reasoning_effort": "low"}),
        ("chat", "tool_choice", "required", {"tool_choice": "required"}),
        ("chat", "parallel_tools", False, {"parallel_tool_calls": False}),
        (
            "chat",
            "output_schema",
            {"type": "json_object"},
            {"response_format": {"type": "json_object"}},
        ),
        ("chat", "cache_key", "k", {"prompt_cache_key": "k"}),
        ("chat", "retention", "24h", {"prompt_cache_retention": "24h"}),
        ("chat", "service_tier", "flex", {"service_tier": "flex"}),
        ("openrouter", "thinking", 2000, {"reasoning": {"max_tokens": 2000}}),
        ("responses", "effort", "low", {"reasoning": {"effort": "low"}}),
        ("responses", "verbosity", "low", {"text": {"verbosity": "low"}}),
        ("responses", "tool_choice", "web_search", {"tool_choice": {"type": "web_search"}}),
        ("converse", "tool_choice", "any", {"toolConfig": {"toolChoice": {"any": {}}}}),
        (
            "converse",
            "thinking",
            {"type": "adaptive"},
            {"additionalModelRequestFields": {"thinking": {"type": "adaptive"}}},
        ),
        (
            "gemini",
            "tool_choice",
            "any",
            {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}},
        ),
        (
            "gemini",
            "thinking",
            {"thinkingBudget": 0},
            {"generationConfig": {"thinkingConfig": {"thinkingBudget": 0}}},
        ),
        ("gemini", "cached_content", "c/1", {"cachedContent": "c/1"}),
    ],
)
def test_a_setting_goes_into_its_field_and_out_again(way, name, value, fields):
    plain, stated = request(way), request(way, **fields)
    assert rewritten(plain, SetField(name, json.dumps(value))) == json.loads(stated.body)
    assert rewritten(stated, SetField(name, None)) == json.loads(plain.body)


def test_a_setting_stays_in_the_field_that_the_client_uses():
    body = rewritten(
        request("openrouter", reasoning={"effort": "high"}), SetField("effort", '"low"')
    )
    assert (body["reasoning"], "reasoning_effort" in body) == ({"effort": "low"}, False)


def test_anthropic_s_tool_choice_holds_two_settings():
    body = rewritten(
        request(), SetField("parallel_tools", "false"), SetField("tool_choice", '"any"')
    )
    assert body["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}
    body = rewritten(request(tool_choice=body["tool_choice"]), SetField("parallel_tools", None))
    assert body["tool_choice"] == {"type": "any"}


def test_betas_are_a_header():
    sent = request(headers={"Anthropic-Beta": "a"})
    after = Rewriter(CATALOG).apply(sent, [SetField("betas", '["a","b"]')])
    assert (after.headers, after.body) == ({"Anthropic-Beta": "a,b"}, sent.body)


def test_citations_are_set_on_each_document():
    document = {"type": "document", "source": {"type": "text", "data": "d"}}
    body = rewritten(request(messages=[user(document)]), SetField("citations", "true"))
    assert body["messages"] == [user(document | {"citations": {"enabled": True}})]


def test_the_model_is_changed_where_it_is_named():
    assert (
        rewritten(request(), SetField("model", "claude-haiku-4-5"))["model"] == "claude-haiku-4-5"
    )
    after = Rewriter(CATALOG).apply(
        request("converse"), [SetField("model", "us.amazon.nova-pro-v1:0")]
    )
    assert after.url == f"{BEDROCK.rpartition('/')[0]}/us.amazon.nova-pro-v1%3A0/converse"
    after = Rewriter(CATALOG).apply(request("gemini"), [SetField("model", '"gemini-2.5-flash"')])
    assert after.url.endswith("/models/gemini-2.5-flash:generateContent")


FOUR = [user(*[text(word, **MARK) for word in "abcd"], text("e"))]
THOUGHT = {"type": "thinking", "thinking": "hm", "signature": "s"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
LOOP = [user(text("hi")), assistant(THOUGHT, CALL), user(RESULT)]
TIMED = {"system": "At 9. Be kind."}
BUDGET = '{"budget_tokens":2000,"type":"enabled"}'


@pytest.mark.parametrize(
    ("sent", "rewrite", "reason"),
    [
        (request(messages=FOUR), Mark(4), "at most 4 markers"),
        (request(messages=FOUR), SetAutomatic(True), "at most 4 markers"),
        (request(messages=FOUR), Mark(3, long=True), "may not come after a 5m"),
        (request(messages=LOOP), Mark(1), "no marker on this thinking"),
        (request("gemini"), Mark(0), "no marker"),
        (request("chat", model="gpt-4o"), Mark(0), "no marker"),
        (request("chat"), Mark(0, long=True), "no longer lifetime"),
        (request("invoke"), SetAutomatic(True), "no top-level marker"),
        (request(system="Be kind.\n"), Split(0, 8), "only white space"),
        (request(messages=LOOP), Remove(2), "must follow the turn that called it"),
        (request(messages=LOOP), Insert(3, (block("text", "user", "x"),)), "straight after"),
        (request(model="claude-sonnet-5", **TIMED), last(2, "system"), "is refused here"),
        (request("converse", system=[{"text": "At 9."}]), last(2, "system"), "is refused here"),
        (
            request(messages=[user(text("a")), assistant(SEARCH, CALL), user(RESULT)], **TIMED),
            last(5),
            "server tool",
        ),
        (request(max_tokens=2000), SetField("thinking", BUDGET), "max_tokens"),
        (request("gemini"), SetField("retention", '"24h"'), "no field for retention"),
        (request(), Mark(1), "no block 1"),
        (request(), Unmark(0), "no marker to take off"),
        (request("invoke", {"Authorization": "AWS4-HMAC-SHA256 x"}), Mark(0), "SigV4"),
        (Sent(WAYS["messages"].url, {}, b"\x1f\x8b"), Mark(0), "not valid JSON"),
        (
            Sent("https://api.anthropic.com/v1/chat/completions", {}, request().body),
            Mark(0),
            "caches nothing",
        ),
    ],
)
def test_what_cannot_be_made_valid_is_refused_with_the_reason(sent, rewrite, reason):
    with pytest.raises(Unwritable, match=reason):
        rewritten(sent, rewrite)


def test_a_fault_that_the_log_shows_was_accepted_stops_no_rewrite():
    sent = request(messages=[user(*[text(word, **MARK) for word in "abcde"])])
    reworded = Replace(0, block("text", "user", "z"))
    call = read(sent, {"usage": {"input_tokens": 5, "output_tokens": 1}})
    assert rewritten(sent, reworded, call=call)["messages"][0]["content"][0]["text"] == "z"
    with pytest.raises(Unwritable, match="at most 4"):
        rewritten(sent, reworded)
