"""`expect_cached` fails where the tests' own provider would bill repeated text again."""

import pytest

from coldspot.guard.fixture import PromptCache
from tests.capture.clients import arguments, connect
from tests.support.provider import GPT_5_4, OPUS
from tests.support.traffic import agent_loop, lone_calls, marker, message, prose, questions
from tests.support.wire import convert


@pytest.fixture
def verdict(tmp_path):
    def of(bodies, *allowed):
        cache = PromptCache(tmp_path)
        for cause in allowed:
            cache.allow(cause, reason="as planned")
        for body in bodies:
            cache.add(getattr(body, "body", body))
        try:
            cache.expect_cached()
        except pytest.fail.Exception as failure:
            return failure.msg
        return "passed"

    return of


def short_chat(**fields):
    history = [message("user", prose("asked", 40))]
    reply = [message("assistant", "It left."), message("user", "And order 8?")]
    return [{"model": OPUS, "messages": each, **fields} for each in (history, history + reply)]


@pytest.mark.parametrize(
    "traffic",
    [
        agent_loop(3),
        agent_loop(3, markers="system+last", timestamp="last"),
        agent_loop(3, markers="system+auto") + agent_loop(3, markers="system+auto", seed=1),
        agent_loop(3) + lone_calls(2, markers="none"),
        questions(3, markers="shared"),
        convert(agent_loop(3), "converse"),
        convert(agent_loop(3, markers="none"), "chat", GPT_5_4),
        convert(agent_loop(3, markers="none"), "gemini"),
    ],
)
def test_what_would_be_read_passes(traffic, verdict):
    assert verdict(traffic) == "passed"


@pytest.mark.parametrize(
    ("traffic", "headline"),
    [
        (agent_loop(3, markers="none"), "Prompt not cached: no_marker (2 calls)"),
        (convert(agent_loop(2, markers="none"), "converse"), "Prompt not cached: no_marker"),
        (agent_loop(4, markers="system"), "Prompt not cached: marker_too_early (2 calls)"),
        (agent_loop(4, notes=25), "Prompt not cached: lookback_exceeded"),
        (questions(3), "Prompt not cached: marker_too_late (2 calls)"),
        (agent_loop(2, timestamp="system"), "Prompt cache broken: volatile_text"),
        (short_chat(), "Prompt not cached: no_marker (1 call)"),
        (short_chat(cache_control=marker()), "Prompt not cached: below_minimum"),
        (short_chat(model=GPT_5_4), "Prompt not cached: below_minimum"),
        (agent_loop(1), "Prompt not cached: of 1 request, none repeats"),
        ([], "Prompt not cached: of 0 requests"),
    ],
)
def test_what_would_be_paid_for_again_fails(traffic, headline, verdict):
    assert verdict(traffic).startswith(headline)


def test_a_short_test_prompt_can_be_allowed_and_its_markers_are_still_checked(verdict):
    assert verdict(short_chat(cache_control=marker()), "below_minimum") == "passed"
    assert "no_marker" in verdict(short_chat(), "below_minimum")


@pytest.mark.parametrize(("tokens", "passes"), [(20, True), (400, False)])
def test_a_few_words_behind_the_last_marker_may_repeat(tokens, passes, verdict):
    traffic = questions(2, markers="shared")
    for request in traffic:
        question = request.body["messages"][0]["content"][-1]
        question["text"] = f"{prose('preamble', tokens)} {question['text']}"

    assert (verdict(traffic) == "passed") == passes


def test_a_retry_is_no_second_request(upstream, tmp_path):
    cache = PromptCache(tmp_path)
    client = cache.watch(connect("anthropic", upstream.url).with_options(max_retries=1))
    client.messages.create(**arguments(agent_loop(1)[0].body), extra_headers={"x-trouble": "flaky"})

    with pytest.raises(pytest.fail.Exception, match="of 1 request, none repeats"):
        cache.expect_cached()
