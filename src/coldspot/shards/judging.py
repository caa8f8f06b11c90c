"""Judge each shard on a worker, and again where the whole log decides otherwise than it did."""

import gc
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from coldspot.engine import NO_CHOICES, Choices, Verdicts, judge
from coldspot.link.steps import App
from coldspot.logs.found import Notes
from coldspot.logs.inventory import Inventory
from coldspot.providers import Catalog
from coldspot.shards.roster import Roster, Sighting
from coldspot.shards.slices import load_shard, shard_folder
from coldspot.shards.spill import writing
from coldspot.workers import Crew

SAMPLED_SHARDS, SAMPLED_CALLS = 40, 2_000

Task = Callable[[Verdicts, int], Iterable[Any]]
"""What to take from a judged shard, given its number. The values may hold its apps."""


class Brief(NamedTuple):
    """What a shard is told of the whole log. That is nothing, until each has been judged once."""

    shard: int
    apps: Sequence[App] = ()
    """Those that its own stand for."""
    choices: Choices = NO_CHOICES


class Outcome(NamedTuple):
    """All that the client receives of a shard."""

    sightings: list[Sighting]
    label_names: set[str]
    notes: Notes


class Shards:
    """A log that has been cut."""

    def __init__(self, folder: Path, count: int, inventory: Inventory, crew: Crew) -> None:
        self.inventory = inventory
        self.label_names: set[str] = set()
        self._folder, self._count, self._crew = folder, count, crew
        self._apps: list[list[App]] = []
        """For each shard, the whole log's apps that its own stand for."""

    def survey(self, catalog: Catalog, task: Task) -> None:
        """Judge each shard on its own, and learn the log's apps and labels."""
        roster, briefs = Roster(), list(map(Brief, range(self._count)))
        for _, outcome in self._judge("Judging", briefs, catalog, task):
            self.inventory.notes.extend(outcome.notes)
            self.label_names |= outcome.label_names
            self._apps.append(roster.add_shard(outcome.sightings))
        if not any(self._apps):
            raise self.inventory.nothing_read()
        roster.close()

    def settle(self, catalog: Catalog, task: Task, is_new: bool) -> None:
        """Have all shards of an app make the same choices. `is_new`: none has run this task."""
        sample = []
        for shard in range(0, self._count, -(-self._count // SAMPLED_SHARDS)):
            loaded = load_shard(self._folder, shard, self.inventory.hearsay)
            own = zip(loaded.numbers, loaded.calls, strict=True)
            sample += [(number, call) for number, call in own if number not in loaded.neighbours]
            if len(sample) > SAMPLED_CALLS:
                break
        sample.sort(key=lambda pair: pair[0])
        choices = judge([call for _, call in sample], catalog).choices
        briefs = [Brief(shard, apps, choices) for shard, apps in enumerate(self._apps)]
        list(self._judge("Pricing each app as one", briefs, catalog, task))

    def results(self) -> Iterator[Any]:
        """What the task took from each shard, with the whole log's apps in place of its own."""
        for shard, apps in enumerate(self._apps):
            self._crew.tell("Adding up", shard, self._count)
            with _results_file(self._folder, shard).open("rb") as file:
                while file.peek(1):
                    yield _Unpickler(file, apps).load()

    def _judge(
        self, stage: str, briefs: Sequence[Brief], catalog: Catalog, task: Task
    ) -> Iterator[tuple[int, Outcome]]:
        work = partial(judge_shard, self._folder, self.inventory.hearsay, catalog, task)
        outcomes = self._crew.run(stage, work, briefs)
        return zip([brief.shard for brief in briefs], outcomes, strict=True)


def judge_shard(
    folder: Path, hearsay: Mapping[str, int], catalog: Catalog, task: Task, brief: Brief
) -> Outcome:
    """A worker's task. The task's values stay on disk, until no later round can change them."""
    gc.collect()  # For what the shard before left in cycles.
    loaded = load_shard(folder, brief.shard, hearsay)
    verdicts = judge(loaded.calls, catalog, brief.choices, loaded.neighbours, loaded.numbers)
    apps = list(verdicts.apps)
    sightings = list(map(Sighting.of, apps))
    for own, whole in zip(apps, brief.apps, strict=False):
        own.key, own.name, own.plain_name = whole.key, whole.name, whole.plain_name
    with writing(_results_file(folder, brief.shard)) as file:
        for value in task(verdicts, brief.shard):
            _Pickler(file, apps).dump(value)
    label_names = {name for call in loaded.calls for name in call.labels}
    for app in apps:
        app.steps = []  # They refer to each other, and counting references frees them faster.
    return Outcome(sightings, label_names, loaded.notes)


def _results_file(folder: Path, shard: int) -> Path:
    return shard_folder(folder, shard) / "results"


class _Pickler(pickle.Pickler):
    """Writes an app as its position in the shard, and so leaves out its steps."""

    def __init__(self, file: Any, apps: Sequence[App]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._positions = {app: at for at, app in enumerate(apps)}

    def persistent_id(self, value: object) -> int | None:
        return self._positions[value] if type(value) is App else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, apps: Sequence[App]) -> None:
        super().__init__(file)
        self._apps = apps

    def persistent_load(self, position: int) -> App:
        return self._apps[position]
