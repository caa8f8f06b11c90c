"""Self-hosted models, on a stand-in that caches words. `tests/server/` has the real server."""

import json
import re
from itertools import product, takewhile

import pytest
from pytest import approx

import coldspot
from tests.support.command import coldspot_json
from tests.support.provider import GPT_5_4, bill
from tests.support.traffic import agent_loop, exchanges, prose, write_lines
from tests.support.wire import convert

LOOPBACK = "http://127.0.0.1:8080"
REPLY = {"role": "assistant", "content": prose("reply", 20)}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": prose(name, 200)}}
    for name in ("find", "renew")
]
ADDED = {"how": prose("how to call", 1200), "think": "<think>"}
"""Texts that a template may add."""
tokens = re.compile(r"[A-Za-z]+|\S").findall


def chats(conversations=2, interleaved=False, turns=5):
    """Each call's conversation and body."""
    calls = sorted(product(range(conversations), range(turns)), key=lambda call: call[interleaved])
    for conversation, turn in calls:
        messages = [{"role": "system", "content": prose("rules", 500)}]
        for each in range(turn + 1):
            messages += [{"role": "user", "content": prose((conversation, each), 200)}, REPLY]
        yield conversation, {"model": "desk", "tools": TOOLS, "messages": messages[:-1]}


def served(calls, order="system tools earlier last", cache=lambda number, chat: chat, page=1):
    """The log's lines. `cache` picks the slot that serves a call, and a slot holds one prompt."""
    slots, lines = {}, []
    for number, (conversation, body) in enumerate(calls):
        system, *earlier, last = (message["content"] for message in body["messages"])
        parts = {"system": system, "tools": json.dumps(TOOLS), "earlier": " ".join(earlier)}
        words = tokens(" ".join((ADDED | parts | {"last": last})[name] for name in order.split()))
        slot = cache(number, conversation)
        same = takewhile(bool, map(str.__eq__, slots.get(slot, []), words))
        read = sum(same) // page * page
        slots[slot] = words + tokens(REPLY["content"])
        usage = {
            "prompt_tokens": len(words),
            "completion_tokens": len(tokens(REPLY["content"])) + 1,
            "prompt_tokens_details": {"cached_tokens": read},
        }
        lines.append(
            {
                "timestamp": 1_800_000_000 + 5 * number,
                "url": f"{LOOPBACK}/v1/chat/completions",
                "request": body,
                "response": {"usage": usage, "system_fingerprint": "b9222-3c585b3"},
            }
        )
    return lines


def computed(lines):
    usages = [line["response"]["usage"] for line in lines]
    return sum(u["prompt_tokens"] - u["prompt_tokens_details"]["cached_tokens"] for u in usages)


def one_slot(number, conversation):
    return 0


@pytest.fixture
def findings(tmp_path):
    return lambda lines: coldspot_json("report", write_lines(tmp_path / "log", lines))["findings"]


@pytest.mark.parametrize(
    ("host", "model", "reply", "is_priced"),
    [
        (LOOPBACK, "openai/gpt-oss-20b", {}, False),
        ("http://10.1.2.3:8000", "mistralai/Devstral-Small-2507", {}, False),
        ("http://llm.prod.svc", "moonshotai/Kimi-K2.5", {}, False),
        ("https://llm.example.com", "gpt-oss-20b", {"system_fingerprint": "vllm-0.32"}, False),
        (LOOPBACK, "claude-sonnet-4-6", {"timings": {"prompt_n": 900, "cache_n": 0}}, False),
        (LOOPBACK, "claude-sonnet-4-6", {}, True),
        (LOOPBACK, "deepseek-chat", {}, True),
        (LOOPBACK, "openai/gpt-oss-20b", {"provider": "Groq"}, True),
        ("https://api.groq.com", "openai/gpt-oss-20b", {"system_fingerprint": "vllm-0.32"}, True),
    ],
)
def test_only_a_host_or_a_gateway_has_a_price(tmp_path, host, model, reply, is_priced):
    line = {
        "url": f"{host}/v1/chat/completions",
        "request": {"model": model, "messages": [{"role": "user", "content": "Hello"}]},
        "response": {"usage": {"prompt_tokens": 900, "completion_tokens": 5}, **reply},
    }

    totals = coldspot_json("report", write_lines(tmp_path / "log", [line]))["totals"]

    assert (totals["cost_usd"] is not None) == is_priced


def test_an_alias_for_a_closed_model_on_a_private_address_is_a_gateway(tmp_path):
    lines, config = served(chats()), tmp_path / "coldspot.toml"
    config.write_text('[aliases]\ndesk = "gpt-5.4"')
    for line in lines:
        del line["response"]["system_fingerprint"]

    report = coldspot_json("report", write_lines(tmp_path / "log", lines), "--config", config)

    assert report["totals"]["cost_usd"] > 0


@pytest.mark.parametrize("page", [1, 16, 528])
@pytest.mark.parametrize("interleaved", [False, True])
def test_healthy_traffic_has_no_finding(findings, page, interleaved):
    assert findings(served(chats(3, interleaved), page=page)) == []


def test_two_calls_do_not_mistake_a_page_for_a_miss(findings):
    assert findings(served(chats(1, turns=2), page=256)) == []


def with_line(place, line, calls):
    for number, (chat, body) in enumerate(calls):
        body["messages"][place]["content"] += "\n" + line.format(number)
        yield chat, body


CLOCK = "Current time: 2027-01-15T08:{:02}:00"


