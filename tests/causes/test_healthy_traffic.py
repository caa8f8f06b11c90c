"""What looks like a break, and is none."""

from dataclasses import replace

import pytest
from pytest import approx

import coldspot
from tests.support.command import coldspot_json
from tests.support.provider import GPT_5_4, HAIKU, Provider, Request, bill
from tests.support.traffic import (
    EXTRA_TOOLS,
    TOOLS,
    agent_loop,
    exchanges,
    lone_calls,
    message,
    prose,
    questions,
    with_fields,
    write_lines,
)
from tests.support.wire import convert


def loop(turns=12, **switches):
    return agent_loop(turns, **{"markers": "system+auto", **switches})


def with_messages(traffic, rewrite):
    return with_fields(traffic, lambda i: {"messages": rewrite(traffic[i].body["messages"])})


def strings_until_marked():
    def plain(turn):
        [block] = turn["content"]
        return turn if "cache_control" in block else {**turn, "content": block["text"]}

    chat = agent_loop(user_every=1, markers="last")
    return with_messages(chat, lambda messages: list(map(plain, messages)))


def envelopes_reordered():
    def reordered(turn):
        return {
            "content": [dict(reversed(b.items())) for b in turn["content"]],
            "role": turn["role"],
        }

    return with_messages(loop(), lambda m: list(map(reordered, m)) if len(m) % 4 == 1 else m)


def deferred_tools_added():
    deferred = [{**tool, "defer_loading": True} for tool in EXTRA_TOOLS]
    return with_fields(loop(), lambda i: {"tools": TOOLS + deferred[: i // 3]})


def sub_agents_and_titles():
    def sub_agent(i):
        own = loop(4, seed=i, app=i, start=30 * i + 7, pause=9)
        return with_fields(own, lambda _: {"tools": TOOLS[i:]})

    def title(i):
        asked = [message("user", prose(("title", i), 60))]
        return Request(
            {"model": HAIKU, "system": "Give it a title.", "messages": asked}, 40 * i + 3
        )

    return loop() + sub_agent(1) + sub_agent(2) + [title(i) for i in range(4)]


def retried():
    traffic = loop()
    return [*traffic, replace(traffic[5], time=traffic[5].time + 4)]


def compacted():
    before = loop()
    summary = message("user", "Summary of the work so far:\n" + prose("summary", 600))
    recent = before[-1].body["messages"][-2:]
    return before + with_messages(loop(6, seed=1, start=240), lambda m: [summary, *recent, *m[1:]])


def rewound():
    before = loop(9)
    kept = before[4].body["messages"]
    return before + with_messages(loop(5, seed=1, start=180)[1:], lambda m: kept + m[1:])


HEALTHY = {
    "the automatic marker": agent_loop,
    "a marker that moves forward": lambda: loop(markers="system+last"),
    "string content that becomes a list": strings_until_marked,
    "the envelope's keys in another order": envelopes_reordered,
    "changing text behind the last marker": lambda: loop(timestamp="last"),
    "the billing line on the Claude API": lambda: loop(billing_line=True),
    "a deferred tool added": deferred_tools_added,
    "sub-agents and title requests": sub_agents_and_titles,
    "a retry": retried,
    "one compaction": compacted,
    "a rewind": rewound,
    "thinking that the provider strips": lambda: loop(model=HAIKU, user_every=4, thinking="kept"),
    "max_tokens changed": lambda: with_fields(loop(), lambda i: {"max_tokens": 1000 + i}),
    "the default effort stated": lambda: with_fields(
        loop(), lambda i: {"output_config": {"effort": "medium"}} if i % 2 else {}
    ),
    "one call, marked": lambda: loop(1),
    "one-off prompts, unmarked": lambda: lone_calls(markers="none"),
    "questions behind a marker": lambda: questions(markers="shared"),
    "Converse": lambda: convert(loop(), "converse"),
    "OpenRouter": lambda: convert(loop(), "chat", "anthropic/claude-opus-5.5"),
    "GPT-5.6 on Chat": lambda: convert(agent_loop(), "chat"),
    "GPT-5.6 on Responses": lambda: convert(agent_loop(), "responses"),
    "GPT-5.4": lambda: convert(loop(), "responses", GPT_5_4),
    "GPT-5.4, questions": lambda: convert(questions(joined=True), "chat", GPT_5_4),
    "Gemini": lambda: convert(loop(), "gemini"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_traffic_is_priced_and_not_blamed(name, report_of, log):
    traffic = HEALTHY[name]()

    report = report_of(traffic)

    assert [(finding.cause, finding.path) for finding in report.findings] == []
    assert report.totals.cost_usd == approx(bill(traffic))
    assert [call for call in coldspot_json("explain", log)["calls"] if call["breaks"]] == []


@pytest.mark.parametrize(("api", "model"), [("chat", GPT_5_4), ("gemini", None)])
def test_a_best_effort_cache_that_misses_is_not_the_clients_fault(api, model, report_of):
    report = report_of(convert(loop(20), api, model), Provider(reliability=0.7))

    assert [(f.cause, f.saving_usd) for f in report.findings] == [("provider_miss", 0)]


@pytest.mark.parametrize("result_tokens", [50, 400, 1500])
@pytest.mark.parametrize("skipped", [1, 2, 5])
def test_a_log_that_starts_in_mid_conversation(skipped, result_tokens, log):
    healthy = {"markers": "system+auto", "result_tokens": result_tokens}
    loops = [agent_loop(8, seed=seed, start=200 * seed, **healthy) for seed in range(3)]
    lines = list(exchanges([request for each in loops for request in each]))

    assert coldspot.analyze(write_lines(log, lines[skipped:])).findings == []
