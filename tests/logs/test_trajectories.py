"""The logs of benchmark runs: mini-swe-agent, Harbor's ATIF and Inspect AI."""

import json
import random
import sys

import pytest

from coldspot.logs import read
from coldspot.model.calls import InputError, Usage
from tests.logs.samples import (
    CLAUDE,
    GPT,
    TURNS,
    atif,
    claude_code,
    cline_cli,
    inspect_ai,
    inspect_event,
    lines,
    mini_swe_agent,
    save,
    turns,
)

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

FIRST, SECOND, THIRD = TURNS


def joined(document, key):
    return document(FIRST) | {key: [document(turn)[key][0] for turn in TURNS]}


@pytest.mark.parametrize(
    ("document", "key", "agent"),
    [
        (mini_swe_agent, "messages", "mini-swe-agent"),
        (atif, "steps", "Claude Code"),
        (cline_cli, "messages", "Cline"),
    ],
)
def test_a_trajectory_is_one_conversation_and_a_bad_step_is_named(log_of, document, key, agent):
    run = joined(document, key)
    run[key].insert(1, "junk")
    text = json.dumps(run, indent=1)

    log = log_of(text)

    assert turns(log) == TURNS
    assert [call.parent for call in log.calls] == ["", *(call.id for call in log.calls[:2])]
    assert {call.route.agent for call in log.calls} == {agent}
    line = text.splitlines().index('  "junk",') + 1
    assert f"log:{line}: skipped" in log.warnings[0]


def test_mini_swe_agent_2_counts_unparsed_replies_and_bare_responses(log_of):
    unparsed = mini_swe_agent(FIRST)["messages"][0] | {"role": "user"}
    observation = {"type": "function_call_output", "extra": {"timestamp": SECOND.time}}
    usage = {"input_tokens": SECOND.input, "output_tokens": SECOND.output}
    usage["input_tokens_details"] = {"cached_tokens": SECOND.read}
    response = {"object": "response", "model": GPT, "usage": usage}
    response["extra"] = {"timestamp": SECOND.time + 30}
    run = {"trajectory_format": "mini-swe-agent-1.1", "info": {"model_stats": {"api_calls": 3}}}

    log = log_of(lines([run | {"messages": [unparsed, observation, response]}]))

    assert turns(log) == [FIRST, SECOND]
    assert "made 3 calls, but only 2" in log.warnings[0]


@pytest.mark.parametrize(
    "extra",
    [
        {"cache_creation_input_tokens": 100},
        {"prompt_tokens_details": {"cache_creation_tokens": 100}},
    ],
)
def test_atifs_writes_are_inside_its_input(log_of, extra):
    run = atif(SECOND)
    run["steps"][0]["metrics"]["extra"] = extra

    [call] = log_of(lines([run])).calls

    assert call.usage == Usage(SECOND.uncached - 100, SECOND.read, 100, 0, SECOND.output)


def test_atif_leaves_out_copied_steps_and_totals_and_reads_its_sub_agents(log_of):
    copied = atif(FIRST)["steps"][0] | {"is_copied_context": True}
    summed = atif(SECOND)["steps"][0] | {"llm_call_count": 4}
    run = atif(FIRST) | {"steps": [copied, summed], "final_metrics": {"total_prompt_tokens": 10**6}}
    run["subagent_trajectories"] = [atif(THIRD) | {"session_id": None}]

    log = log_of(lines([run]))

    outer, inner = log.calls
    assert turns(log) == [SECOND, THIRD]
    assert (outer.clues.summed, inner.clues.summed) == (True, False)
    assert (inner.session, inner.parent) == ("s", "")
    assert inner.task != outer.task


def test_atif_beside_the_agents_own_log_counts_once_in_each_trial(tmp_path):
    for trial in "ab":
        run = joined(atif, "steps") | {"session_id": f"converted {trial}"}
        save(tmp_path / trial / "agent/trajectory.json", run)
    save(tmp_path / "b/agent/sessions/s.jsonl", *map(claude_code, TURNS[:2]))

    log = read([tmp_path])

    assert turns(log) == sorted(TURNS * 2)
    assert sum(call.file.endswith("s.jsonl") for call in log.calls) == 2
    assert "2 duplicate record(s) merged" in log.warnings[0]


