"""What token counts alone can tell. Each step takes only what the steps before it left."""

from collections.abc import Sequence

from coldspot.diagnose.counts import lifetimes, misses, missing_cache, resent, writes
from coldspot.diagnose.counts.lifetimes import lifetime_costs
from coldspot.diagnose.counts.pairs import sort_pairs
from coldspot.diagnose.counts.threads import link
from coldspot.diagnose.counts.traffic import Traffic
from coldspot.diagnose.ledger import Ledger
from coldspot.providers import Catalog

__all__ = ["judge", "lifetime_costs"]


def judge(ledger: Ledger, indices: Sequence[int], catalog: Catalog) -> None:
    """Thread the calls at `indices`, earliest first, and add their faults to the ledger."""
    traffic = Traffic(ledger, indices, catalog)
    link(traffic)
    pairs = sort_pairs(traffic)
    misses.settings_changed(traffic, pairs)
    misses.prefixes_lost(traffic, pairs)
    resent.prefix_churn(traffic, pairs)
    resent.marker_too_early(traffic, pairs)
    writes.repeated(traffic, pairs)
    lifetimes.judge(traffic, pairs)
    missing_cache.judge(traffic)
    misses.repeats_missed(traffic, pairs)
    writes.unread(traffic, pairs)
    writes.unread_in_totals(traffic)
    writes.cold_starts(traffic, pairs)
