"""Each app's calls, summed up hour by hour. Changes are found from these sums alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import IntEnum

import numpy as np
from msgspec import Struct, field

from coldspot.link.steps import App
from coldspot.scale.database import texts
from coldspot.views.tables import Tables

HOUR = 3_600
ROW_WEIGHT = 10
"""The conversations that a row of totals counts as. It sums many, and does not say how many."""
MOST_VALUES = 4
"""Kept of each label in an hour. A release has one or two, a user id may have thousands."""


class CallKind(IntEnum):
    """Calls are held only against their own kind, so another mix of traffic is no change."""

    CONTINUES = 0
    """It follows a call of its conversation, and is scored by how much of that one it read."""
    WARM = 1
    """It is not known to, but its app made a call within the cache's lifetime."""
    COLD = 2


class Sample(Struct, gc=False):
    """Scores from 0 to 1, one for each conversation: its calls hit or miss together."""

    count: int = 0
    score: float = 0.0
    read: int = 0
    readable: int = 0


class Hour(Struct):
    """Also the sum of several."""

    input: int = 0
    read: int = 0
    paid: float = 0.0
    """For the input. An unpriced call has nominal dollars."""
    paid_uncached: float = 0.0
    """What the input would have cost with no cache."""
    paid_read: float = 0.0
    """And had all of it been read."""
    has_unpriced: bool = False
    conversations: int = 0
    samples: dict[CallKind, Sample] = field(default_factory=dict)
    labels: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The conversations with each name and value."""
    losses: dict[int, float] = field(default_factory=dict)
    """By the number of a fault."""

    @property
    def hit_rate(self) -> float:
        return self.read / self.input


Hours = dict[int, Hour]
"""By their start."""
Level = list[int]
"""The starts of some hours over which an app's hit rate holds steady."""


_TIMED = f"""
create temp view timed as
select *, floor(time / {HOUR})::bigint * {HOUR} as hour, uncached + read + write as input
from chosen where time is not null and has_usage and cache_known
"""
_SUMS = """
select app, hour, sum(input) as tokens, sum(read),
    fsum(paid), fsum(input_price * input), fsum(read_price * input),
    bool_or(cost_usd is null), count(distinct conversation)
from timed group by app, hour having tokens > 0 order by min(rank)
"""
_LULLS = """
create temp table minutes as
select app, floor(time / 60) as minute, min(rank) as rank, min(time) as first, max(time) as last
from timed group by all;

create temp table lulls as
select rank, coalesce(first - lag(last) over (partition by app order by minute), 'inf') as pause
from minutes qualify pause > 60
"""
"""The calls before which their app was silent for over a minute. No lifetime is shorter."""
_SAMPLES = f"""
with scores as (
    select app, hour, {CallKind.CONTINUES} as kind, 1 as weight,
        sum(read) as read, sum(readable) as readable
    from timed where readable > 0 group by app, hour, conversation
    union all
    select app, hour, if(pause > lifetime, {CallKind.COLD}, {CallKind.WARM}),
        if(is_bucket, {ROW_WEIGHT}, 1), read, input
    from timed left join lulls using (rank) where readable = 0 and input > 0
)
select app, hour, kind, sum(weight), fsum(weight * least(1, read / readable)),
    sum(read), sum(readable)
from scores group by all order by all
"""
_LABEL_COUNTS = """
create temp table last_labels as
select app, hour, arg_max(labelled, rank) as labelled, arg_max(line, rank) as line,
    min(rank) as rank
from timed group by app, hour, conversation;

create temp table alike as
select app, hour, labelled, line, count(*) as count, min(rank) as rank
from last_labels group by all;

create temp table label_counts as
with pairs as (
    select app, hour, name, value, count, rank from alike join labels using (labelled)
    union all
    select app, hour, 'model', model, count, rank from alike join models using (line)
    where model != ''
)
select app, hour, name, value, sum(count) as conversations, min(rank) as rank
from pairs group by all;

drop table last_labels; drop table alike
"""
_LABELS = f"""
select app, hour, name, value, conversations from label_counts
qualify row_number() over (partition by app, hour, name order by conversations desc, rank)
    <= {MOST_VALUES}
"""
_LOSSES = f"""
select app, floor(time / {HOUR})::bigint * {HOUR} as hour, fault, fsum(greatest(lost, saved))
from shares join chosen using (number) where missed and time is not null group by all order by all
"""


def hours_by_app(tables: Tables) -> dict[App, Hours]:
    """Of the chosen calls that have a time and cache counts."""
    db, found = tables.db, defaultdict[int, Hours](dict)
    db.run(f"{_TIMED}; {_LULLS}; create temp table models (line int, model text)")
    models = texts([line.model for line in tables.lines])
    db.insert("models", {"line": np.arange(len(models)), "model": models})
    db.run(_LABEL_COUNTS)

    for app, start, *sums in db.stream(_SUMS):
        found[app][start] = Hour(*sums)
    for app, start, kind, *sums in db.stream(_SAMPLES):
        found[app][start].samples[CallKind(kind)] = Sample(*sums)
    for app, start, name, value, conversations in db.stream(_LABELS):
        if hour := found[app].get(start):
            hour.labels[name, value] = conversations
    for app, start, fault, lost in db.stream(_LOSSES):
        if hour := found[app].get(start):
            hour.losses[fault] = lost
    db.run("drop view timed")
    for table in ("models", "minutes", "lulls", "label_counts"):
        db.run(f"drop table {table}")
    return {tables.apps[app]: hours for app, hours in found.items() if hours}


def summed(hours: Iterable[Hour]) -> Hour:
    """These hours as one."""
    whole = Hour()
    for hour in hours:
        whole.input += hour.input
        whole.read += hour.read
        whole.paid += hour.paid
        whole.paid_uncached += hour.paid_uncached
        whole.paid_read += hour.paid_read
        whole.has_unpriced |= hour.has_unpriced
        whole.conversations += hour.conversations
        whole.labels.update(hour.labels)
        for kind, sample in hour.samples.items():
            own = whole.samples.setdefault(kind, Sample())
            own.count += sample.count
            own.score += sample.score
            own.read += sample.read
            own.readable += sample.readable
        for fault, lost in hour.losses.items():
            whole.losses[fault] = whole.losses.get(fault, 0.0) + lost
    return whole
