"""A log that is too large for memory. Workers judge its shards, and the client adds up."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

from coldspot.engine import Verdicts
from coldspot.providers import Catalog
from coldspot.shards.judging import Shards
from coldspot.views.judged import Judged, Take, selected
from coldspot.views.shard import Shard
from coldspot.views.view import View, spelling


@dataclass(frozen=True)
class Sharded(Judged):
    """It gives one view, for which it judges the shards."""

    shards: Shards
    catalog: Catalog

    @property
    def skipped_records(self) -> int:
        return self.shards.inventory.notes.skipped

    @property
    def reading_warnings(self) -> list[str]:
        return self.shards.inventory.notes.lines()

    def take(self, take: Take, view: View) -> Iterator[object]:
        """The log's labels and apps are not known at first. Most views need no second pass."""
        asked = [*view.where, *filter(None, [view.by])]
        guessed = {name for name in asked if name.lower() != "app"}
        self.shards.survey(self.catalog, partial(_from_shard, take, view, self.catalog, guessed))

        known = self.shards.label_names
        is_misread = [spelling(n, known) for n in asked] != [spelling(n, guessed) for n in asked]
        names_an_app = any(name.lower() == "app" for name in view.where)
        task = partial(_from_shard, take, view, self.catalog, known)
        self.shards.settle(self.catalog, task, is_new=is_misread or names_an_app)
        return self.shards.results()


def _from_shard(
    take: Take,
    view: View,
    catalog: Catalog,
    label_names: Collection[str],
    verdicts: Verdicts,
    number: int,
) -> Iterator[object]:
    own = [step for step in verdicts.steps if not step.is_neighbour]
    return selected(take, view, Shard(verdicts, catalog, own, number, label_names))
