"""What the page shows, and where each of its links leads."""

from datetime import timedelta
from heapq import nlargest
from typing import NamedTuple

from coldspot.model.charts import Charts, Conversation, MissedCall, Trend
from coldspot.model.report import Change, Finding, Group, Report
from coldspot.render import changes, wording
from coldspot.render.figures import count, minute, usd
from coldspot.render.html import call_plots, time_plots
from coldspot.render.html.plot import Plot
from coldspot.render.html.time_plots import PlotEvent

MOST_SHOWN = 100
"""Of the findings, the changes, the apps and the groups."""
ONSETS_SHOWN = 3


class PageRow(NamedTuple):
    """An app or a group."""

    anchor: str
    name: str
    about: str
    trend: Trend
    lost: str
    saving: str
    main_finding: str | None
    changes: list[Change]
    conversations: list[Conversation]
    is_brief: bool = False
    has_plots: bool = True


class ReportPage:
    most_shown = MOST_SHOWN

    def __init__(self, report: Report, charts: Charts, by: str | None) -> None:
        self._report, self._charts, self._by = report, charts, (by or "").lower()
        self.findings = {finding.id: finding for finding in report.findings}
        self.ranks = {f.id: n for n, f in enumerate(report.findings, 1)}
        self.changes = report.changes[:MOST_SHOWN]
        self.groups = self._group_rows()
        # A table of teams that are one app each needs no twin.
        is_twin = {group.key for group in report.groups} == charts.apps.keys()
        self.apps = [] if is_twin or len(charts.apps) < 2 else self._app_rows()
        self._app_rows_by_name = {row.name: row for row in (self.groups if is_twin else self.apps)}
        self._drawn = {each.number: each for each in charts.conversations}
        self._listed = {miss.number for each in charts.conversations for miss in each.misses}

    def finding_link(self, id: str) -> str | None:
        return f"#finding-{self.ranks[id]}" if self.ranks[id] <= MOST_SHOWN else None

    def change_link(self, change: Change) -> str | None:
        return f"#change-{self.changes.index(change) + 1}" if change in self.changes else None

    def app_link(self, name: str) -> str | None:
        row = self._app_rows_by_name.get(name)
        return f"#{row.anchor}" if row else None

    def call_link(self, miss: MissedCall) -> str | None:
        """To its line under its conversation's chart, or at least to that chart."""
        if miss.number in self._listed:
            return f"#call-{miss.number}"
        is_drawn = miss.conversation in self._drawn and not self._drawn[miss.conversation].is_lone
        return f"#conversation-{miss.conversation}" if is_drawn else None

    def call_name(self, miss: MissedCall) -> str:
        if miss.position is None:
            return miss.session or "On its own"
        return (
            f"{miss.session}, call {miss.position:,}" if miss.session else f"Call {miss.position:,}"
        )

    def conversations_hit(self, id: str) -> list[Conversation]:
        hit = [each for each in self._charts.conversations if id in each.losses]
        return sorted(hit, key=lambda each: -(each.losses[id] or 0))

    def changes_with(self, id: str) -> list[Change]:
        return [change for change in self.changes if change.finding == id]

    def about(self, conversation: Conversation) -> list[str]:
        """What tells a person which conversation an id stands for."""
        start = conversation.start
        app = conversation.app if self._report.apps > 1 else None
        project = conversation.project if (conversation.project or "") not in (app or "") else None
        when = minute(start, self._report.window) if start else None
        return [part for part in (app, project, when, count(conversation.length, "call")) if part]

    def sparkline(self, row: PageRow) -> Plot:
        """On the log's axis, so that rows line up. There a day or a session would be a dot."""
        span = row.trend if row.is_brief else self._charts.whole
        return time_plots.sparkline(row.trend, span, self._events(row.changes))

    def row_plots(self, row: PageRow) -> list[Plot]:
        return time_plots.over_time(row.trend, self._events(row.changes))

    def change_plot(self, change: Change) -> Plot | None:
        """Of its app. After a handover that has no earlier calls, and so no shift to show."""
        trend = self._charts.apps.get(change.app)
        if not (trend and trend.periods) or trend.periods[0].end > change.time:
            return None
        return time_plots.hit_rate(trend, self._events([change]))

    def whole_plots(self) -> list[Plot]:
        return time_plots.over_time(self._charts.whole, self._events(self.changes) + self._onsets())

    def call_plots(self, conversation: Conversation) -> list[Plot]:
        return call_plots.call_by_call(conversation, self.ranks)

    def _events(self, own: list[Change]) -> list[PlotEvent]:
        return [
            PlotEvent(
                time=change.time,
                style="drop" if change.is_drop else "rise",
                label=changes.new_labels(change) if len(own) == 1 else "",
                hint=f"{change.app}: {changes.headline(change, self._report)}",
                link=self.change_link(change),
            )
            for change in own
        ]

    def _onsets(self) -> list[PlotEvent]:
        """When each large finding first appears, unless that is the start, or a change."""
        periods, explained = self._charts.whole.periods, {each.finding for each in self.changes}
        return [
            PlotEvent(seen, "onset", str(rank), f"First seen: {finding.title}", f"#finding-{rank}")
            for rank, finding in enumerate(self._report.findings[:ONSETS_SHOWN], 1)
            if (seen := finding.first_seen) and finding.id not in explained
            if periods and seen >= periods[0].end
        ]

    def _group_rows(self) -> list[PageRow]:
        """Days are in the order of time, so the first hundred would hide the latest."""
        groups = self._report.groups if self._by == "day" else self._report.groups[:MOST_SHOWN]
        dearest = {group.key for group in nlargest(MOST_SHOWN, groups, key=_lost)}
        return [
            self._group_row(number, group)._replace(has_plots=group.key in dearest)
            for number, group in enumerate(groups, 1)
        ]

    def _group_row(self, number: int, group: Group) -> PageRow:
        trend, drawn = self._charts.groups[group.key], self._charts.conversations
        own = {
            "session": [each for each in drawn if each.name == group.key],
            "project": [each for each in drawn if each.project and each.project == group.key],
        }
        of_app = [each for each in drawn if each.app and each.app == group.key]
        return PageRow(
            anchor=f"group-{number}",
            name=group.key or "(none)",
            about=wording.about_session(group, self._report, self._by),
            trend=trend,
            lost=usd(group.lost_usd),
            saving=wording.group_saving(group, self._report),
            main_finding=group.top_finding,
            changes=[each for each in self._report.changes if _is_during(each, trend)],
            conversations=own.get(self._by, of_app),
            is_brief=self._by in ("day", "session"),
        )

    def _app_rows(self) -> list[PageRow]:
        """Ranked as groups are: by their saving, then by their bill."""
        apps = self._charts.apps
        savings, tokens = dict.fromkeys(apps, 0.0), dict.fromkeys(apps, 0)
        for finding in self._report.findings:
            savings[finding.app] += finding.saving_usd
            tokens[finding.app] += finding.saving_tokens
        names = sorted(apps, key=lambda n: (-savings[n], -(apps[n].cost_usd or 0), -tokens[n], n))
        return [self._app_row(number, name) for number, name in enumerate(names[:MOST_SHOWN], 1)]

    def _app_row(self, number: int, name: str) -> PageRow:
        trend = self._charts.apps[name]
        own = [finding for finding in self._report.findings if finding.app == name]
        main = max(own, key=_stake, default=None)
        saving, lost = sum(f.saving_usd for f in own), sum(f.cost_usd or 0 for f in own)
        is_priced = trend.cost_usd is not None
        tokens = sum(finding.saving_tokens for finding in own)
        return PageRow(
            anchor=f"app-{number}",
            name=name,
            about="",
            trend=trend,
            lost=usd(lost if is_priced else None),
            saving=wording.saving_cell(trend.cost_usd, saving, tokens, main),
            main_finding=main.id if main else None,
            changes=[change for change in self._report.changes if change.app == name],
            conversations=[each for each in self._charts.conversations if each.app == name],
        )


def _stake(finding: Finding) -> tuple[float, ...]:
    lost = finding.lost_tokens
    return finding.saving_usd, finding.cost_usd or 0, max(finding.saving_tokens, lost)


def _lost(group: Group) -> float:
    return group.lost_usd or 0.0


def _is_during(change: Change, trend: Trend) -> bool:
    """Whether its app has calls in this group, and the group has calls around its hour."""
    if change.app not in trend.apps or not trend.periods:
        return False
    return trend.periods[0].start - timedelta(hours=1) < change.time < trend.periods[-1].end
