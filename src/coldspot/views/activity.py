"""Whether a fault has stopped.

Conversations are counted, not calls: one conversation has a fault throughout, or not.
"""

from coldspot.scale.database import Database

CHANCE = 0.02
"""A fault is past once so long a run without it would come about by chance this rarely."""
FEWEST_SINCE = 3
"""Conversations. One or two without the fault may have taken another path through the code."""

_CHANCES = """
create temp table struck as
select fault, app, conversation, min(turn) as turn, min(rank) as first, max(rank) as last,
    max(time) as time
from shares join calls using (number) where missed group by all;

create temp table streaks as
select fault, app, min(turn) as earliest_turn, min(first) as first, max(last) as last,
    count(*) as faulty, max(time) as last_seen
from struck group by all;

-- A fault that strikes at a later turn cannot show in a conversation that ends before it.
create temp table chances as
select fault, conversation, bool_and(rank > last) as is_since
from calls join streaks using (app)
where turn >= earliest_turn and rank >= first and has_usage and uncached + read + write >= minimum
group by all
"""
_STREAKS = """
select fault, faulty, count_if(not is_since), count_if(is_since), last_seen
from chances anti join struck using (fault, conversation) join streaks using (fault) group by all
"""


def stopped_faults(db: Database) -> dict[int, float | None]:
    """The time of the last miss of each fault that has stopped, by the fault's number."""
    db.run(_CHANCES)
    streaks = db.rows(_STREAKS)
    db.run("drop table struck; drop table streaks; drop table chances")
    return {
        fault: last_seen
        for fault, faulty, spared, since, last_seen in streaks
        if _has_stopped(faulty, spared, since)
    }


def _has_stopped(faulty: int, spared: int, since: int) -> bool:
    """Whether so many conversations `since` a fault's last miss show that it is past.

    From its first miss to its last, it struck the `faulty` and not the `spared`. With 5 and 4,
    it takes 6 since: it struck about every second time, and 1/2⁵ > 1/50 > 1/2⁶.
    """
    rate = faulty / (faulty + spared + 1)
    return since >= FEWEST_SINCE and (1 - rate) ** since <= CHANCE
