"""Calls that share no cache are judged apart, with the same result."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import msgspec
import pytest

from coldspot import diagnose
from coldspot.diagnose.partition import partition
from coldspot.logs import read
from coldspot.views import examine
from tests.diagnose.counted import CATALOG
from tests.support.traffic import agent_loop, write_log


def scoped(scope, traffic, **line):
    return [replace(request, scope=scope, line=line) for request in traffic]


@pytest.mark.parametrize(
    ("east", "west", "parts"),
    [
        (scoped("east", agent_loop(3)), scoped("west", agent_loop(3, seed=1)), 2),
        (scoped("east", agent_loop(6)[:3]), scoped("west", agent_loop(6)[3:]), 1),
        (
            scoped("east", agent_loop(3), session="s"),
            scoped("west", agent_loop(3, seed=1), session="s"),
            1,
        ),
    ],
    ids=["apart", "one conversation", "one session"],
)
def test_scopes_are_apart_unless_something_spans_them(tmp_path, east, west, parts):
    calls = read([write_log(tmp_path / "log.jsonl", east + west)]).calls

    assert len(partition(calls, range(6), CATALOG)) == parts


def test_workers_give_the_same_report(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnose, "WORTH_SENDING", 2)
    traffic = scoped("east", agent_loop(5, timestamp="system"))
    traffic += scoped("west", agent_loop(5, seed=1, start=3, reminder="deleted"))
    log = read([write_log(tmp_path / "log.jsonl", traffic)])

    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        apart, here = examine(log, CATALOG, executor), examine(log, CATALOG)

    assert len(here.report().findings) == 2
    assert msgspec.json.encode(apart.report()) == msgspec.json.encode(here.report())
    assert apart.explain() == here.explain()
