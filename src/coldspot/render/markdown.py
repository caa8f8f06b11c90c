"""The report for a pull request, a ticket or a CI summary."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from coldspot.model.report import Change, Finding, Report
from coldspot.render import changes, wording
from coldspot.render.escape import code, markdown, plain_lines


def report_markdown(report: Report, by: str | None = None, banner: str = "") -> bytes:
    bills = [[bill.name, bill.amount, bill.remark] for bill in wording.bills(report)]
    unit = "Input" if report.totals.cost_usd is None else "Cost"
    blocks = [
        "# Prompt cache report",
        banner and f"> {markdown(banner)}",
        markdown(" · ".join(wording.scope(report))),
        markdown(" ".join(wording.filters(report))),
        markdown_table([["", unit, ""], *bills], "<><"),
        wording.not_in_the_bill(report.totals),
        "" if report.findings else wording.no_findings(report),
    ]
    if report.changes:
        blocks += ["## Changes", "\n".join(_change(each, report) for each in report.changes)]
    if by:
        blocks += [f"## By {markdown(by)}", _groups(report, by)]
    for rank, finding in enumerate(report.findings, 1):
        blocks += _finding(rank, finding, report, by)
    notes = [*wording.caveats(report), *report.notes, *(f"Warning: {w}" for w in report.warnings)]
    blocks += ["## Notes", "\n".join(f"- {prose(note)}" for note in notes)]
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


def _change(change: Change, report: Report) -> str:
    details = " ".join(changes.details(change, report))
    return f"- **{markdown(changes.headline(change, report))}.** {markdown(details)}"


def _groups(report: Report, by: str) -> str:
    header, *rows = wording.group_table(report, by)
    for group, row in zip(report.groups, rows, strict=True):
        if about := wording.about_session(group, report, by):
            row[0] += f" · {about}"
    return markdown_table([header, *rows], "<>>>><")


def _finding(rank: int, finding: Finding, report: Report, by: str | None) -> Iterator[str]:
    example = finding.example
    yield f"## {rank}. {markdown(f'{wording.stake(finding)}: {finding.title}')}"
    yield markdown(" ".join(wording.context(finding, report, by)))
    if example.was or example.now:
        sides = ("was", example.was), ("now", example.now)
        yield "\n".join(f"- {side} {code(text) if text else 'nothing'}" for side, text in sides)
    lines = wording.code_lines(finding.origin, finding.text_origin)
    yield " ".join(f"{words} {code(line)}." for words, line in lines)
    yield f"**What to do:** {prose(finding.fix)}"
    for text, is_code in wording.recipe_parts(wording.recipe(finding, report)):
        yield indent(plain_lines(text), "    ") if is_code else prose(text)
    place = f" at {code(finding.path)}" if finding.path else ""
    facts = " ".join([*wording.facts(finding, report), wording.first_seen(finding, report)])
    yield (
        f"{code(finding.cause)}{place}, {wording.reach(finding)}. "
        f"{markdown(facts)} {code(example.source)}."
    )


def prose(text: str) -> str:
    """Advice as one safe paragraph, with its code spans kept."""
    return markdown(" ".join(text.splitlines()), keep_code=True)


def markdown_table(rows: Sequence[Sequence[str]], align: str) -> str:
    header, *body = ([markdown(field) for field in row] for row in rows)
    rule = ["---:" if side == ">" else "---" for side in align]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
