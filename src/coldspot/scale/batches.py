"""Judge the sample of each app that is cut, and then every batch with its sample's choices."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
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
Take = Callable[[Verdicts], Result]
"""What a command takes from a judged batch. It runs on a worker."""


class ReadingOptions(NamedTuple):
    each_cassette: bool = False
    """Equal cassettes all count, so that one's exemption covers no other."""
    bodies: bool = False
    """Calls keep their requests as they were sent."""


class Judging(NamedTuple):
    """What a worker needs for any batch."""

    catalog: Catalog
    source_ranks: Mapping[str, int]
    each_cassette: bool


class OneBatch:
    """A log that fits in memory."""

    is_cut = False

    def __init__(self, verdicts: Verdicts, notes: Notes) -> None:
        self._verdicts, self.notes = verdicts, notes

    def judge(self, take: Take[Result]) -> Iterator[Result]:
        return self.judge_again("Judging", [take])

    def judge_again(self, stage: str, takes: Sequence[Take[Result] | None]) -> Iterator[Result]:
        return (take(self._verdicts) for take in takes if take)

    def judge_samples(self, stage: str, take: Take[Result]) -> list[Result]:
        return []


class ManyBatches:
    """A log whose batches have been dealt. A batch is judged as its turn comes."""

    is_cut = True

    def __init__(
        self, cut: Cut, judging: Judging, inventory: Inventory, shuffle: Shuffle, workers: Workers
    ) -> None:
        self._cut, self._judging, self._inventory = cut, judging, inventory
        self._shuffle, self._workers = shuffle, workers
        self.notes = inventory.notes
        """What reading left out. They are whole once each batch has been judged."""
        self._judged: list[tuple[int, Choices]] = []

    def judge(self, take: Take[Result]) -> Iterator[Result]:
        """What `take` makes of each batch that has a call, in their order."""
        choices, sample_of = self._of_samples("Choosing fixes", _choices), self._cut.sample_of
        jobs = [
            (batch, (choices.get(sample_of.get(batch, -1), NO_CHOICES), take))
            for batch in range(self._cut.batches)
        ]
        results = self._run("Judging", jobs)
        for (result, notes), (batch, (chosen, _)) in zip(results, jobs, strict=True):
            self.notes.extend(notes)
            if result is not None:
                self._judged.append((batch, chosen))
                yield result
        self._workers.rest()
        if not self._judged:
            raise self._inventory.nothing_read()

    def judge_again(self, stage: str, takes: Sequence[Take[Result] | None]) -> Iterator[Result]:
        """With one function for each result of `judge`, or None to pass over that batch."""
        pairs = zip(self._judged, takes, strict=True)
        jobs = [(batch, (choices, take)) for (batch, choices), take in pairs if take]
        return (result for result, _ in self._run(stage, jobs) if result is not None)

    def judge_samples(self, stage: str, take: Take[Result]) -> list[Result]:
        """What `take` makes of the sample of each app that is cut."""
        return list(self._of_samples(stage, take).values())

    def _of_samples(self, stage: str, take: Take[Result]) -> dict[int, Result]:
        samples = range(self._cut.batches, self._cut.batches + self._cut.samples)
        results = self._run(stage, [(each, (NO_CHOICES, take)) for each in samples])
        return {at: own for (own, _), at in zip(results, samples, strict=True) if own is not None}

    def _run(
        self, stage: str, jobs: Sequence[tuple[int, tuple[Choices, Take[Result]]]]
    ) -> Iterator[tuple[Result | None, Notes]]:
        results = self._shuffle.map(partial(judge_batch, self._judging), jobs)
        return self._workers.counted(stage, results, len(jobs))


Batches = OneBatch | ManyBatches


def judge_batch(
    judging: Judging, parcels: list[bytes], job: tuple[Choices, Take[Result]]
) -> tuple[Result | None, Notes]:
    """What the job takes from one batch, or None if it has no call of its own; and its notes."""
    gc.collect(1)  # What the batch before left in cycles is young.
    choices, take = job
    calls, numbers, neighbours, notes = unpack(parcels, judging.source_ranks, judging.each_cassette)
    parcels.clear()
    if len(calls) == len(neighbours):
        return None, notes
    verdicts = judge(calls, judging.catalog, choices, neighbours, numbers)
    result = take(verdicts)
    verdicts.steps.forget()
    return result, notes


def _choices(verdicts: Verdicts) -> Choices:
    return verdicts.choices
