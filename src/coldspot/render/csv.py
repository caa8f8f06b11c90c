"""The report for a spreadsheet: a row for each group, or else for each finding."""

import csv
import io

from msgspec import to_builtins

from coldspot.model.report import Finding, Report, Totals
from coldspot.render.escape import cell

_TOTALS = [name for name in Totals.__struct_fields__ if name != "skipped_records"]
_OF_TOP = ["title", "fix", "app", "active"]
"""What a group's row tells of its main finding."""
_FIELDS = Finding.__struct_fields__
_FINDING = [
    *_FIELDS[: _FIELDS.index("example")],
    *("source", "was", "now"),
    *(name for name in _FIELDS[_FIELDS.index("detail") + 1 :] if name != "diff"),
]


def report_csv(report: Report, by: str | None = None) -> bytes:
    if by:
        advice = {f.id: {name: getattr(f, name) for name in _OF_TOP} for f in report.findings}
        columns = ["key", *_TOTALS, "top_finding", *_OF_TOP]
        rows = [
            to_builtins(group) | to_builtins(group.totals) | advice.get(group.top_finding or "", {})
            for group in report.groups
        ]
    else:
        columns = _FINDING
        rows = [to_builtins(f) | to_builtins(f.example) for f in report.findings]
    sheet = io.StringIO()
    writer = csv.writer(sheet, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_field(row.get(column)) for column in columns] for row in rows)
    return sheet.getvalue().encode()


def _field(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(value)
    return cell(value) if isinstance(value, str) else value
