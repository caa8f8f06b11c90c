"""What one trial has made serves the next, and changes no bill."""

from itertools import combinations
from random import Random

from coldspot.engine import judge
from coldspot.engine.offers import fixes, remedies
from coldspot.logs import read
from coldspot.providers import Catalog
from coldspot.remedies import editions
from coldspot.remedies.trial import Trial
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
    [verdict] = judge(read([str(write_log(log, traffic))]).calls, Catalog()).apps.values()
    return verdict.traffic, verdict.rewrites


def test_a_bill_does_not_depend_on_the_trials_before_it(log):
    traffic, taken = judged(log)
    sets = [remedies(some) for size in range(1, 7) for some in combinations(taken, size)]
    Random(0).shuffle(sets)
    trial = Trial(traffic)

    bills = [tuple(trial.costs(some)) for some in sets]

    assert len(set(bills)) > editions.MOST_KEPT
    assert bills == [tuple(Trial(traffic).costs(some)) for some in sets]


def test_a_conversation_is_not_made_again_for_a_fix_that_left_it_alone(log):
    traffic, taken = judged(log)
    [moving] = (offer for offer in taken if offer.fault.cause == "volatile_text")
    replayer = Trial(traffic).replayer

    with_it = replayer.requests(fixes(taken))
    without = replayer.requests(fixes(each for each in taken if each is not moving))

    remade = [new.step for old, new in zip(with_it, without, strict=True) if new is not old]
    stamped = replayer.steps[0].conversation
    assert remade == [step for step in replayer.steps if step.conversation == stamped]


def test_keys_get_their_usual_order_so_that_healthy_conversations_stay_as_they_are(log):
    faults = [{"keys": "arguments"}, {}, {}, {}]
    traffic = [
        request
        for seed, fault in enumerate(faults)
        for request in agent_loop(8, seed=seed, start=7 * seed, **fault)
    ]
    [verdict] = judge(read([str(write_log(log, traffic))]).calls, Catalog()).apps.values()
    sorting = [offer for offer in verdict.rewrites if offer.fault.cause == "keys_reordered"]

    rewritten = Trial(verdict.traffic).replayer.rewrites(fixes(sorting))

    assert {step.conversation for step in rewritten} == {0}
