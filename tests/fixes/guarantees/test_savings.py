"""To do nothing would keep every rule. So: at the default risk, common faults are still mended."""

from dataclasses import replace

import pytest

from tests.fixes.guarantees.made_up.apps import App, Change
from tests.fixes.guarantees.made_up.conversations import conversations
from tests.fixes.guarantees.made_up.routes import ROUTES
from tests.fixes.guarantees.made_up.texts import LANGUAGES
from tests.fixes.guarantees.ways_in import learn, send_live, write_log
from tests.support.provider import bill

LOGGED, UNSEEN = range(1, 4), range(11, 14)
MENDED = 0.9
"""The share of the fault's cost that a fix must win back. A marker before a clock wins far less."""
QUICK = ("Messages, Opus", "Chat, GPT-5.4", "Responses", "Converse, Sonnet", "Gemini")
BILLED = [name for name, route in ROUTES.items() if not route.is_chained]
MARKED = [name for name in BILLED if "claude" in ROUTES[name].model or "5.6" in ROUTES[name].model]


def routes(names):
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.heavy) for name in names]


def healthy_app(route, **traits):
    seed = list(ROUTES).index(route)
    return App(seed, route, list(LANGUAGES)[seed % len(LANGUAGES)], calls=5, **traits)


def requests(calls, bodies=None):
    bodies = bodies or [call.body for call in calls]
    return [replace(call.request, body=body) for call, body in zip(calls, bodies, strict=True)]


def assert_pays(promise, calls, bodies):
    saved = bill(requests(calls)) - bill(requests(calls, bodies))
    # The promise allows for an automatic cache's misses, and the tests' own never misses.
    least = 0.7 if calls[0].request.terms.cache == "automatic" else 0.95
    assert least * saved <= promise["saving_usd"] <= 1.05 * saved


def assert_mended(calls, bodies, healthy_calls):
    before = bill(requests(calls))
    at_stake = before - bill(requests(healthy_calls))
    assert at_stake > 0.02 * before, "the fault costs too little to tell"
    assert before - bill(requests(calls, bodies)) >= MENDED * at_stake


def assert_mended_live(healthy, faulty, folder):
    logged, unseen = conversations(faulty, LOGGED), conversations(faulty, UNSEEN)
    learnt = learn(write_log(folder, logged), "low")
    assert_pays(learnt.promise, logged, send_live(learnt.file, "low", logged))
    assert_mended(unseen, send_live(learnt.file, "low", unseen), conversations(healthy, UNSEEN))


@pytest.mark.parametrize("route", routes(BILLED))
def test_a_clock_is_mended_live(route, tmp_path):
    """In a tool loop too, where the route takes a closing system message."""
    loops = ROUTES[route].takes_closing_system
    app = healthy_app(route, has_tools=loops, calls_tools=loops)
    assert_mended_live(app, replace(app, changes=(Change("time"),)), tmp_path)


@pytest.mark.parametrize("route", routes(BILLED))
def test_shuffled_tools_are_mended_live(route, tmp_path):
    app = healthy_app(route, has_tools=True, calls_tools=True)
    assert_mended_live(app, replace(app, quirks=frozenset({"tool order"})), tmp_path)


@pytest.mark.parametrize("route", routes(MARKED))
def test_missing_markers_are_mended_live(route, tmp_path):
    app = healthy_app(route, has_tools=True, calls_tools=True)
    assert_mended_live(app, replace(app, markers="none"), tmp_path)


@pytest.mark.parametrize("route", routes(MARKED))
def test_a_deleted_reminder_is_mended_in_the_repaired_log(route, tmp_path):
    app = healthy_app(route)
    logged = conversations(replace(app, quirks=frozenset({"reminder"})), LOGGED)
    learnt = learn(write_log(tmp_path, logged), "low")
    assert_pays(learnt.promise, logged, learnt.repaired)
    assert_mended(logged, learnt.repaired, conversations(app, LOGGED))
