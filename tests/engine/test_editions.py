"""What one trial has made serves the next, and changes no bill."""

from itertools import combinations
from random import Random

from coldspot.engine import editions, judge
from coldspot.engine.trial import Trial, fixes_of
from coldspot.logs import read
from coldspot.providers import Catalog
from tests.support.traffic import agent_loop, write_log

FAULTS = [
    {"timestamp": "system", "reminder": "deleted"},
    {"tools": "shuffled", "keys": "arguments"},
    {"markers": "system"},
    {},
]


def judged(log):
    traffic = [
        request
        for seed, fault in enumerate(FAULTS)
        for request in agent_loop(5, seed=seed, start=7 * seed, **fault)
    ]
    verdicts = judge(read([str(write_log(log, traffic))]).calls, Catalog())
    [case] = verdicts.cases
    return case, verdicts.replay


def test_a_bill_does_not_depend_on_the_trials_before_it(log):
    case, whole = judged(log)
    sets = [fixes_of(some) for size in range(1, 7) for some in combinations(case.taken, size)]
    Random(0).shuffle(sets)
    trial = Trial(case, whole)

    bills = [trial.bill(fixes).usages for fixes in sets]

    assert len(set(map(tuple, bills))) > editions.MOST_KEPT
    assert bills == [Trial(case, whole).bill(fixes).usages for fixes in sets]


def test_a_conversation_is_not_made_again_for_a_fix_that_left_it_alone(log):
    case, whole = judged(log)
    [moving] = (remedy for remedy in case.taken if remedy.fault.cause == "volatile_text")
    trial = Trial(case, whole)

    with_it = trial.requests(fixes_of(case.taken))
    without = trial.requests(fixes_of(each for each in case.taken if each is not moving))

    remade = [new.step for old, new in zip(with_it, without, strict=True) if new is not old]
    stamped = trial.steps[0].conversation
    assert remade == [step for step in trial.steps if step.conversation == stamped]
