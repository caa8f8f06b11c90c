"""The report for a spreadsheet: a row for each group, or else for each finding."""

import csv
import io
from collections.abc import Iterable

from msgspec import to_builtins

from coldspot.model.report import Change, Finding, Group, Report, Totals
from coldspot.render.changes import details, headline
from coldspot.render.escape import cell

_OF_THE_WHOLE = ("skipped_records", "wait_median_seconds", "wait_p95_seconds")
_TOTALS = [name for name in Totals.__struct_fields__ if name not in _OF_THE_WHOLE]
_OF_TOP = ["title", "fix", "app", "active"]
"""What a group's row tells of its main finding."""
_FIELDS = Finding.__struct_fields__
_FINDING = [
    *_FIELDS[: _FIELDS.index("example")],
    *("source", "was", "now"),
    *(name for name in _FIELDS[_FIELDS.index("detail") + 1 :] if name != "diff"),
]
_OF_CHANGE = ["hit_rate_before", "hit_rate_after", "usd_per_day", "recovered"]
_CHANGE = ["changes", "changed", *_OF_CHANGE]
"""All of a row's changes in words, then the time and the figures of the first of them."""

Row = dict[str, object]


def report_csv(report: Report, by: str | None = None) -> bytes:
    if by:
        columns = ["key", *_TOTALS, "top_finding", *_OF_TOP, "lost_usd", "start", "project"]
        rows = [_group(group, by, report) for group in report.groups]
    else:
        columns, rows = _FINDING, _findings(report)
    columns = [*columns, *_CHANGE]
    return csv_lines([columns, *([row.get(column) for column in columns] for row in rows)])


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    sheet = io.StringIO()
    csv.writer(sheet, lineterminator="\n").writerows(map(_field, row) for row in rows)
    return sheet.getvalue().encode()


def _findings(report: Report) -> list[Row]:
    """A change that no finding explains has a row of its own, ahead of them."""
    nothing: Row = {"calls": 0, "saving_usd": 0.0}
    rows = [
        nothing | {"app": change.app, "app_key": change.app_key} | _changes([change], report)
        for change in report.changes
        if change.finding is None
    ]
    for finding in report.findings:
        own = [change for change in report.changes if change.finding == finding.id]
        rows.append(to_builtins(finding) | to_builtins(finding.example) | _changes(own, report))
    return rows


def _group(group: Group, by: str, report: Report) -> Row:
    row: Row = to_builtins(group) | to_builtins(group.totals)
    for finding in report.findings:
        if finding.id == group.top_finding:
            row |= {name: getattr(finding, name) for name in _OF_TOP}
    return row | _changes([each for each in report.changes if _is_of(each, group, by)], report)


def _is_of(change: Change, group: Group, by: str) -> bool:
    """By the label that it has. Without that, by its finding."""
    labels = {"app": change.app, "day": change.time.date().isoformat()}
    labels |= {name.lower(): value for name, value in change.labels.items()}
    if by.lower() in labels:
        return labels[by.lower()] == group.key
    return change.finding is not None and change.finding == group.top_finding


def _changes(own: list[Change], report: Report) -> Row:
    if not own:
        return {}
    said = [f"{headline(each, report)}. {' '.join(details(each, report))}" for each in own]
    first = to_builtins(own[0])
    return {"changes": said, "changed": first["time"]} | {name: first[name] for name in _OF_CHANGE}


def _field(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(value)
    return cell(value) if isinstance(value, str) else value