def evaluation(*events, **sample):
    return lines([inspect_ai(FIRST) | {"samples": [{"id": 1, "events": events} | sample]}])


@pytest.mark.parametrize(
    ("total", "uncached", "output"), [(1050, 600, 50), (1450, 1000, 50), (1080, 600, 80)]
)
def test_inspects_total_tells_what_its_counts_hold(log_of, total, uncached, output):
    usage = {"input_tokens": 1000, "input_tokens_cache_read": 400, "output_tokens": 50}
    usage |= {"reasoning_tokens": 30, "total_tokens": total}

    [call] = log_of(evaluation(inspect_event(FIRST, output={"usage": usage}))).calls

    assert call.usage == Usage(uncached, 400, output=output)


def test_inspects_own_cache_and_failures_are_no_calls_and_its_graders_are(log_of):
    events = [
        inspect_event(FIRST),
        inspect_event(FIRST, cache="read"),
        inspect_event(FIRST, output={}, error="overloaded"),
        {"event": "tool", "events": [inspect_event(SECOND)]},
        {"event": "span_begin", "id": "a", "type": "scorer", "name": "judge"},
        {"event": "span_begin", "id": "b", "parent_id": "a"},
        inspect_event(THIRD, span_id="b"),
    ]

    log = log_of(evaluation(*events))

    assert (turns(log), log.warnings) == (TURNS, [])
    assert [call.labels["agent"] for call in log.calls] == ["main", "main", "judge"]
    assert log.calls[0].task != log.calls[2].task


def pooled(attachments):
    call = {"request": {"model": CLAUDE}, "call_refs": [[0, 1], [2, 3]], "call_key": "messages"}
    pool = [{"role": "user", "content": text} for text in ("attachment://a", "unused", "Why?")]
    event = inspect_event(FIRST, call=call)
    return evaluation(event, events_data={"calls": pool}, attachments=attachments)


def test_inspects_request_is_put_together_from_its_pool_and_attachments(log_of):
    [call] = log_of(pooled({"a": "A long text"})).calls

    assert [b.text for part in call.prompt.parts for b in part.blocks] == ["A long text", "Why?"]
    assert call.prompt.faithful


def test_a_request_that_inspect_did_not_keep_whole_is_not_replayed(log_of):
    [lost] = log_of(pooled({})).calls
    [cut] = log_of(pooled({"a": "<base64-data-removed>"})).calls

    assert (lost.prompt, lost.usage.input, cut.prompt.faithful) == (None, FIRST.input, False)


def archive(path, method, header="header.json"):
    with zipfile.ZipFile(path, "w", method) as packed:
        packed.writestr(header, json.dumps({"eval": inspect_ai(FIRST)["eval"]}))
        for epoch, turn in enumerate(TURNS):
            sample = inspect_ai(turn)["samples"][0] | {"epoch": epoch}
            packed.writestr(f"samples/1_epoch_{epoch}.json", json.dumps(sample))
    return path


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
@pytest.mark.parametrize(
    ("name", "header"), [("a.eval", "header.json"), ("a", "_journal/start.json")]
)
def test_inspects_archive_has_a_session_for_each_sample_and_epoch(tmp_path, method, name, header):
    log = read([archive(tmp_path / name, method, header)])

    assert (turns(log), log.warnings) == (TURNS, [])
    assert len({call.session for call in log.calls}) == 3
    assert log.calls[0].labels["project"] == "quiz"


def test_damage_to_inspects_archive_is_told_of(tmp_path):
    path = archive(tmp_path / "a.eval", zipfile.ZIP_ZSTANDARD)
    content, chance = path.read_bytes(), random.Random(0)
    members = content.index(b"PK\1\2")
    for at in chance.sample(range(2, members), 50):
        path.write_bytes(content[:at] + b"\xff" + content[at + 1 :])
        log = read([path])
        assert turns(log) == TURNS or (len(log.calls), log.skipped_records) == (2, 1), at

    path.write_bytes(content[:members])
    with pytest.raises(InputError, match="cut off"):
        read([path])
