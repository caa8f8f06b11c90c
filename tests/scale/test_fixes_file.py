"""The fixes file of a cut log saves what `fix` promised, though its batches learn other rules."""

import json
from dataclasses import replace

import pytest
from pytest import approx

from coldspot.fixes.applying import Applier
from coldspot.fixes.file import read_fixes
from coldspot.model.calls import Sent
from coldspot.providers import Catalog
from tests.scale.test_cut import chats, without_sessions
from tests.support import fleets
from tests.support.batches import in_batches
from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.traffic import exchanges, rotated, write_log

APART = 200
"""Seconds between two releases of an app. Each has batches of its own."""


def through(file, traffic, risk):
    """The traffic as `run --fix` would have sent it."""
    entries = read_fixes(file)
    applier, fixed = Applier(entries, Catalog(), risk), []
    for request in traffic:
        [line] = exchanges([request])
        sent = Sent(line["url"], {}, json.dumps(request.body).encode())
        layout = applier.lay_out(sent)
        own = [entry for entry in entries if entry.matches(layout, {})]
        fixed.append(
            replace(request, body=json.loads(applier.apply(sent, layout, own).request.body))
        )
    return fixed


def release(number, change=None, count=4, **switches):
    traffic = without_sessions(
        chats(count, start=APART * number, **{"markers": "system+auto"} | switches)
    )
    return [replace(each, body=change(each)) for each in traffic] if change else traffic


def with_a_line(words, place):
    def change(request):
        [system] = request.body["system"]
        lines = system["text"].split("\n")
        lines.insert(place, words.format(seconds=1_790_000_000 + request.time))
        return request.body | {"system": [system | {"text": "\n".join(lines)}]}

    return change


def with_shuffled_keys(position):
    def change(request):
        tools = list(request.body["tools"])
        schema = tools[position]["input_schema"]
        keys = rotated(list(schema), len(request.body["messages"]) // 2)
        tools[position] = tools[position] | {"input_schema": {key: schema[key] for key in keys}}
        return request.body | {"tools": tools}

    return change


LOGS = {
    "a line that moves": lambda: (
        release(0, with_a_line("Request number: {seconds}", 3))
        + release(1, with_a_line("Your ticket: {seconds}", 9))
    ),
    "keys of other tools": lambda: (
        release(0, with_shuffled_keys(0)) + release(1, with_shuffled_keys(2))
    ),
    "a fault in one release": lambda: release(0) + release(1, tools="shuffled") + release(2),
    "markers that come": lambda: release(0, markers="none") + release(1),
}


@pytest.mark.parametrize("name", LOGS)
def test_the_file_pays_what_was_promised_and_what_the_whole_log_promises(name, tmp_path):
    traffic, file, requests = LOGS[name](), tmp_path / "fixes.toml", tmp_path / "fixed.jsonl"
    log = write_log(tmp_path / "log.jsonl", traffic)

    cut = in_batches("fix", log, "--output", file, "--requests", requests, batch_bytes=150_000)

    live = through(file, sorted(traffic, key=lambda request: request.time), "low")
    assert cut["saving_usd"] == approx(bill(traffic) - bill(live), rel=0.02)
    assert [each.body for each in fleets.repaired(requests, traffic)] == [e.body for e in live]
    assert cut["saving_usd"] >= 0.99 * coldspot_json("fix", log)["saving_usd"] > 0


def test_a_fix_that_no_file_can_hold_is_made_by_each_batch_beside_the_rules(tmp_path):
    traffic = release(0, reminder="deleted") + release(1, reminder="deleted", tools="shuffled")
    log, requests = write_log(tmp_path / "log.jsonl", traffic), tmp_path / "fixed.jsonl"

    cut = in_batches("fix", log, "--requests", requests, batch_bytes=150_000)

    assert {each["cause"] for each in cut["fixes"]} == {"block_removed", "tools_reordered"}
    paid = bill(traffic) - bill(fleets.repaired(requests, traffic))
    assert cut["saving_usd"] == approx(paid, rel=0.03)
