"""For each app, how much its chosen calls could have shown."""

from collections import defaultdict

from coldspot.model.report import Coverage
from coldspot.views.tables import Tables

_COUNTS = """
select app, count(*), count_if(has_body), count_if(has_usage and cache_known and not is_estimated),
    count(time), count_if(uncached + read + write >= minimum), count_if(read > 0),
    count_if(not follows), max(turn), count_if(idle > lifetime), round(max(idle), 3)
from chosen group by app
"""
"""In the order of the fields of `Coverage`."""
_BREAKING = "select distinct fault from breaks semi join chosen using (number)"


def coverage(tables: Tables) -> list[Coverage]:
    """In the order of the apps' keys."""
    breaks = defaultdict(set)
    for [number] in tables.db.rows(_BREAKING):
        breaks[tables.faults[number].app].add(tables.faults[number].cause)
    found = []
    for number, *counts in tables.db.rows(_COUNTS):
        app = tables.apps[number]
        found.append(Coverage(app.key, app.sampled, sorted(breaks[app]), *counts))
    return sorted(found)
