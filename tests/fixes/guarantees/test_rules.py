"""On any app, a fix keeps the six rules and stays within the risk that was asked for."""

import json
import os
from dataclasses import replace

import pytest

from tests.fixes.guarantees.made_up.apps import RARE_APPS, draw_app
from tests.fixes.guarantees.made_up.conversations import conversations, graders
from tests.fixes.guarantees.oracle import RISKS, breaches
from tests.fixes.guarantees.ways_in import learn, send_live, write_log

QUICK, HEAVY = range(11), range(11, 110)


def seeds():
    """Those of FIX_SEEDS, such as "1000-1500" or "1234", if it is set."""
    if asked := os.environ.get("FIX_SEEDS"):
        first, _, last = asked.partition("-")
        return range(int(first), int(last or first) + 1)
    return [*QUICK, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in HEAVY)]


def judge(way, risk, calls, bodies):
    """Each breach, with where it happened."""
    for name in dict.fromkeys(call.conversation for call in calls):
        own = [pair for pair in zip(calls, bodies, strict=True) if pair[0].conversation == name]
        requests = [(call.body, call.spots, body) for call, body in own]
        if all(json.dumps(sent) == json.dumps(arrived) for sent, _, arrived in requests):
            continue
        for breach in breaches(own[0][0].facts, requests, risk):
            yield f"{way} at risk {risk}, {name}", breach


def all_breaches(app, folder):
    logged = conversations(app, range(1, 5 if app.calls > 1 else 9))
    unseen = [
        # A model may think live, though it never did in the log.
        *conversations(replace(app, thinks=app.may_think), [11]),
        *conversations(app, [12], is_hostile=True),
        *graders(app),
    ]
    log = write_log(folder, logged)
    for at, risk in enumerate(RISKS):
        learnt = learn(log, risk)
        stated = [fix["quality_risk"] for fix in learnt.promise["fixes"]]
        highest = max(stated, key=RISKS.index, default="none")
        assert RISKS.index(highest) <= at, f"seed {app.seed}: `fix --risk {risk}` offers {stated}"
        yield from judge(f"`fix --risk {risk} --requests`", highest, logged, learnt.repaired)
        # A file that was written at one risk is also run at each lower one.
        for allowed in RISKS[: at + 1]:
            bodies = send_live(learnt.file, allowed, unseen)
            yield from judge(f"the file of `fix --risk {risk}`, live", allowed, unseen, bodies)


def assert_no_breach(app, name, folder):
    firsts = {}
    for where, breach in all_breaches(app, folder):
        firsts.setdefault(breach.rule, f"{name}, {where}, {breach}")
    if firsts:
        pytest.fail("\n\n".join([*firsts.values(), str(app), f"Files: {folder}"]), pytrace=False)


@pytest.mark.parametrize("seed", seeds())
def test_a_drawn_app(seed, tmp_path):
    assert_no_breach(draw_app(seed), f"seed {seed}", tmp_path)


@pytest.mark.parametrize("name", RARE_APPS)
def test_a_rare_app(name, tmp_path):
    assert_no_breach(RARE_APPS[name], name, tmp_path)
