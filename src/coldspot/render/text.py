"""The report on one screen: the bill, the first thing to do, and how to look closer."""

from coldspot.model.report import Break, Finding, Report, Topic, highest
from coldspot.render import changes, wording
from coldspot.render.commands import PIPED, Invocation
from coldspot.render.escape import plain
from coldspot.render.terminal import WIDTH, bar, pack, paint, paragraphs, table, was_now, wrap

SCREEN = 40
"""Lines, beside a table of groups. Findings are given in full for as long as they fit."""
LISTED = 8
CHANGES_LISTED = 3
BAR_WIDTH = 20
INDENT = 3


def report_text(
    report: Report,
    by: str | None = None,
    banner: str = "",
    gap: str = "",
    given: Invocation = PIPED,
) -> str:
    """`gap` says which calls the log is known to lack."""
    scope = pack(wording.scope(report), 0, " · ") + wrap(" ".join(wording.filters(report)))
    above = (
        [paint(line, "yellow") for line in wrap(banner)] + scope,
        _bills(report),
        _changes(report),
    )
    below = (
        wrap(gap if report.findings else wording.no_findings(report, gap)),
        _dim(wrap(" ".join([*wording.caveats(report), *report.notes]))),
        _closer_look(report, by, given),
    )
    room = SCREEN - paragraphs(*above, *below).count("\n")
    return paragraphs(*above, _groups(report, by) if by else [], *_findings(report, room), *below)


def _findings(report: Report, room: int) -> list[list[str]]:
    """As many in full as there is `room` for, and at least one. The next few get their heading."""
    # A group's row points to its main finding, so that one's fix must be on the page.
    wanted = {report.ranks[group.top_finding] for group in report.groups if group.top_finding}
    shown = [(n, each) for n, each in enumerate(report.topics, 1) if n <= LISTED or n in wanted]
    unlisted = len(report.topics) - len(shown)
    for in_full in range(LISTED, 0, -1):
        full, rest = [], []
        for rank, topic in shown:
            if rank <= in_full or rank in wanted:
                full.append(_heading(rank, topic.whole) + _details(rank, topic, report))
            else:
                rest += _heading(rank, topic.whole) + _brief(topic, report)
        blocks = [*full, rest + _dim([f"And {unlisted:,} more."] if unlisted else [])]
        if paragraphs(*blocks).count("\n") < room:
            break
    return blocks


def _closer_look(report: Report, by: str | None, given: Invocation) -> list[str]:
    if not report.findings:
        return []
    flags = [*(["--by", by] if by else []), "--output", "report.html"]
    lines = [f"Look closer:     {given.command('report', report.filter, *flags)}"]
    if risks := [f.quality_risk for f in report.findings if f.saves and (f.diff or f.recipe)]:
        flags = ["--risk", "review"] if highest(risks) == "review" else []
        lines.append(f"Diffs and code:  {given.command('fix', report.filter, *flags)}")
    return lines


def _dim(lines: list[str]) -> list[str]:
    return [paint(line, "dim") for line in lines]


def _bills(report: Report) -> list[str]:
    bills = wording.bills(report)
    largest = max(bill.size or 0 for bill in bills)
    digits = max(len(bill.amount) for bill in bills)
    room = WIDTH - len("No caching") - digits - max(len(bill.remark) for bill in bills) - 6
    width = max(0, min(BAR_WIDTH, room)) if largest else 0
    lines = [
        f"{bill.name:<10}  {paint(bill.amount.rjust(digits), 'bold')}  "
        f"{paint(bar(bill.size, largest, width).ljust(width), colour)}  {bill.remark}".rstrip()
        for bill, colour in zip(bills, ("yellow", "dim", "green"), strict=False)
    ]
    if step := wording.first_step(report):
        lines.append(paint(f"Do first    {plain(step)}", "bold"))
    return lines + wrap(wording.not_in_the_bill(report.totals))


def _changes(report: Report) -> list[str]:
    lines = []
    for change in report.changes[:CHANGES_LISTED]:
        colour = "red" if change.is_open else "dim" if change.is_drop else "green"
        sign = paint("▼" if change.is_drop else "▲", colour)
        lines.append(f"{sign}  {paint(changes.headline(change, report), 'bold')}")
        lines += pack(changes.details(change, report), INDENT)
    if more := len(report.changes[CHANGES_LISTED:]):
        lines += _dim([f"And {more:,} more. --format markdown gives every change."])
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


def _details(rank: int, topic: Topic, report: Report) -> list[str]:
    finding, example = topic.whole, topic.whole.example
    facts = [f"Cause: {finding.cause}.", *wording.facts(finding, report)]
    if rank == 1:
        facts.append(f"{wording.first_seen(finding, report)} {example.source}")
    lines = wording.code_lines(finding.origin, finding.text_origin)
    return [
        *was_now(example.was, example.now, INDENT),
        *pack([f"{words} {line}." for words, line in lines], INDENT),
        *wrap(finding.fix, INDENT),
        *_dim(pack([*wording.context(topic, report), *facts], INDENT)),
    ]


def _brief(topic: Topic, report: Report) -> list[str]:
    finding = topic.whole
    apps = [f"In {len(topic.parts):,} apps."] if topic.parts[1:] else wording.context(topic, report)
    action = [f"{finding.action}."] if finding.action and finding.active else []
    return pack([*action, *apps], INDENT)


def break_text(found: Break | None, strict: bool, fix: str = "") -> str:
    if found is None:
        part = "all of the first" if strict else "all that the first one caches"
        return f"No break: the second request repeats {part}.\n"
    heading = f"The prefix breaks at {paint(plain(found.path), 'bold')}: {found.cause}"
    return paragraphs([heading, *was_now(found.was, found.now, INDENT), *wrap(fix, INDENT)])
