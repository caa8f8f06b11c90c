"""Prompts that are meant to differ. An A/B test costs a cold start a variant, a date one a day."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

from coldspot.link.edits import Edit, How, What
from coldspot.link.heads import head_of
from coldspot.link.loose import LooseApp, LooseStep, loose_body, loose_layout
from coldspot.link.tallies import Tallies, Tally

MOST_VARIANTS = 4
"""Of one prompt in a day. Each costs a cold start, so more add up."""
MOST_HEADS = 64
"""Bounds the memory: of a batch with more, the openings of each head are added to no other's."""
_HOUR, _HOURS_A_DAY = 3_600, 24

IsShared = Callable[[int], bool]
"""Given a hash of a head: whether several conversations open with it."""


def forgive_variants(app: LooseApp, tallies: Tallies) -> None:
    """Take the edits off the steps that open a few variants of the prompt, or one each day."""
    is_shared = _count_openings(app, tallies)
    alike: dict[tuple[What, str], list[LooseStep]] = defaultdict(list)
    for step in app.steps:
        if step.body and step.body.edits:
            for kind in {(edit.what, edit.subject) for edit in step.body.edits if _is_meant(edit)}:
                alike[kind].append(step)
    for kind, steps in alike.items():
        tally = _tally([step for step in steps if not step.is_neighbour], is_shared)
        if tallies.holds(_are_variants, tally, app.app, kind):
            for body in map(loose_body, steps):
                body.edits = [edit for edit in body.edits if (edit.what, edit.subject) != kind]


def _is_meant(edit: Edit) -> bool:
    """Nobody means to send the same content in another order or spelling."""
    return edit.how is How.OTHER and edit.what is not What.TOOL_ORDER


def _count_openings(app: LooseApp, tallies: Tallies) -> IsShared:
    openings = Counter[int]()
    for step in app.steps:
        if step.body and not step.previous:
            openings[_head(step)] += not step.is_neighbour
    if len(openings) > MOST_HEADS:
        return lambda head: _are_several(Tally(openings=openings[head]))
    verdicts = {
        head: tallies.count(_are_several, Tally(openings=count), app.app, head)
        for head, count in openings.items()
    }
    return lambda head: head in verdicts and verdicts[head]()


def _are_several(tally: Tally) -> bool:
    return tally["openings"] > 1


def _head(step: LooseStep | None) -> int:
    return hash(tuple([each.key for each in head_of(loose_layout(step))]))


def _tally(steps: Sequence[LooseStep], is_shared: IsShared) -> Tally:
    """The steps in each hour since 1970, and by name what speaks against them."""
    if any(step.previous or step.time is None for step in steps):
        return Tally(faults=1)
    tally = Tally(map(_hour, steps))
    for step in steps:
        closest = loose_body(step).closest
        assert closest
        tally["untimed"] += not closest.time
        tally["same day"] += _hour(closest) // _HOURS_A_DAY == _hour(step) // _HOURS_A_DAY
    heads = {_head(each) for step in steps for each in (step, loose_body(step).closest)}
    recur = len(heads) > len(steps) and all(map(is_shared, heads))
    tally["one-offs"] += bool(steps) and not recur
    return tally


def _hour(step: LooseStep) -> int:
    return int((step.time or 0) // _HOUR)


def _are_variants(tally: Tally) -> bool:
    """Whether the steps come once a day, or open a few variants that are each used again."""
    hours = sorted(each for each in tally if isinstance(each, int))
    steps, days = sum(tally[hour] for hour in hours), {hour // _HOURS_A_DAY for hour in hours}
    are_apart = all(later - earlier >= _HOURS_A_DAY / 2 for earlier, later in pairwise(hours))
    is_a_new_day = not (tally["untimed"] or (steps == 1 and tally["same day"]))
    come_daily = steps == len(hours) and are_apart and is_a_new_day
    recur = not tally["one-offs"] and steps <= MOST_VARIANTS * len(days)
    return not tally["faults"] and (come_daily or recur)
