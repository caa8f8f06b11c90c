"""Judge the sample of each app that is cut, and then every batch with its sample's choices."""

import gc
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from coldspot.engine import NO_CHOICES, Choices, Verdicts, judge
from coldspot.engine.contests import Contests, add_up, revised
from coldspot.engine.settings import Owner, SettingGains, Settings
from coldspot.link.tallies import Claim, TallySums
from coldspot.logs.found import Notes
from coldspot.logs.inventory import Inventory
from coldspot.providers import Catalog
from coldspot.scale.parcels import unpack
from coldspot.scale.places import Cut
from coldspot.scale.shuffle import Shuffle
from coldspot.scale.workers import Workers

MOST_PASSES = 8
"""Bounds the work. A remedy is priced on top of the earlier ones, so they settle one after another.

Each takes up to two passes, since it may be taken back once all batches have priced it.
"""
_UNSETTLED = (
    f"The parts of this log did not agree on the best fixes in {MOST_PASSES} passes. Other "
    "fixes may save more. To check, report on a part of it."
)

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


class BatchResult(NamedTuple):
    """What a worker gives back of one batch."""

    result: Any
    """None if the batch has no call of its own."""
    notes: Notes


class OneBatch:
    """A log that fits in memory."""

    is_cut = False
    is_settled = True
    caveats = ()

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
        self.is_settled = False
        """Whether the last `judge` stands. If not, its sums have shown better choices."""
        self.caveats: list[str] = []
        self._passes, self._judged = 0, list[int]()
        self._settled: dict[Claim, float] = {}
        """By the sums of an earlier pass."""
        self._choices: dict[int, Choices] = {}
        """By the number of the sample."""
        self._choose_on_samples()

    def judge(self, take: Take[Result]) -> Iterator[Result]:
        """What `take` makes of each batch that has a call, in their order."""
        takes = dict.fromkeys(range(self._cut.batches), partial(_with_sums, take))
        contests: dict[int | None, Contests] = defaultdict(dict)
        tallies = TallySums({}, set())
        self._passes, self._judged = self._passes + 1, []
        for batch, (result, notes) in enumerate(self._run("Judging", takes)):
            if self._passes == 1:
                self.notes.extend(notes)
            if result is not None:
                self._judged.append(batch)
                taken, own_contests, own_tallies = result
                add_up(contests[self._cut.sample_of.get(batch)], own_contests)
                tallies.add(own_tallies)
                yield taken
        if not self._judged:
            raise self._inventory.nothing_read()
        self._revise(tallies.overruled(), contests)
        if self.is_settled:
            self._workers.rest()

    def judge_again(self, stage: str, takes: Sequence[Take[Result] | None]) -> Iterator[Result]:
        """With one function for each result of `judge`, or None to pass over that batch."""
        pairs = zip(self._judged, takes, strict=True)
        judged = self._run(stage, {batch: take for batch, take in pairs if take})
        return (each.result for each in judged if each.result is not None)

    def judge_samples(self, stage: str, take: Take[Result]) -> list[Result]:
        """What `take` makes of the sample of each app that is cut."""
        return list(self._of_samples(stage, take).values())

    def _choose_on_samples(self) -> None:
        self._choices.clear()
        self._choices |= self._of_samples("Choosing fixes", attrgetter("choices"))
        self._choose_settings()

    def _choose_settings(self) -> None:
        """On all a coding agent's calls. Its sessions are too few and unlike for a sample."""
        samples = [sample for sample, choices in self._choices.items() if choices.settings]
        batches = sorted(batch for batch, own in self._cut.sample_of.items() if own in samples)
        self._set(samples, {})
        sums: dict[Owner, SettingGains] = {}
        for judged in self._run("Pricing settings", dict.fromkeys(batches, attrgetter("gains"))):
            for owner, gains in (judged.result or {}).items():
                sums.setdefault(owner, SettingGains(gains.agent)).add(gains)
        self._set(samples, {owner: gains.settings() for owner, gains in sums.items()})

    def _set(self, samples: Sequence[int], settings: Mapping[Owner, Settings]) -> None:
        for sample in samples:
            self._choices[sample] = self._choices[sample]._replace(settings=settings)

    def _revise(
        self, overruled: Mapping[Claim, float], contests: Mapping[int | None, Contests]
    ) -> None:
        """Tallies come first, since the choices rest on them."""
        choices = {
            sample: own._replace(apps={**own.apps, **apps})
            for sample, own in self._choices.items()
            if (apps := revised(own.apps, contests[sample]))
        }
        self.is_settled = not (overruled or choices)
        if not self.is_settled and self._passes == MOST_PASSES:
            self.is_settled, self.caveats = True, [_UNSETTLED]
        elif overruled:
            self._settled |= overruled
            self._choose_on_samples()
        else:
            self._choices |= choices

    def _of_samples(self, stage: str, take: Take[Result]) -> dict[int, Result]:
        samples = range(self._cut.batches, self._cut.batches + self._cut.samples)
        judged = zip(samples, self._run(stage, dict.fromkeys(samples, take)), strict=True)
        return {at: each.result for at, each in judged if each.result is not None}

    def _run(self, stage: str, takes: Mapping[int, Take[Any]]) -> Iterator[BatchResult]:
        """Judge these batches, each with the choices of its sample, if it has one."""
        jobs = [(batch, (self._choices_for(batch), take)) for batch, take in takes.items()]
        results = self._shuffle.map(partial(judge_batch, self._judging), jobs)
        return self._workers.counted(stage, results, len(jobs))

    def _choices_for(self, batch: int) -> Choices:
        choices = self._choices.get(self._cut.sample_of.get(batch, -1), NO_CHOICES)
        return choices._replace(verdicts={**choices.verdicts, **self._settled})


Batches = OneBatch | ManyBatches


def judge_batch(
    judging: Judging, parcels: list[bytes], job: tuple[Choices, Take[Any]]
) -> BatchResult:
    gc.collect(1)  # What the batch before left in cycles is young.
    choices, take = job
    calls, numbers, neighbours, notes = unpack(parcels, judging.source_ranks, judging.each_cassette)
    parcels.clear()
    if len(calls) == len(neighbours):
        return BatchResult(None, notes)
    verdicts = judge(calls, judging.catalog, choices, neighbours, numbers)
    result = take(verdicts)
    verdicts.steps.forget()
    return BatchResult(result, notes)


def _with_sums(take: Take[Result], verdicts: Verdicts) -> tuple[Result, Contests, TallySums]:
    return take(verdicts), verdicts.contests, verdicts.tallies.sums()
