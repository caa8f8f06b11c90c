"""The conversations that the page draws call by call, and the calls that each finding hit."""

from collections import defaultdict
from collections.abc import Iterator
from math import ceil

import msgspec

from coldspot.model.charts import Amount, Bar, Conversation, MissedCall
from coldspot.model.report import ExplainedCall
from coldspot.views.charts.trends import by_finding, loss
from coldspot.views.tables import Tables
from coldspot.views.view import app_name, moment, utc

# These keep the page to a few megabytes, however large the log.
MOST_CONVERSATIONS = 12
"""Of those that lost most. As many findings also have their worst conversation drawn."""
MOST_BARS = 200
MOST_MISSES = 2_000
"""Listed for one conversation."""
MOST_HIT = 50
"""Calls listed for one finding."""

LONE = -1
"""The number under which calls that are a conversation of their own are drawn together."""
ON_THEIR_OWN = "Calls on their own"

_MEMBERS = f"""
create temp table members as
select number, rank, time, app, labelled, cost_usd, computed, lost_tokens,
    not is_priced or has_fees as is_partial, began, ended,
    coalesce(lost, 0) as lost, coalesce(misses, 0) as misses,
    if(length > 1, conversation, {LONE}) as talk,
    row_number() over (partition by talk order by rank) as position
from drawn join (
    select conversation, count(*) as length, min(time) as began, max(time) as ended
    from calls group by 1
) using (conversation)
where not is_bucket
"""
_SHOWN = f"""
create temp table shown as
with sizes as materialized (
    select *, row_number() over (
        order by lost desc, lost_tokens desc, misses desc, coalesce(spent, 0) desc, length desc,
            talk
    ) as standing
    from (
        select talk, count(*) as length, sum(misses) as misses, fsum(cost_usd) as spent,
            sum(computed) as computed, bool_or(is_partial) as is_partial, fsum(lost) as lost,
            sum(lost_tokens) as lost_tokens, min(time) as start, arg_min(number, rank) as first
        from members group by talk
    )
), by_fault as (
    select fault, talk, coalesce(fsum(losses.lost), 0) as taken, sum(tokens) as tokens
    from losses join members using (number) group by all
), worst as (
    -- For each large fault, so that one does not fill the page with the same picture.
    select arg_min(talk, (-taken, -tokens, standing)) from by_fault join sizes using (talk)
    group by fault order by fsum(taken) desc, sum(tokens) desc, fault limit {MOST_CONVERSATIONS}
)
from sizes where standing <= {MOST_CONVERSATIONS} or talk in (from worst)
"""
_BARS = f"""
create temp table bars as
-- Of each run of calls in a long conversation, the call that lost most. Lone calls are one run.
select talk, number, position from members join (select talk, length from shown) using (talk)
qualify row_number() over (
    partition by talk, if(talk = {LONE}, 0, floor((position - 1) / ceil(length / {MOST_BARS})))
    order by misses = 0, lost desc, lost_tokens desc, position
) <= if(talk = {LONE}, {MOST_BARS}, 1)
"""
_HEADINGS = """
select talk, length, shown.misses, start, began, app, session, call, value,
    row(spent, shown.computed, shown.is_partial), row(spent, shown.lost, shown.lost_tokens)
from shown join members using (talk) join explained using (number)
left join (from labels where name = 'project') using (labelled)
where number = first order by standing
"""
_LOSSES = """
select talk, fault, fsum(losses.lost), sum(tokens) from losses join members using (number)
semi join shown using (talk) group by all
"""
_MISSES = f"""
select losses.*, talk, position, began, ended,
    row_number() over (partition by talk order by position, fault) as nth
from losses join members using (number) semi join shown using (talk)
where is_break and (talk != {LONE} or number in (select number from bars))
qualify nth <= {MOST_MISSES}
"""
_HIT = f"""
select losses.*, coalesce(talk, {LONE}) as talk, position, began, ended, row_number() over (
    partition by fault order by coalesce(losses.lost, 0) desc, tokens desc, chosen.rank
) as nth
from losses join chosen using (number) left join members using (number)
where missed qualify nth <= {MOST_HIT}
"""

_decode = msgspec.json.Decoder(ExplainedCall).decode


def list_members(tables: Tables) -> None:
    """Makes the table `members`: each drawn call's conversation, as `talk`, and its position."""
    tables.db.run(_MEMBERS)


def conversations(tables: Tables) -> list[Conversation]:
    """Those that lost most come first."""
    db = tables.db
    db.run(f"{_SHOWN}; {_BARS}")
    bars, misses = defaultdict(list), defaultdict(list)
    losses = defaultdict[int, dict[int, Amount]](dict)
    query = "select talk, number, position, call from bars join explained using (number) order by 3"
    for talk, number, position, call in db.rows(query):
        bars[talk].append(Bar(number, position, _decode(call)))
    for talk, fault, *lost in db.rows(_LOSSES):
        losses[talk][fault] = Amount(*lost)
    for miss in _missed_calls(tables, _MISSES):
        misses[miss.conversation].append(miss)

    found = []
    for talk, length, missed, start, began, app, session, call, *more in db.rows(_HEADINGS):
        is_lone, first, (project, cost, lost) = talk == LONE, _decode(call), more
        found.append(
            Conversation(
                number=talk,
                key="" if is_lone else _key(session, began, first),
                name=ON_THEIR_OWN if is_lone else session or first.source,
                app=None if is_lone else app_name(tables.apps[app], tables.view),
                project=None if is_lone else project,
                start=moment(start),
                length=length,
                cost=Amount(*cost),
                lost=loss(*lost),
                losses=by_finding(losses[talk], tables.finding_ids),
                bars=bars[talk],
                calls_per_bar=1 if is_lone else ceil(length / MOST_BARS),
                misses=misses[talk],
                unlisted_misses=missed - len(misses[talk]),
                is_lone=is_lone,
            )
        )
    return found


def _key(session: str | None, began: float | None, first: ExplainedCall) -> str:
    """With no session, its first call's tokens tell it from others of the same second."""
    return ascii((session, began, None if session and began else first.observed))


def calls_hit(tables: Tables) -> dict[str, list[MissedCall]]:
    """By the id of each finding, the calls that it cost most."""
    hit = defaultdict(list)
    for miss in _missed_calls(tables, _HIT):
        hit[miss.finding].append(miss)
    return dict(hit)


def _missed_calls(tables: Tables, losses: str) -> Iterator[MissedCall]:
    """Those that the query selects, by its column `nth`."""
    for number, talk, position, fault, path, session, text, lost, span in tables.db.rows(f"""
        select number, talk, position, fault, path, session, call,
            row(lost, tokens), row(began, ended)
        from ({losses}) join explained using (number) order by nth, fault
    """):
        call = _decode(text)
        yield MissedCall(
            number=number,
            source=call.source,
            time=call.time,
            conversation=talk,
            session=session,
            position=None if talk == LONE else position,
            pause_seconds=call.pause_seconds,
            finding=tables.finding_ids[fault],
            path=path,
            lost=Amount(*lost),
            span=None if span[0] is None else (utc(span[0]), utc(span[1])),
        )
