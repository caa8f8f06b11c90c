"""The report on one screen, money first."""

from coldspot.model.report import Break, Finding, Report
from coldspot.render import changes, wording
from coldspot.render.escape import plain
from coldspot.render.terminal import (
    WIDTH,
    bar,
    pack,
    paint,
    paragraphs,
    recipe_lines,
    table,
    was_now,
    wrap,
)

IN_FULL = 4
LISTED = 12
CHANGES_LISTED = 6
BAR_WIDTH = 20
INDENT = 3


def report_text(report: Report, by: str | None = None, banner: str = "", gap: str = "") -> str:
    """`gap` says which calls the log is known to lack."""
    # A group's row points to its main finding, so that one's fix must be on the page.
    wanted = {group.top_finding for group in report.groups}
    full, brief = [], []
    first_with: dict[str, int] = {}  # the rank at which each fix is first spelt out
    for rank, finding in enumerate(report.findings, 1):
        heading = _heading(rank, finding) + pack(wording.context(finding, report, by), INDENT)
        if rank <= IN_FULL or finding.id in wanted or len(report.findings) == IN_FULL + 1:
            earlier = first_with.setdefault(finding.fix, rank)
            fix = finding.fix if earlier == rank else f"The fix is the same as for {earlier}."
            full.append(heading + _details(finding, fix, report))
        else:
            brief.append(heading)
    rest = [line for heading in brief[:LISTED] for line in heading]
    if brief:
        more = f"And {len(brief) - LISTED:,} more. " if len(brief) > LISTED else ""
        rest.append(paint(f"{more}--format markdown or html gives every fix.", "dim"))
    scope = pack(wording.scope(report), 0, " · ") + wrap(" ".join(wording.filters(report)))
    return paragraphs(
        [paint(line, "yellow") for line in wrap(banner)] + scope,
        _bills(report) + wrap(wording.not_in_the_bill(report.totals)),
        _changes(report),
        _groups(report, by) if by else [],
        *(full or [wrap(wording.no_findings(report, gap))]),
        wrap(gap) if full else [],
        rest,
        _dim(pack(wording.caveats(report)) + wrap("\n".join(report.notes))),
    )


def _dim(lines: list[str]) -> list[str]:
    return [paint(line, "dim") for line in lines]


def _bills(report: Report) -> list[str]:
    bills = wording.bills(report)
    largest = max(bill.size or 0 for bill in bills)
    digits = max(len(bill.amount) for bill in bills)
    room = WIDTH - len("No caching") - digits - max(len(bill.remark) for bill in bills) - 6
    width = max(0, min(BAR_WIDTH, room)) if largest else 0
    return [
        f"{bill.name:<10}  {paint(bill.amount.rjust(digits), 'bold')}  "
        f"{paint(bar(bill.size, largest, width).ljust(width), colour)}  {bill.remark}".rstrip()
        for bill, colour in zip(bills, ("yellow", "dim", "green"), strict=False)
    ]


def _changes(report: Report) -> list[str]:
    lines = []
    for change in report.changes[:CHANGES_LISTED]:
        colour = "red" if change.is_open else "dim" if change.is_drop else "green"
        sign = paint("▼" if change.is_drop else "▲", colour)
        lines.append(f"{sign}  {paint(changes.headline(change, report), 'bold')}")
        lines += pack(changes.details(change, report), INDENT)
    if more := len(report.changes[CHANGES_LISTED:]):
        lines += _dim([f"And {more:,} more. --format markdown or html gives every change."])
    return lines


def _groups(report: Report, by: str) -> list[str]:
    header, *rows = table(wording.group_table(report, by), "<>>>><")
    lines = [header]
    for group, row in zip(report.groups, rows, strict=True):
        about = wording.about_session(group, report, by)
        lines += [row, *_dim(pack([about], INDENT) if about else [])]
    return lines + (_dim(wrap(wording.group_hint(by))) if report.findings else [])


def _heading(rank: int, finding: Finding) -> list[str]:
    number, stake, calls = f"{rank:<2} ", wording.stake(finding), wording.reach(finding)
    start = len(number) + len(stake) + 2
    room = WIDTH - start - len(calls) - 2
    first, *others = wrap(plain(finding.title), width=room) or [""]
    colour = "dim" if not finding.active else "green" if finding.saves else "yellow"
    return [
        f"{number}{paint(stake, colour)}  {paint(first.ljust(room), 'bold')}  {calls}",
        *(" " * start + paint(line, "bold") for line in others),
    ]


def _details(finding: Finding, fix: str, report: Report) -> list[str]:
    example = finding.example
    where = f"{wording.first_seen(finding, report)} {example.source}"
    facts = [f"Cause: {finding.cause}.", *wording.facts(finding, report)]
    lines = wording.code_lines(finding.origin, finding.text_origin)
    return [
        *was_now(example.was, example.now, INDENT),
        *pack([f"{words} {line}." for words, line in lines], INDENT),
        *wrap(fix, INDENT),
        *recipe_lines(wording.recipe(finding, report), INDENT),
        *_dim(pack([*facts, where], INDENT)),
    ]


def break_text(found: Break | None, strict: bool, fix: str = "") -> str:
    if found is None:
        part = "all of the first" if strict else "all that the first one caches"
        return f"No break: the second request repeats {part}.\n"
    heading = f"The prefix breaks at {paint(plain(found.path), 'bold')}: {found.cause}"
    return paragraphs([heading, *was_now(found.was, found.now, INDENT), *wrap(fix, INDENT)])
