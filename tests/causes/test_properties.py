"""What holds for any mix of faults."""

import json
import random
from itertools import pairwise

import pytest
from pytest import approx

import coldspot
from tests.support.traffic import agent_loop, exchanges, lone_calls, questions, write_lines

SWITCHES = {
    "markers": ["none", "system", "last", "system+auto"],
    "ttl": ["1h"],
    "pause": [420, 4000],
    "notes": [25],
    "timestamp": ["system", "last"],
    "status": ["head"],
    "reminder": ["deleted", "kept"],
    "thinking": ["dropped", "kept"],
    "tools": ["shuffled", "changing"],
    "keys": ["schemas", "arguments"],
    "ids": ["regenerated"],
    "history": ["edited", "window"],
    "effort": ["changing"],
}


def mixed_traffic(seed):
    draw = random.Random(seed)
    traffic = questions(draw.randint(0, 3), start=0.5, tokens=3000)
    traffic += lone_calls(draw.randint(0, 6), start=1.5, tokens=1000)
    for i in range(3):
        names = draw.sample(sorted(SWITCHES), draw.randint(0, 3))
        switches = {name: draw.choice(SWITCHES[name]) for name in names}
        shape = {"app": draw.randint(0, 1), "result_tokens": 400, "user_every": 4}
        traffic += agent_loop(draw.randint(2, 9), seed=i, start=3 * i + 3, **shape, **switches)
    return traffic


@pytest.mark.parametrize("seed", range(25))
def test_findings_add_up_and_never_exceed_the_bill(seed, report_of):
    report = report_of(mixed_traffic(seed))
    savings = [finding.saving_usd for finding in report.findings]

    assert sum(savings) == approx(report.totals.saving_usd)
    assert all(saving >= 0 for saving in savings)
    assert report.totals.saving_usd < report.totals.cost_usd - report.totals.output * 20e-6
    assert len({finding.id for finding in report.findings}) == len(savings)


@pytest.mark.parametrize("seed", range(10))
def test_shuffling_timed_lines_changes_nothing(seed, log):
    def verdict(lines):
        report = coldspot.analyze(write_lines(log, lines))
        found = [(f.id, f.path, f.calls, round(f.saving_usd, 9)) for f in report.findings]
        return found, report.totals.conversations, report.replay

    lines = list(exchanges(mixed_traffic(seed)))

    assert verdict(random.Random(seed).sample(lines, len(lines))) == verdict(lines)


@pytest.mark.parametrize("seed", range(10))
def test_appending_a_turn_never_makes_a_break(seed):
    draw = random.Random(seed)
    traffic = agent_loop(
        6,
        seed=seed,
        markers=draw.choice(SWITCHES["markers"]),
        user_every=draw.randint(0, 3),
        notes=draw.randint(0, 5),
        thinking=draw.choice([None, "kept"]),
        reminder=draw.choice([None, "kept"]),
    )

    for previous, following in pairwise(traffic):
        assert coldspot.first_break(previous.body, following.body, strict=True) is None


@pytest.mark.parametrize("seed", range(30))
def test_requests_that_lose_a_part_or_a_turn_are_still_judged(seed, log):
    draw = random.Random(seed)
    lines = json.loads(json.dumps(list(exchanges(mixed_traffic(seed)))))
    for body in (line["request"] for line in draw.choices(lines, k=15)):
        body.pop(draw.choice(["tools", "system", "cache_control"]), None)
        del body["messages"][draw.randint(1, 12) :]

    totals = coldspot.analyze(write_lines(log, lines)).totals

    assert totals.calls == len(lines)
    assert 0 <= totals.saving_usd < totals.cost_usd
