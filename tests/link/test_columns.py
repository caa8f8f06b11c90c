"""What is linked as columns is what a walk through the calls gives, and few become objects."""

from random import Random

import numpy as np
import pytest

from coldspot.engine import judge
from coldspot.link import growth, link, order
from coldspot.link.tallies import Tallies
from coldspot.model.calls import Usage
from coldspot.model.table import CallTable
from tests.support.counted import CATALOG, call, loop

MODELS = ["claude-sonnet-5", "claude-sonnet-5", "gpt-5.4", "gemini-2.5-pro"]


def tangled_sessions(seed):
    """Sizes are round, so that calls often read what another than the last one held."""
    draw, calls = Random(seed), []
    for session in range(60):
        model, size, held, at = draw.choice(MODELS), 1_280, [0], draw.randrange(300)
        for _ in range(draw.randrange(1, 7)):
            size = max(1_280, size + 1_280 * draw.choice([1, 1, 1, 1, 2, 5, 0, -1]))
            read = min(size, draw.choice([held[-1], held[-1], draw.choice(held), 1_280]))
            write = (size - read) * (model.startswith("claude") and draw.random() < 0.8)
            at += draw.choice([0, 1, 2, 20, 400])
            calls.append(call(at, size - read - write, read, write, model=model, session=session))
            held.append(read + write or size)
    for each in calls:
        each.session = f"s{each.session}"
    return calls


def links(calls):
    steps, _ = link(CallTable.of(calls), CATALOG, Tallies({}))
    return [(step.number, step.time, step.previous and step.previous.number) for step in steps]


@pytest.mark.parametrize("seed", range(20))
def test_no_short_cut_changes_a_link_or_a_time(seed, monkeypatch):
    calls = tangled_sessions(seed)
    with_short_cuts = links(calls)

    monkeypatch.setattr(growth, "_goes_straight_on", lambda _, rows, *__: rows < 0)
    monkeypatch.setattr(order, "_may_be_mended", lambda steps, _: np.ones(len(steps), bool))

    assert with_short_cuts == links(calls)


@pytest.mark.parametrize("model", ["gemini-2.5-pro", "claude-sonnet-4-5", "deepseek-v4-pro", "x"])
def test_each_call_has_the_rates_of_its_own_size_and_hour(model):
    draw = Random(model)
    sizes = [1, 199_999, 200_000, 200_001, 272_001]
    times = [None, *(draw.randrange(-400 * 86_400, 0) for _ in range(40))]
    calls = [call(at, size, model=model) for at in times for size in sizes]

    steps, _ = link(CallTable.of(calls), CATALOG, Tallies({}))

    expected = [CATALOG.rates(each, each.usage.input) for each in calls]
    assert [step.rates for step in sorted(steps, key=lambda step: step.number)] == expected


def test_of_a_healthy_session_only_the_opening_becomes_an_object(monkeypatch):
    calls = [
        each
        for at in range(50)
        for each in loop(20, first=10_000 + 7 * at, start=60 * at, session=str(at))
    ]
    for each in calls:  # As a reader shares them.
        each.route, each.clues = calls[0].route, calls[0].clues
    made, make = [], CallTable.tolist
    monkeypatch.setattr(CallTable, "tolist", lambda *own: made.extend(new := make(*own)) or new)

    assert judge(calls, CATALOG).faults == []
    assert 50 <= len(made) < 100


def test_a_table_gives_back_the_calls_that_it_was_made_of():
    calls = [*tangled_sessions(0)[:9], call(None, 5, known=False, id="", parent="", first_byte=0.0)]
    calls[3].usage, calls[4].usage = None, Usage(1, 2, 3, 2, 4, lifetime_known=True)
    calls[5].labels, calls[6].origin = {"team": "é"}, "app.py:3"

    table = CallTable.of(calls)

    assert table.tolist() == calls
    assert table[np.array([9, 3, 5])].tolist() == [calls[9], calls[3], calls[5]]
