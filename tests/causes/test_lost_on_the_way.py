"""The usage contradicts the request. The advice never asks for what the request already does."""

import json
from dataclasses import replace

import pytest
from pytest import approx

from tests.support.gateways import Behind, editing
from tests.support.provider import bill
from tests.support.traffic import agent_loop, marked, prose, questions, text, with_fields
from tests.support.wire import convert

OPENROUTER = "anthropic/claude-opus-5.5"


def loop(turns=9, **switches):
    return agent_loop(turns, **{"markers": "system+last", "result_tokens": 600, **switches})


def unmark_messages(body):
    for turn in body["messages"]:
        for block in turn["content"]:
            block.pop("cache_control", None)


def without_lifetimes():
    def change(request):
        return replace(request, body=json.loads(json.dumps(request.body).replace("1h", "5m")))

    return Behind(change)


def behind_a_system_prompt(traffic):
    return with_fields(traffic, lambda _: {"system": [marked(text(prose("brief", 2000)))]})


LOST = {
    "the last": (loop, unmark_messages),
    "the last two": (lambda: loop(markers="tools+system+previous+last"), unmark_messages),
    "the top-level one": (lambda: loop(markers="system+auto"), lambda b: b.pop("cache_control")),
    "one before the question": (
        lambda: behind_a_system_prompt(questions(markers="shared")),
        unmark_messages,
    ),
}


@pytest.mark.parametrize("name", LOST)
def test_a_marker_that_never_arrives(name, report_of):
    generate, drop = LOST[name]
    traffic = generate()

    [finding] = report_of(traffic, editing(drop)).findings

    assert finding.cause == "no_marker"
    assert "lost on the way" in finding.title
    assert "Add " not in finding.fix
    assert finding.saving_usd == approx(bill(traffic, editing(drop)) - bill(traffic), rel=0.05)


def test_a_marker_on_the_system_prompt_that_never_arrives(report_of):
    traffic = [call for n in range(5) for call in loop(3, seed=n, start=70 * n)]
    gateway = editing(lambda body: body["system"][0].pop("cache_control"))

    [finding] = report_of(traffic, gateway).findings

    assert finding.title == "Calls miss where a conversation opens"
    assert "lost on the way" in finding.fix


def pausing(times):
    return [
        replace(r, time=r.time + 600 * min(i // 3, times)) for i, r in enumerate(loop(ttl="1h"))
    ]


@pytest.mark.parametrize("api", ["messages", "converse", "chat"])
def test_a_lifetime_that_never_arrives_whether_or_not_usage_splits_writes(api, report_of):
    traffic = convert(pausing(2), api, OPENROUTER if api == "chat" else None)
    billed = bill(traffic, without_lifetimes())

    report = report_of(traffic, without_lifetimes())

    [finding] = report.findings
    assert finding.title == "The lifetime of 1 hour is lost on the way to the provider"
    assert report.totals.cost_usd == approx(billed)
    assert finding.saving_usd == approx(billed - bill(traffic), rel=0.05)


def test_one_pause_names_the_lost_lifetime_but_reprices_no_write(report_of):
    traffic = convert(pausing(1), "chat", OPENROUTER)

    report = report_of(traffic, without_lifetimes())

    [finding] = report.findings
    assert (finding.cause, "lost on the way" in finding.title) == ("miss_pattern", True)
    assert report.totals.cost_usd > bill(traffic, without_lifetimes())


def test_a_lifetime_that_arrives_is_billed_as_asked(report_of):
    traffic = convert(pausing(2), "chat", OPENROUTER)

    report = report_of(traffic)

    assert report.findings == []
    assert report.totals.cost_usd == approx(bill(traffic))


def test_a_lost_lifetime_that_no_pause_needed_is_a_note(report_of):
    report = report_of(loop(ttl="1h"), without_lifetimes())

    assert report.findings == []
    assert any("lost on the way" in note for note in report.notes)