def test_a_system_text_may_weigh_less_than_the_messages_suggest(findings):
    def calls(place):
        for chat, body in with_line(place, CLOCK, chats()):
            body["messages"][0]["content"] = "circumstances " * 60 + body["messages"][0]["content"]
            yield chat, body

    faulty, sound = (served(calls(place), cache=one_slot) for place in (0, -1))

    [finding] = findings(faulty)

    assert finding["saving_tokens"] == approx(computed(faulty) - computed(sound), rel=0.05)


def test_a_line_of_digits_weighs_more_than_its_length(findings):
    line = "Current time: 1800000{0:03}000000000 (2027-01-15T08:{0:02}:00.000000+00:00)"
    order = "tools system earlier last"
    faulty, sound = (served(with_line(at, line, chats(turns=3)), order) for at in (0, -1))

    [finding] = findings(faulty)

    assert finding["saving_tokens"] == approx(computed(faulty) - computed(sound), rel=0.05)


def test_a_clock_does_not_hide_that_the_cache_is_off(findings):
    lines = served(with_line(0, CLOCK, chats()), cache=lambda number, chat: number)

    assert "missing_cache" in [finding["cause"] for finding in findings(lines)]


@pytest.mark.parametrize(
    "order",
    ["system tools earlier last", "tools system earlier last", "system tools how earlier last"],
)
def test_the_saving_follows_the_order_that_the_reads_show(findings, order):
    faulty, sound = (served(with_line(at, CLOCK, chats()), order, one_slot) for at in (0, -1))

    [finding] = findings(faulty)

    assert finding["cause"] == "volatile_text"
    assert finding["saving_tokens"] == approx(computed(faulty) - computed(sound), rel=0.05)


@pytest.mark.parametrize(
    ("cause", "words", "interleaved", "faulty", "sound"),
    [
        ("evicted", "`-np 3`", True, {"cache": one_slot}, {}),
        ("scattered", "3 caches", False, {"cache": lambda number, chat: number % 3}, {}),
        (
            "missing_cache",
            "--no-cache-prompt",
            False,
            {"cache": lambda number, chat: number},
            {"cache": one_slot},
        ),
        ("miss_pattern", "template", False, {"order": "system earlier tools last"}, {}),
        ("miss_pattern", "template", False, {"order": "earlier tools system last"}, {}),
    ],
)
def test_a_fault_of_the_deployment_is_named_and_priced(
    findings, cause, words, interleaved, faulty, sound
):
    before, after = (served(chats(3, interleaved), **setup) for setup in (faulty, sound))

    [finding] = findings(before)

    assert finding["cause"] == cause
    assert words in finding["fix"]
    assert finding["saving_tokens"] == approx(computed(before) - computed(after), rel=0.2)


def test_replicas_that_take_turns_do_not_pass_for_a_template_that_moves_the_tools(findings):
    """Each read ends three turns back, and the tools are as long as two turns."""
    order = "system tools earlier last think"
    lines = served(chats(2, turns=14), order, cache=lambda number, chat: number % 3)

    assert [finding["cause"] for finding in findings(lines)] == ["scattered"]


def test_a_slot_that_is_too_unlike_the_prompt_is_passed_over_without_fault(findings):
    """llama.cpp then takes an empty one, so each opening computes the short system text again."""
    calls = list(chats(12, turns=2))
    for _, body in calls:
        body["messages"][0]["content"] = prose("rules", 90)
        body["messages"][1]["content"] *= 6
        del body["tools"]

    assert findings(served(calls, "system earlier last")) == []


@pytest.mark.parametrize(("calls", "causes"), [(3, ["provider_miss"]), (4, ["missing_cache"])])
def test_two_misses_do_not_show_that_a_cache_is_off(findings, calls, causes):
    lines = served(chats(1, turns=calls), cache=lambda number, chat: number)

    assert [finding["cause"] for finding in findings(lines)] == causes


def test_a_server_that_hides_its_cached_tokens_is_told_the_flag(tmp_path):
    lines = served(chats())
    for line in lines:
        line["response"]["system_fingerprint"] = "vllm-0.32"
        line["response"]["usage"]["prompt_tokens_details"] = None

    report = coldspot_json("report", write_lines(tmp_path / "log", lines))

    assert report["findings"] == []
    assert "Start vLLM with `--enable-prompt-tokens-details`" in " ".join(report["warnings"])


def test_conversations_that_name_their_slots_are_left_alone(findings):
    calls = [(chat, body | {"id_slot": chat}) for chat, body in chats(12, interleaved=True)]

    assert findings(served(calls)) == []


@pytest.mark.parametrize("to_gpt", [False, True])
def test_accounts_that_take_turns_at_a_host_are_named_and_priced(tmp_path, to_gpt):
    traffic = agent_loop(12)
    traffic = convert(traffic, "chat", GPT_5_4) if to_gpt else traffic
    lines = [line for account in range(3) for line in exchanges(traffic[account::3])]
    for number, line in enumerate(lines):
        line["response"]["id"] = line["id"] = f"call-{number}"

    [finding] = coldspot.analyze(write_lines(tmp_path / "log.jsonl", lines)).findings

    paid = sum(bill(traffic[account::3]) for account in range(3))
    assert finding.cause == "scattered"
    assert finding.saving_usd == approx(paid - bill(traffic), rel=0.05)


def test_a_conversation_may_go_on_at_a_host(tmp_path):
    lines = served(chats(conversations=1))
    for line in lines[3:]:
        line["url"] = "https://api.openai.com/v1/chat/completions"
        line["request"] = line["request"] | {"model": GPT_5_4}
        line["response"] = {"usage": line["response"]["usage"]}
    lines[3]["response"]["usage"]["prompt_tokens_details"]["cached_tokens"] = 0

    report = coldspot.analyze(write_lines(tmp_path / "log.jsonl", lines))

    assert report.totals.calls == 5
    assert report.checked.breaks == 1
