"""Each threshold of a change, from both sides, on hours that are made by hand."""

import random
from collections import Counter
from itertools import combinations, pairwise

import pytest

from coldspot.views.changes.hours import HOUR, CallKind, Hour, Sample
from coldspot.views.changes.labels import new_values
from coldspot.views.changes.levels import levels
from coldspot.views.changes.pelt import Series, pelt

MONDAY = 4 * 24 * HOUR


def hour(rate, count=200, **labels):
    sample = {CallKind.CONTINUES: Sample(count, rate * count)}
    named = Counter({("release", value): n for value, n in labels.items()})
    return Hour(1000, round(1000 * rate), conversations=count, samples=sample, labels=named)


def daily(rates, count=200):
    return {MONDAY + day * 24 * HOUR: hour(rate, count) for day, rate in enumerate(rates)}


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [(0.8, 0.71, 1), (0.8, 0.69, 2), (0.95, 0.91, 1), (0.95, 0.89, 2), (0.89, 0.83, 1)],
)
def test_a_shift_is_ten_points_or_five_from_a_high_rate(before, after, found):
    assert len(levels(daily([before] * 7 + [after] * 4, count=5000))) == found


@pytest.mark.parametrize(("count", "found"), [(14, 1), (15, 2)])
def test_a_shift_must_be_beyond_chance(count, found):
    """A G-test of 90% against 50%, on two days each, gives 0.814 for each conversation of a day."""
    assert len(levels(daily([0.9, 0.9, 0.5, 0.5], count))) == found


def test_an_app_whose_days_differ_widely_needs_a_larger_shift():
    steady, restless = [0.8, 0.8] * 6, [0.95, 0.65] * 6

    assert len(levels(daily([*steady, 0.6, 0.6]))) == 2
    assert len(levels(daily([*restless, 0.6, 0.6]))) == 1


@pytest.mark.parametrize(("length", "found"), [(17, 1), (18, 3)])
def test_a_level_lasts_eighteen_hours(length, found):
    start = 7 * 24 + 16
    hours = {MONDAY + n * HOUR: hour(0.1 if 0 <= n - start <= length else 0.9) for n in range(288)}

    assert len(levels(hours)) == found


@pytest.mark.parametrize(("bad_days", "found"), [(2, 1), (3, 3)])
def test_a_level_has_three_conversations(bad_days, found):
    hours = daily([1] * 7 + [0] * bad_days + [1] * 7)
    hours = {start: own if own.read else hour(0, 1) for start, own in hours.items()}

    assert len(levels(hours)) == found


def test_a_dip_on_every_weekend_is_no_change():
    assert len(levels(daily(([0.9] * 5 + [0.5] * 2) * 3))) == 1


def named(*counts, cut):
    hours = {n * 24 * HOUR: hour(0, sum(own.values()), **own) for n, own in enumerate(counts)}
    return new_values(hours, list(hours)[:cut], list(hours)[cut:])


@pytest.mark.parametrize(("users", "found"), [(39, {}), (40, {"release": "new"})])
def test_a_new_value_reaches_two_conversations_in_five(users, found):
    assert named({"old": 100}, {"old": 100 - users, "new": users}, cut=1) == found


@pytest.mark.parametrize(("early", "found"), [(9, {"release": "new"}), (11, {})])
def test_it_was_rare_in_the_level_before(early, found):
    assert named({"old": 100 - early, "new": early}, {"new": 100}, cut=1) == found


@pytest.mark.parametrize(("early", "found"), [(33, {"release": "new"}), (34, {})])
def test_it_was_uncommon_just_before(early, found):
    assert named({"old": 900}, {"old": 100 - early, "new": early}, {"new": 100}, cut=2) == found


@pytest.mark.parametrize(("without", "found"), [(3, {"release": "new"}), (4, {})])
def test_it_shows_within_four_conversations(without, found):
    assert named({"old": 100}, {"old": without}, {"new": 100}, cut=1) == found


@pytest.mark.parametrize("seed", range(10))
def test_pelt_finds_the_best_of_all_cuts(seed):
    draw = random.Random(seed)
    series = Series([[(9, 9 * draw.random()), (4, 4 * draw.random())] for _ in range(9)])

    def price(cuts):
        return sum(series.cost(*pair) + 3 for pair in pairwise(cuts))

    every = ([0, *some, 9] for n in range(9) for some in combinations(range(1, 9), n))
    assert pelt(series, range(10), 3) == min(every, key=price)
