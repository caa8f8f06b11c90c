import pytest

from coldspot.apis import exchange_call
from coldspot.apis.rejections import can_mark, rejections, takes_system_message
from coldspot.model.rewrites import Outline
from coldspot.providers import Catalog

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
POINT = {"cachePoint": {"type": "default"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
ANTHROPIC = "https://api.anthropic.com/v1/messages"
OPENAI = "https://api.openai.com/v1/chat/completions"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
THOUGHT = {"type": "thinking", "thinking": "hm", "signature": "s"}
REASONING = {"reasoningContent": {"reasoningText": {"text": "hm", "signature": "s"}}}
CATALOG = Catalog()


def bedrock(model="us.anthropic.claude-sonnet-4-6", action="converse"):
    return f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{model}/{action}"


def text(words="hi", **more):
    return {"type": "text", "text": words, **more}


def asks(*content, model="claude-opus-5-5", **fields):
    return {"model": model, "messages": [{"role": "user", "content": list(content)}], **fields}


def document(kind):
    return {"document": {"format": kind, "name": "a", "source": {"bytes": "AA"}}}


def broken(request, url, response=None):
    call = exchange_call(request, response, url=url)
    return [each[:2] for each in rejections(call, CATALOG.rules(call.model, call.route))]


NOVA = bedrock("eu.amazon.nova-lite-v1:0")
IMAGE = {"image": {"format": "png", "source": {"bytes": "AA"}}}
TOOL_USE = {"toolUse": {"toolUseId": "t", "name": "a", "input": {}}}
TOOL_RESULT = {"toolResult": {"toolUseId": "t", "content": [{"text": "a"}]}}
MARKED = text(**MARK)
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": [MARKED]}
FIRST, SECOND, FIFTH = (f"messages[0].content[{n}]" for n in (0, 1, 4))


@pytest.mark.parametrize(
    ("request_", "url", "rule", "path"),
    [
        (asks(*[MARKED] * 5), ANTHROPIC, "too_many_markers", FIFTH),
        (asks(*[MARKED] * 5), OPENROUTER, "too_many_markers", FIFTH),
        (asks(*[MARKED] * 4, text(), **MARK), ANTHROPIC, "too_many_markers", "cache_control"),
        (asks(RESULT | MARK, *[MARKED] * 3), ANTHROPIC, "too_many_markers", FIRST[:-2] + "3]"),
        (asks(text(**HOUR), system=[MARKED]), ANTHROPIC, "long_after_short", FIRST),
        (asks(MARKED, text(), **HOUR), ANTHROPIC, "long_after_short", "cache_control"),
        (asks(text(**HOUR), **MARK), ANTHROPIC, "root_lifetime_differs", "cache_control"),
        (asks(text(), text("", **MARK)), ANTHROPIC, "marker_on_empty_text", SECOND),
        (asks(text(), system=[text("", **MARK)]), ANTHROPIC, "marker_on_empty_text", "system[0]"),
        (asks(THOUGHT | MARK), bedrock(action="invoke"), "marker_on_thinking", FIRST),
        (asks({"type": "fallback", **MARK}), ANTHROPIC, "marker_on_fallback", FIRST),
        (
            asks(text(), tools=[{"name": "a", "defer_loading": True, **MARK}]),
            ANTHROPIC,
            "marker_on_deferred_tool",
            "tools[0]",
        ),
        (asks(POINT, {"text": "a"}), bedrock(), "point_first", FIRST),
        (asks(REASONING, POINT), bedrock(), "point_after_reasoning", SECOND),
        (asks(document("csv"), POINT), bedrock(), "point_after_data", SECOND),
        (asks(document("docx"), POINT), bedrock(), "point_after_document", SECOND),
        (asks(document("docx"), POINT), NOVA, "point_after_document", SECOND),
        (asks(document("pdf"), POINT), NOVA, "point_needs_text", SECOND),
        (asks(IMAGE, POINT), NOVA, "point_needs_text", SECOND),
        (asks(TOOL_USE, POINT), NOVA, "point_needs_text", SECOND),
        (asks(TOOL_RESULT, POINT), NOVA, "point_needs_text", SECOND),
        (asks({"text": "a"}, POINT), bedrock("anthropic.claude-3-opus"), "cachePoint", SECOND),
        (asks({"text": "a"}, POINT), bedrock("openai.gpt-5.6-sol"), "cachePoint", SECOND),
        (asks(MARKED, model="gpt-5.4"), OPENAI, "cache_control", FIRST),
        (asks(text(**BREAKPOINT), model="gpt-5.4"), OPENAI, "prompt_cache_breakpoint", FIRST),
        (
            {"model": "gpt-5.4", "input": "hi", "prompt_cache_retention": "24h"},
            "https://chatgpt.com/backend-api/codex/responses",
            "prompt_cache_retention",
            "prompt_cache_retention",
        ),
    ],
)
def test_a_request_fails_a_confirmed_rule(request_, url, rule, path):
    assert broken(request_, url) == [(rule, path)]


@pytest.mark.parametrize(
    ("request_", "url"),
    [
        (asks(*[MARKED] * 4), ANTHROPIC),
        (asks(*[MARKED] * 4, **MARK), ANTHROPIC),
        (asks(text(**HOUR), text(), **MARK), ANTHROPIC),
        (asks(RESULT), ANTHROPIC),
        (asks(text(), **MARK), bedrock(action="invoke")),
        (asks(document("pdf"), POINT), bedrock()),
        (asks(TOOL_RESULT, POINT, IMAGE, POINT), bedrock()),
        (asks(document("csv"), POINT, document("xlsx"), POINT, document("txt"), POINT), NOVA),
        (asks(*[text(**BREAKPOINT)] * 6, model="gpt-5.6-sol"), OPENAI),
        (asks(MARKED, model="gpt-5.4"), OPENROUTER),
        (asks(MARKED, model="gpt-5.4"), ""),
        (asks(*[MARKED] * 5, model="deepseek-chat"), "https://api.deepseek.com/v1/messages"),
    ],
)
def test_what_is_valid_or_unconfirmed_passes(request_, url):
    assert broken(request_, url) == []


def test_a_request_that_was_billed_was_accepted():
    assert broken(asks(*[MARKED] * 5), ANTHROPIC, {"usage": {"input_tokens": 9}}) == []


def markable(request, url):
    call = exchange_call(request, None, url=url)
    blocks, rules = Outline.of(call.prompt).blocks, CATALOG.rules(call.model, call.route)
    return [can_mark(blocks, at, call.route.api, rules) for at in range(len(blocks))]


def test_claude_takes_no_marker_on_thinking_or_on_a_message_that_is_cleared():
    request = asks(THOUGHT, text(), {"type": "fallback"}, tools=[{"name": "a"}])
    request["messages"].append({"role": "system", "clear_at": "next_user_message", "content": "a"})
    assert markable(request, ANTHROPIC) == [True, False, True, False, False]


def test_converse_takes_points_by_the_block_and_by_the_model():
    request = asks(REASONING, document("csv"), document("pdf"), {"text": "a"})
    assert markable(request, bedrock()) == [False, False, True, True]
    assert markable(request, NOVA) == [False, False, False, True]
    assert not any(markable(request, bedrock("openai.gpt-5.6-sol")))


def test_openai_takes_breakpoints_on_input_alone_and_from_gpt_5_6():
    request = asks(text(), model="gpt-5.6-sol", tools=[{"function": {"name": "a"}}])
    request["messages"].append({"role": "assistant", "content": "ok"})
    assert markable(request, OPENAI) == [False, True, False]
    assert not any(markable(request | {"model": "gpt-5.4"}, OPENAI))


def read(request, url):
    call = exchange_call(request, None, url=url)
    return call, CATALOG.rules(call.model, call.route)


def test_a_status_of_success_shows_that_a_request_was_accepted():
    call = exchange_call(asks(*[MARKED] * 5), None, url=ANTHROPIC, accepted=True)
    assert rejections(call, CATALOG.rules(call.model, call.route)) == []


@pytest.mark.parametrize(
    ("model", "url", "takes"),
    [
        ("claude-opus-4-8", ANTHROPIC, True),
        ("claude-opus-4-7", ANTHROPIC, False),
        ("claude-sonnet-5", ANTHROPIC, False),
        ("claude-sonnet-5-5", ANTHROPIC, True),
        ("claude-haiku-5-5", ANTHROPIC, True),
        ("claude-haiku-4-5", ANTHROPIC, False),
        ("anthropic/claude-opus-4.8", OPENROUTER, False),
        ("gpt-5.4", OPENAI, True),
    ],
)
def test_who_takes_a_system_message_after_the_last_turn(model, url, takes):
    call, rules = read(asks(text(), model=model), url)
    assert takes_system_message(call.route.api, rules) is takes
