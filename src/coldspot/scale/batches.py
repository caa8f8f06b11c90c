"""Judge the sample of each app that is cut, and then every batch with its sample's choices."""

import gc
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from coldspot.engine import NO_CHOICES, Choices, Verdicts, judge
from coldspot.logs.found import Notes
from coldspot.logs.inventory import Inventory
from coldspot.providers import Catalog
from coldspot.scale.parcels import unpack
from coldspot.scale.places import Cut
from coldspot.scale.shuffle import Shuffle
from coldspot.scale.workers import Workers

Result = TypeVar("Result")


class Judging(NamedTuple):
    """What a worker needs for any batch."""

    catalog: Catalog
    hearsay: Mapping[str, int]
    each_cassette: bool


def judge_batches(
    cut: Cut,
    judging: Judging,
    take: Callable[[Verdicts], Result],
    inventory: Inventory,
    shuffle: Shuffle,
    workers: Workers,
) -> Iterator[Result]:
    """What `take` makes of each batch that has a call, in their order."""
    samples = [(cut.batches + at, NO_CHOICES) for at in range(cut.samples)]
    judged = shuffle.map(partial(judge_batch, judging, _choices), samples)
    choices = {
        sample: chosen or NO_CHOICES
        for sample, (chosen, _) in enumerate(
            workers.counted("Choosing fixes", judged, len(samples)), cut.batches
        )
    }

    jobs = [
        (batch, choices[cut.sample_of[batch]] if batch in cut.sample_of else NO_CHOICES)
        for batch in range(cut.batches)
    ]
    results, has_calls = shuffle.map(partial(judge_batch, judging, take), jobs), False
    for result, notes in workers.counted("Judging", results, len(jobs)):
        inventory.notes.extend(notes)
        if result is not None:
            has_calls = True
            yield result
    if not has_calls:
        raise inventory.nothing_read()


def judge_batch(
    judging: Judging, take: Callable[[Verdicts], Result], parcels: list[bytes], choices: Choices
) -> tuple[Result | None, Notes]:
    """What `take` makes of one batch, or None if it has no call of its own; and its notes."""
    gc.collect()  # For what the batch before left in cycles.
    calls, numbers, neighbours, notes = unpack(parcels, judging.hearsay, judging.each_cassette)
    if len(calls) == len(neighbours):
        return None, notes
    return take(judge(calls, judging.catalog, choices, neighbours, numbers)), notes


def _choices(verdicts: Verdicts) -> Choices:
    return verdicts.choices
