"""What the HTML page shows beside the report: trends, and the calls behind each finding."""

from collections.abc import Sequence
from functools import reduce

from msgspec import Struct

from coldspot.link.steps import App, Step
from coldspot.model.charts import Charts
from coldspot.views.charts.conversations import Gallery
from coldspot.views.charts.ledger import Ledger
from coldspot.views.charts.trends import Series, series_by
from coldspot.views.faults import FaultKey
from coldspot.views.findings import finding_ids
from coldspot.views.shard import Shard
from coldspot.views.sums import merge
from coldspot.views.view import Key, View, app_name, key_name


class Drawings(Struct):
    """A shard's part of the charts."""

    faults: set[FaultKey]
    """Those that made any call miss, chosen or not. A finding's id depends on them all."""
    apps: dict[Key, Series]
    groups: dict[Key, Series]
    gallery: Gallery

    @classmethod
    def of(cls, shard: Shard, chosen: Sequence[Step], view: View) -> "Drawings":
        ledger = Ledger(shard, chosen)
        return cls(
            faults={
                FaultKey.of(fault) for fault in shard.verdicts.faults if shard.owned(fault.missed)
            },
            apps=series_by(lambda step: step.app, ledger),
            groups=series_by(shard.label(view.by), ledger) if view.by else {},
            gallery=Gallery.of(ledger),
        )

    def charts(self, view: View) -> Charts:
        """This uses the drawings up."""
        ids = finding_ids(self.faults)
        apps = {
            app_name(app, view): series.trend(ids, view)
            for app, series in self.apps.items()
            if isinstance(app, App)
        }
        return Charts(
            whole=reduce(merge, self.apps.values()).trend(ids, view),
            apps=apps,
            groups={key_name(key, view): own.trend(ids, view) for key, own in self.groups.items()},
            conversations=self.gallery.conversations(ids, view),
            hit=self.gallery.calls_hit(ids),
        )
