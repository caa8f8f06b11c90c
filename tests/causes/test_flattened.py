"""A request that quotes a live conversation, where it could have continued it."""

import json
from dataclasses import replace

import pytest
from pytest import approx

from tests.support.provider import GPT_5_4, HAIKU, OPUS, Request, bill
from tests.support.traffic import agent_loop, message, prose, text
from tests.support.wire import convert

ASK = "Summarise the conversation."
LOOP = agent_loop(10, markers="system+auto", result_tokens=600)
LAST = LOOP[-1].body
TURNS = LAST["messages"]


def words(block):
    return block.get("text") or block.get("content") or json.dumps(block["input"])


def transcript(turns=TURNS):
    return "\n".join(f"[{turn['role']}]: {words(b)}" for turn in turns for b in turn["content"])


def asking(*turns, time=200, **fields):
    return Request({"model": OPUS, "max_tokens": 500, "messages": list(turns), **fields}, time)


SUMMARIES = {
    "as lines": asking(message("user", transcript(), ASK)),
    "as JSON": asking(message("user", json.dumps(TURNS, indent=1), ASK)),
    "in the system prompt": asking(message("user", ASK), system=[text(transcript())]),
    "without its last turns": asking(message("user", transcript(TURNS[:-4]), ASK)),
    "with tools turned into text": asking(
        *(message(turn["role"], *map(words, turn["content"])) for turn in TURNS),
        message("user", ASK),
        system=[text("You write summaries.")],
    ),
}


@pytest.mark.parametrize("api", ["messages", "chat"])
@pytest.mark.parametrize("name", SUMMARIES)
def test_a_summary_should_continue_its_conversation(name, api, report_of):
    appended = Request({**LAST, "messages": [*TURNS, message("user", ASK)]}, 200)
    traffic, fixed = (convert([*LOOP, last], api, GPT_5_4) for last in (SUMMARIES[name], appended))

    [finding] = report_of(traffic).findings

    assert (finding.cause, finding.place) == ("history_edited", "flattened")
    assert finding.saving_usd == approx(bill(traffic) - bill(fixed), rel=0.15)


FAIR = {
    "once the entry has expired": asking(message("user", transcript(), ASK), time=900),
    "to another model": asking(message("user", transcript(), ASK), model=HAIKU),
    "of one turn": asking(message("user", transcript(TURNS[2:3]), ASK)),
    "mostly of other text": asking(message("user", transcript(), prose("other", 9000))),
}


@pytest.mark.parametrize("name", FAIR)
def test_a_quotation_that_could_not_have_been_read(name, report_of):
    assert report_of([*LOOP, FAIR[name]]).findings == []


def test_a_quotation_that_starts_a_new_conversation_is_a_compaction(report_of):
    first = asking(message("user", transcript()), cache_control={"type": "ephemeral"})
    turns = [*first.body["messages"], message("assistant", "Noted."), message("user", "Go on.")]
    second = replace(first, body={**first.body, "messages": turns}, time=220)

    assert report_of([*LOOP, first, second]).findings == []


def test_two_jobs_may_start_from_one_document(report_of):
    document = prose("document", 6000)
    first = message("user", document)
    loop = [replace(r, body={**r.body, "messages": [first, *r.body["messages"][1:]]}) for r in LOOP]

    assert (
        report_of([*loop, asking(message("user", f"Translate this:\n{document}"))]).findings == []
    )
