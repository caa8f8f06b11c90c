"""A baseline that version 1 made of two apps, which it took for one. Never edit it."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.capture.commands import run
from tests.support.traffic import agent_loop, lone_calls, write_log

pytestmark = pytest.mark.usefixtures("project")

BASELINE = Path(__file__).parent / "baseline-v1-two-apps.json"
TWO_APPS = [
    request
    for app in (0, 1)
    for request in agent_loop(5, timestamp="system", app=app, seed=app, start=7 * app)
]


def check(traffic):
    return run("check", write_log(Path("calls.jsonl"), traffic), "--baseline", BASELINE)


def test_it_passes_where_its_finding_is_now_one_for_each_app():
    result = check(TWO_APPS)

    assert result.exit_code == 0
    assert "0 new findings" in result.stdout


def test_it_covers_its_fault_in_another_app_on_another_day():
    third = agent_loop(5, timestamp="system", app=2, seed=2)

    assert check([replace(r, time=r.time + 86_400) for r in TWO_APPS + third]).exit_code == 0


@pytest.mark.parametrize(
    ("cause", "switches"),
    [
        ("tools_changed", {"tools": "changing"}),
        ("no_marker", {"markers": "none"}),
        ("marker_too_early", {"markers": "system"}),
    ],
)
def test_it_fails_a_new_fault_though_the_hit_rate_is_no_worse(cause, switches):
    result = check(TWO_APPS + agent_loop(8, app=3, seed=3, **switches))

    assert result.exit_code == 1
    assert cause in result.stdout


def test_what_only_this_version_may_see_is_a_note():
    result = check(TWO_APPS + agent_loop(30, app=3, seed=3) + lone_calls(6))

    assert result.exit_code == 0
    assert "Renew the baseline" in result.stdout
