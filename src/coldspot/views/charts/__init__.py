"""What the HTML page shows beside the report: trends, and the calls behind each finding."""

from coldspot.model.charts import Charts
from coldspot.views.charts.conversations import calls_hit, conversations, list_members
from coldspot.views.charts.trends import trends
from coldspot.views.tables import WHOLE, Tables
from coldspot.views.view import app_name

_LOSSES = """
create temp table losses as
select fault, number, fsum(cost_usd) as lost, round(fsum(tokens))::bigint as tokens,
    bool_or(missed) as missed, bool_or(is_break) as is_break, any_value(path) as path
from shares semi join chosen using (number) where missed or cost_usd != 0 group by fault, number;

create temp view explained as select number, session, call from calls;

create temp view drawn as
select *, uncached + write as computed from chosen left join (
    select number, fsum(lost) as lost, sum(tokens) as lost_tokens, count_if(is_break) as misses
    from losses group by number
) using (number);
"""
"""What each fault took from each chosen call, and those calls with their sums."""


def charts(tables: Tables) -> Charts:
    """The tables must have been loaded to explain."""
    tables.db.run(_LOSSES)
    list_members(tables)
    [whole] = trends(tables, WHOLE).values()
    apps = trends(tables, "app").items()
    return Charts(
        whole=whole,
        apps={app_name(tables.apps[app], tables.view): trend for app, trend in apps},
        groups=trends(tables, "grouped") if tables.view.by else {},
        conversations=conversations(tables),
        hit=calls_hit(tables),
    )
