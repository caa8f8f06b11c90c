"""What the page shows, and where each of its links leads."""

from datetime import timedelta
from heapq import nlargest
from typing import NamedTuple

from coldspot.model.charts import Charts, Conversation, MissedCall, Trend
from coldspot.model.report import Change, Filter, Finding, Group, Report, Topic
from coldspot.render import changes, wording
from coldspot.render.commands import Invocation
from coldspot.render.figures import count, minute, usd
from coldspot.render.html import anchors, time_plots
from coldspot.render.html.folders import name_only, without_folders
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
    saving: str
    main_finding: str | None
    changes: list[Change]
    conversations: list[Conversation]
    is_brief: bool = False
    has_plots: bool = True


class ReportPage:
    most_shown = MOST_SHOWN

    def __init__(self, report: Report, charts: Charts, by: str | None, given: Invocation) -> None:
        self._report, self._charts, self._by, self._given = (
            report,
            charts,
            (by or "").lower(),
            given,
        )
        self.findings = {finding.id: finding for finding in report.findings}
        largest = {finding.id for finding in report.findings[:MOST_SHOWN]}
        self.topics = [
            (topic, [each for each in topic.parts[1:] if each.id in largest])
            for topic in report.topics[:MOST_SHOWN]
        ]
        """Each with those of its further parts that are shown."""
        shown = [each for topic, others in self.topics for each in (topic.parts[0], *others)]
        self._anchors: dict[str | int, str] = anchors.unique(
            [(each.id, anchors.of_finding(each)) for each in shown]
            + [(each.number, anchors.of_conversation(each)) for each in charts.conversations]
        )
        self.changes = report.changes[:MOST_SHOWN]
        self.groups = self._group_rows()
        # A table of teams that are one app each needs no twin.
        is_twin = {group.key for group in report.groups} == charts.apps.keys()
        self.apps = [] if is_twin or len(charts.apps) < 2 else self._app_rows()
        self._app_rows_by_name = {row.name: row for row in (self.groups if is_twin else self.apps)}
        self._listed = {(m.number, m.finding) for each in charts.conversations for m in each.misses}

    def anchor(self, of: Finding | Conversation) -> str:
        return self._anchors[of.id if isinstance(of, Finding) else of.number]

    def finding_link(self, id: str) -> str | None:
        """To the finding or, if that is not shown, to the same fault in another app."""
        first = self._report.topics[self._report.ranks[id] - 1].whole
        anchor = self._anchors.get(id) or self._anchors.get(first.id)
        return anchor and f"#{anchor}"

    def change_link(self, change: Change) -> str | None:
        return f"#{anchors.of_change(change)}" if change in self.changes else None

    def app_link(self, name: str) -> str | None:
        row = self._app_rows_by_name.get(name)
        return f"#{row.anchor}" if row else None

    def call_link(self, miss: MissedCall) -> str | None:
        """To its line under its conversation's chart, or at least to that chart."""
        if (miss.number, miss.finding) in self._listed:
            return f"#{anchors.of_miss(miss)}"
        anchor = self._anchors.get(miss.conversation) if miss.position else None
        return anchor and f"#{anchor}"

    def command_to_draw(self, miss: MissedCall) -> str:
        """A page draws only a few of a session's conversations, but `explain` draws them all."""
        config = self._given.config
        paths = list(map(self.place, self._given.paths))
        given = self._given._replace(paths=paths, config=config and self.place(config))
        chosen = Filter(where={"session": miss.session} if miss.session else {})
        if chosen.where and chosen.where != self._report.filter.where:
            return given.command("report", chosen, "--output", "conversation.html")
        if miss.span:
            chosen = Filter(miss.span[0], miss.span[1] + timedelta(seconds=1), chosen.where)
        return given.command("explain", chosen)

    def place(self, path: str) -> str:
        """A file, with or without a line."""
        return name_only(path) if self._given.no_content and "://" not in path else path

    def warning(self, text: str) -> str:
        return without_folders(text, self._given.paths) if self._given.no_content else text

    def call_name(self, miss: MissedCall) -> str:
        session = self.place(miss.session or "")
        if miss.position is None:
            return session or "On its own"
        return f"{session}, call {miss.position:,}" if session else f"Call {miss.position:,}"

    def conversations_hit(self, id: str) -> list[Conversation]:
        hit = [each for each in self._charts.conversations if id in each.losses]
        return sorted(hit, key=lambda each: each.losses[id].size, reverse=True)

    def changes_with(self, id: str) -> list[Change]:
        return [change for change in self.changes if change.finding == id]

    def about_topic(self, topic: Topic) -> list[str]:
        finding, report = topic.whole, self._report
        apps = count(len(topic.parts), "app") if topic.parts[1:] else f"App: {finding.app}"
        lost = f" lost {usd(finding.cost_usd)}" if finding.saves and finding.cost_usd else ""
        month = wording.monthly(finding.monthly_usd, report)
        said = apps if report.apps > 1 else "", wording.reach(finding) + lost, month
        return list(filter(None, said))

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
        onsets = self._onsets()
        events = self._events(self.changes, has_room=not onsets) + onsets
        return time_plots.over_time(self._charts.whole, events)

    def is_compacted(self, conversation: Conversation) -> bool:
        """Whether its fix includes a compaction, whose effect on later calls is not priced."""
        own = (self.findings[id] for id in conversation.losses if id in self.findings)
        return any(finding.detail.get("compactions") for finding in own)

    def _events(self, own: list[Change], has_room: bool = True) -> list[PlotEvent]:
        return [
            PlotEvent(
                time=change.time,
                style="drop" if change.is_drop else "rise",
                label=changes.new_labels(change) if has_room and len(own) == 1 else "",
                hint=f"{change.app}: {changes.headline(change, self._report)}",
                link=self.change_link(change),
            )
            for change in own
        ]

    def _onsets(self) -> list[PlotEvent]:
        """When each large finding first appears, unless that is the start, or a change."""
        periods, explained = self._charts.whole.periods, {each.finding for each in self.changes}
        return [
            PlotEvent(seen, "onset", str(rank), f"First seen: {first.title}", f"#finding-{rank}")
            for rank, (first, _) in enumerate(self._report.topics[:ONSETS_SHOWN], 1)
            if (seen := first.first_seen) and first.id not in explained
            if periods and seen >= periods[0].end
        ]

    def _group_rows(self) -> list[PageRow]:
        """Days are in the order of time, so the first hundred would hide the latest."""
        groups = self._report.groups if self._by == "day" else self._report.groups[:MOST_SHOWN]
        rows = list(map(self._group_row, groups))
        dearest = {
            row.anchor for row in nlargest(MOST_SHOWN, rows, key=lambda r: r.trend.lost.size)
        }
        return [row._replace(has_plots=row.anchor in dearest) for row in rows]

    def _group_row(self, group: Group) -> PageRow:
        trend, drawn = self._charts.groups[group.key], self._charts.conversations
        own = {
            "session": [each for each in drawn if each.name == group.key],
            "project": [each for each in drawn if each.project and each.project == group.key],
        }
        of_app = [each for each in drawn if each.app and each.app == group.key]
        return PageRow(
            anchor=anchors.of_row("group", group.key),
            name=group.key or "(none)",
            about=wording.about_session(group, self._report, self._by),
            trend=trend,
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
        names = sorted(apps, key=lambda n: (-savings[n], -(apps[n].cost.usd or 0), -tokens[n], n))
        return list(map(self._app_row, names[:MOST_SHOWN]))

    def _app_row(self, name: str) -> PageRow:
        trend = self._charts.apps[name]
        own = [finding for finding in self._report.findings if finding.app == name]
        main = own[0] if own else None
        saving, tokens = sum(f.saving_usd for f in own), sum(f.saving_tokens for f in own)
        return PageRow(
            anchor=anchors.of_row("app", name),
            name=name,
            about="",
            trend=trend,
            saving=wording.saving_cell(trend.cost.usd, saving, tokens, main),
            main_finding=main.id if main else None,
            changes=[change for change in self._report.changes if change.app == name],
            conversations=[each for each in self._charts.conversations if each.app == name],
        )


def _is_during(change: Change, trend: Trend) -> bool:
    """Whether its app has calls in this group, and the group has calls around its hour."""
    if change.app not in trend.apps or not trend.periods:
        return False
    return trend.periods[0].start - timedelta(hours=1) < change.time < trend.periods[-1].end
