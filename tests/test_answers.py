"""`python -m benchmarks.answers` sees where two checkouts differ."""

import shutil

import pytest

from benchmarks import CHECKOUT
from benchmarks.answers.__main__ import compare
from benchmarks.answers.differences import TOTALS, differences
from tests.support.traffic import agent_loop, write_log

PLANTED = """
import os, sys

_main = main

def main():
    command, log = sys.argv[1:3]
    if command == "report" and log.endswith("raises"):
        raise KeyError("planted")
    if command == "report" and log.endswith("dies"):
        os._exit(9)
    if log.endswith("differs"):
        sys.argv[2] = log.replace("differs", "faulty")
    _main()
"""


def test_a_planted_difference_is_seen_beyond_crashes_and_kept_answers(tmp_path, capsys):
    other = tmp_path / "other"
    shutil.copytree(CHECKOUT / "src", other / "src")
    names = "raises", "dies", "differs", "same"
    logs = {name: write_log(tmp_path / name, agent_loop(4)) for name in names}
    write_log(tmp_path / "faulty", agent_loop(4, timestamp="system"))
    assert compare(logs, other, tmp_path) == 0
    assert capsys.readouterr().out == "Differences: 0, in 0 of 4 logs\n"

    with (other / "src/coldspot/cli/__init__.py").open("a") as file:
        file.write(PLANTED)

    assert compare(logs, other, tmp_path) > 0
    raises, dies, totals, finding, plan, *_, count = capsys.readouterr().out.splitlines()
    assert raises.startswith("raises: report crashed") and "KeyError('planted')" in raises
    assert dies == "dies: report crashed on the other side: exit status 9"
    assert totals.startswith("differs: totals:") and "cost_usd" in totals
    assert finding.startswith("differs: gone volatile_text at system[0]")
    assert plan.startswith("differs: plan: current_usd")
    assert count.endswith("in 3 of 4 logs")


def report(bill=100.0, **changed):
    finding = {"cause": "expired", "app": "shop", "place": "", "path": "system[0]", "calls": 3}
    finding |= {"cost_usd": 20.0, "saving_usd": 10.0, **changed}
    return {"totals": dict.fromkeys(TOTALS, 0) | {"cost_usd": bill}, "findings": [finding]}


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"bill": 100 + 1e-12, "saving_usd": 10.09}, None),
        ({"bill": 100.01}, "totals: cost_usd 100 -> 100.01 (+0.01%)"),
        ({"saving_usd": 10.2}, "saving_usd 10 -> 10.2 (+2%)"),
        ({"cost_usd": None}, "cost_usd 20 -> None"),
        ({"calls": 6}, "calls 3 -> 6 (+100%)"),
        ({"path": "tools[1]"}, "path 'system[0]' -> 'tools[1]'"),
    ],
)
def test_only_dollars_that_are_not_the_bill_may_move_and_by_a_hundredth(changed, expected):
    lines = differences("report", report(), report(**changed))

    assert [line.removeprefix("expired at system[0] in 'shop': ") for line in lines] == (
        [expected] if expected else []
    )
