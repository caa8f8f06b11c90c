"""Whether a fault has stopped.

Conversations are counted, not calls: one conversation has a fault throughout, or not.
"""

from coldspot.scale.database import Database

CHANCE = 0.02
"""A fault is past once so long a run without it would come about by chance this rarely."""
FEWEST_SINCE = 3
"""Conversations. One or two without the fault may have taken another path through the code."""

_STREAKS = """
with misses as materialized (
    select fault, app, conversation, turn, rank, time
    from shares join calls using (number) where missed
), faults as materialized (
    select fault, app, min(turn) as earliest_turn, min(rank) as first, max(rank) as last,
        count(distinct conversation) as faulty, max(time) as last_seen
    from misses group by fault, app
), chances as (
    -- A fault that strikes at a later turn cannot show in a conversation that ends before it.
    select fault, conversation, min(rank) > any_value(last) as is_since
    from faults join calls using (app)
    where turn >= earliest_turn and rank >= first
        and has_usage and uncached + read + write >= minimum
    group by fault, conversation
)
select fault, faulty, count_if(not is_since), count_if(is_since), last_seen
from chances anti join misses using (fault, conversation) join faults using (fault) group by all
"""


def stopped_faults(db: Database) -> dict[int, float | None]:
    """The time of the last miss of each fault that has stopped, by the fault's number."""
    return {
        fault: last_seen
        for fault, faulty, spared, since, last_seen in db.rows(_STREAKS)
        if _has_stopped(faulty, spared, since)
    }


def _has_stopped(faulty: int, spared: int, since: int) -> bool:
    """Whether so many conversations `since` a fault's last miss show that it is past.

    From its first miss to its last, it struck the `faulty` and not the `spared`. With 5 and 4,
    it takes 6 since: it struck about every second time, and 1/2⁵ > 1/50 > 1/2⁶.
    """
    rate = faulty / (faulty + spared + 1)
    return since >= FEWEST_SINCE and (1 - rate) ** since <= CHANCE
