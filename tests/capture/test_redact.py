"""A log without content gives the findings of the log with it, and none of its words."""

import json
import re

import pytest
from pytest import approx

import coldspot
from coldspot.capture.exchange import Exchange
from coldspot.capture.logfile import KEY_FILE, LogFile
from tests.capture.clients import HELLO
from tests.causes.test_planted_faults import FAULTS
from tests.support.provider import Request
from tests.support.traffic import VOCABULARY, exchanges, message, prose, write_lines


@pytest.fixture
def hide(tmp_path):
    (tmp_path / KEY_FILE).write_text("k" * 64)
    return hider(tmp_path / "hidden.log")


def hider(path):
    log = LogFile(path, content=False)

    def hide(body, status=200):
        exchange = Exchange("", {}, json.dumps(body).encode())
        exchange.answered(status, {})
        return json.loads(b"".join(log.write(exchange).line)).get("request")

    return hide


def assert_same_findings(lines, hide, folder, **within):
    hidden = [line | {"request": hide(line["request"]), "content": False} for line in lines]
    full, without = (
        coldspot.analyze(write_lines(folder / "calls.jsonl", each)).findings
        for each in (lines, hidden)
    )
    assert [(f.cause, f.path, f.calls, f.saving_usd) for f in without] == [
        (f.cause, f.path, f.calls, approx(f.saving_usd, **within)) for f in full
    ]
    assert not any(f.example.was or f.example.now for f in without if f.cause != "setting_changed")
    return without, json.dumps(hidden)


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_keeps_its_block_cause_and_saving(name, hide, tmp_path):
    cause, path, generate, fault, _ = FAULTS[name]
    lines = list(exchanges(generate(**fault)))

    findings, text = assert_same_findings(lines, hide, tmp_path, rel=1e-3)

    assert [(finding.cause, finding.path) for finding in findings] == [(cause, path)]
    assert not [word for word in VOCABULARY if len(word) > 7 and word in text]


def test_real_recordings_keep_their_findings(hide, tmp_path, shared_data):
    found = 0
    for path in sorted(shared_data.glob("recordings/*/*.jsonl")):
        lines = list(map(json.loads, path.read_bytes().splitlines()))
        found += len(assert_same_findings(lines, hide, tmp_path, rel=0.02, abs=1e-4)[0])

    assert found > 10


TEXTS = {
    "no full stop": re.sub(r"\W+", " ", prose("run-on", 3000)),
    "one word over and over": "policy " * 3000,
    "one phrase over and over": "check the order and " * 1000,
    "a long word": "x" * 20_000,
    "Chinese": "".join(f"第{n}条规则必须在退款之前仔细核对订单。" for n in range(1500)),
    "JSON": json.dumps([{"id": n, "rule": prose(n, 10)} for n in range(300)]),
}


@pytest.mark.parametrize("shape", ["Now {0} {1}", "{1} now {0}", "Now {0} {1} id {0}"])
@pytest.mark.parametrize("name", TEXTS)
def test_a_stamp_changes_little_of_any_long_text(name, shape, hide):
    was, now = (hide({"system": shape.format(n, TEXTS[name])})["system"] for n in (998, 1001))

    assert was != now
    assert len(was) == approx(len(TEXTS[name]), rel=0.1)
    middle = slice(len(was) // 20, -len(was) // 20)
    assert was[middle] in now


@pytest.mark.parametrize("joint", ["\n", " ", ""])
def test_a_reminder_cut_from_a_string_is_still_a_removed_block(joint, hide, tmp_path):
    def turn(count):
        said = [prose(("said", n), 1000) for n in range(2 * count + 1)]
        said[-1] += f"{joint}<system-reminder>Keep the list short</system-reminder>"
        messages = [message(("user", "assistant")[n % 2], text) for n, text in enumerate(said)]
        body = HELLO | {"messages": messages, "cache_control": {"type": "ephemeral"}}
        return Request(body, 20 * count)

    lines = list(exchanges(map(turn, range(5))))

    findings, _ = assert_same_findings(lines, hide, tmp_path, rel=0.02)

    assert [finding.cause for finding in findings] == ["block_removed"]


@pytest.mark.parametrize(
    "stamp", ["09:0{}", "2026-12-1{}", "0000000{}-aaaa-bbbb-cccc-0123456789ab"]
)
def test_a_time_or_an_id_changes_only_its_own_part_of_a_sentence(stamp, hide):
    sentence = f"You work for the shop, as of {stamp} and until further notice"

    was, now = (hide({"system": sentence.format(n)})["system"] for n in (1, 2))

    assert was != now
    assert (was[:29], was[-25:]) == (now[:29], now[-25:])


def test_no_text_name_number_or_image_of_a_prompt_is_left(hide):
    data = {"type": "PRIVATE", "status": "PRIVATE", "PRIVATE": 8675309, "text": ["PRIVATE"]}
    source = {"type": "base64", "media_type": "image/png", "data": "PRIVATE" * 99}
    blocks = [
        {"type": "tool_use", "id": "PRIVATE", "name": "PRIVATE", "input": data},
        {"type": "tool_result", "content": [{"type": "image", "source": source}]},
        {"type": "text", "text": f"PRIVATE \ud800 {json.dumps(data)} PRIVATE"},
        {"type": "thinking", "thinking": "PRIVATE", "signature": "PRIVATE"},
        {"type": "image_url", "image_url": {"url": "https://example.com/PRIVATE"}},
        {"type": "novel", "payload": data, "PRIVATE key": 8675309},
        {"toolResult": {"content": [{"json": data}]}},
        {"functionCall": {"args": data}, "functionResponse": {"response": data}},
    ]
    body = {
        "system": "PRIVATE",
        "tools": [{"name": "PRIVATE", "description": "PRIVATE", "input_schema": data}],
        "messages": [{"role": "user", "content": blocks}],
        "input": [{"type": "function_call", "arguments": json.dumps(data)}],
        "text": {"format": {"type": "json_schema", "schema": data}},
        **dict.fromkeys(["metadata", "prompt", "prediction"], data),
        **dict.fromkeys(["user", "prompt_cache_key", "stop"], "PRIVATE"),
    }

    hidden = hide(body)

    assert not re.search("PRIVATE|8675309", json.dumps(hidden))
    assert hidden.keys() == body.keys()
    assert hidden["messages"][0]["content"][1]["content"][0]["source"]["media_type"] == "image/png"


def test_a_refused_request_is_left_out_since_its_field_names_could_be_content(hide):
    assert hide({"messages": [{"role": "user", "content": {"has_diabetes": True}}]}, 400) is None


def test_true_and_false_in_a_tools_input_cannot_be_told_by_length(hide):
    assert len({len(json.dumps(hide({"prompt": {"ill": ill}}))) for ill in (True, False)}) == 1


def test_hashes_agree_within_a_folder_and_nowhere_else(tmp_path):
    first, second, far = (hider(tmp_path / name)(HELLO) for name in ("a/1", "a/2", "b/1"))

    assert first == second != far
    assert (tmp_path / "a" / KEY_FILE).read_text() not in (tmp_path / "a/1").read_text()
