"""`plan` says of a log in batches what it says of it whole."""

from dataclasses import replace

import pytest
from pytest import approx

from tests.engine.test_levers import session, transcripts
from tests.scale.test_choices import APART, slow_then_quick
from tests.scale.test_cut import chats, without_sessions
from tests.support.batches import in_batches
from tests.support.command import coldspot_json
from tests.support.provider import OPUS, Request, bill
from tests.support.traffic import marked, message, prose, questions, text, write_lines, write_log


def costs(plan):
    return {each["name"]: each["cost_usd"] for each in plan["policies"]}


def assert_alike(cut, whole):
    assert costs(cut) == approx(costs(whole), rel=0.01)
    assert cut["floor_usd"] == (whole["floor_usd"] and approx(whole["floor_usd"], rel=0.001))
    for key in "current_usd", "best", "calls", "steps", "notes", "warnings":
        assert cut[key] == whole[key], key


@pytest.mark.parametrize(
    "traffic",
    [
        without_sessions(chats(9, markers="none")),
        questions(count=30, tokens=3_000, pause=400, markers="auto"),
    ],
    ids=["chats", "questions"],
)
def test_the_policies_the_floor_and_the_markers_are_those_of_the_whole_log(traffic, tmp_path):
    log = write_log(tmp_path / "log.jsonl", traffic)

    cut = in_batches("plan", log)

    assert_alike(cut, coldspot_json("plan", log))
    assert len(cut["calls"]) == len(traffic)
    assert (
        cut["floor_usd"] <= min(costs(cut).values()) < cut["current_usd"] == approx(bill(traffic))
    )


def test_the_floor_writes_once_a_start_that_only_distant_calls_share(tmp_path):
    """Each document is asked about twice, with all the others in between."""

    def asking(document, turn):
        blocks = (
            "Read this.",
            marked(text(prose(document, 2_000)), "5m"),
            prose((document, turn), 20),
        )
        body = {
            "model": OPUS,
            "system": prose("rules", 4_000),
            "messages": [message("user", *blocks)],
        }
        return Request(body, 20 * document + 240 * turn)

    traffic = [asking(document, turn) for turn in range(2) for document in range(12)]
    log = write_log(tmp_path / "log.jsonl", traffic)

    cut = in_batches("plan", log)

    assert cut["floor_usd"] == approx(coldspot_json("plan", log)["floor_usd"], rel=0.01)


@pytest.mark.parametrize(("slow", "quick", "best"), [(8, 10, "1h"), (1, 17, "5m")])
def test_one_lifetime_is_chosen_for_all_batches(slow, quick, best, tmp_path):
    log = write_log(tmp_path / "log.jsonl", slow_then_quick(slow, quick, "5m", False), bodies=False)

    cut = in_batches("plan", log, batch_bytes=15_000)

    assert_alike(cut, coldspot_json("plan", log))
    assert min(costs(cut).values()) == approx(
        bill(slow_then_quick(slow, quick, best, False)), rel=0.01
    )


def test_no_marker_is_learnt_from_a_lent_call_that_lacks_its_earlier_turns(tmp_path, monkeypatch):
    monkeypatch.setattr("coldspot.scale.SAMPLE_BYTES", 400_000)
    head = {"tools": [], "system": [marked(text(prose("rules", 900)))]}
    traffic = chats(96, every=45, reminder="deleted", user_every=1, result_tokens=20)
    traffic = [replace(request, body=request.body | head) for request in traffic]
    log = write_log(tmp_path / "log.jsonl", without_sessions(traffic))

    assert_alike(in_batches("plan", log, batch_bytes=600_000, fewest=2), coldspot_json("plan", log))


def test_a_filter_prices_only_its_calls(tmp_path):
    teams = {name: chats(5, markers="none", app=name, start=at) for at, name in enumerate("ab")}
    traffic = [replace(r, line={"labels": {"team": n}}) for n, own in teams.items() for r in own]
    asked = "plan", write_log(tmp_path / "log.jsonl", traffic), "--where", "team=b"

    cut = in_batches(*asked)

    assert_alike(cut, coldspot_json(*asked))
    assert (cut["current_usd"], cut["floor_usd"]) == (approx(bill(teams["b"])), None)


def test_a_coding_agent_gets_the_same_setting(tmp_path):
    pauses = enumerate([1_500] * 8 + [20] * 10)
    loops = (session(f"s{i}", 5, start=APART * i, pause=pause, ttl="5m") for i, pause in pauses)
    logs = transcripts(tmp_path, [request for loop in loops for request in loop])

    cut = in_batches("plan", logs, batch_bytes=15_000)

    assert_alike(cut, coldspot_json("plan", logs))
    assert cut["best"] == "agent's settings"


def test_a_trace_has_the_same_hit_rates(tmp_path):
    lines = [
        {
            "timestamp": 1_000 * at,
            "input_length": 512 * 100,
            "output_length": 9,
            "hash_ids": [1_000 * (at % 7) + block for block in range(100)],
        }
        for at in range(210)
    ]
    asked = "plan", write_lines(tmp_path / "trace.jsonl", lines[::-1]), "--replicas", 2

    cut = in_batches(*asked, batch_bytes=15_000)

    assert cut["capacity"] == coldspot_json(*asked)["capacity"]
    assert (cut["capacity"][0]["hit_rate"], cut["capacity"][-1]["hit_rate"]) == (0, 203 / 210)
