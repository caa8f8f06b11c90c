"""The report for a pull request, a ticket or a CI summary."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import indent

from coldspot.model.report import Change, Finding, Report, Topic
from coldspot.render import changes, wording
from coldspot.render.escape import code, markdown, plain_lines


def report_markdown(report: Report, by: str | None = None, banner: str = "") -> bytes:
    bills = [[bill.name, bill.amount, bill.remark] for bill in wording.bills(report)]
    unit = "Input" if report.totals.cost_usd is None else "Cost"
    step = wording.first_step(report)
    blocks = [
        "# Prompt cache report",
        banner and f"> {markdown(banner)}",
        markdown(" · ".join(wording.scope(report))),
        markdown(" ".join(wording.filters(report))),
        markdown_table([["", unit, ""], *bills], "<><"),
        wording.not_in_the_bill(report.totals),
        f"**Do first:** {markdown(step)}." if step else wording.no_findings(report),
    ]
    if report.changes:
        blocks += ["## Changes", "\n".join(_change(each, report) for each in report.changes)]
    if by:
        blocks += [f"## By {markdown(by)}", _groups(report, by)]
    for rank, topic in enumerate(report.topics, 1):
        blocks += _topic(rank, topic, report)
    blocks += _code(report)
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


def _topic(rank: int, topic: Topic, report: Report) -> Iterator[str]:
    finding = topic.whole
    yield f"## {rank}. {markdown(f'{wording.stake(finding)}: {finding.title}')}"
    yield markdown(wording.stopped(finding, report))
    yield f"**What to do:** {prose(finding.fix)}"
    yield "\n".join(line for part in topic.parts for line in _part(part, topic, report))
    facts = markdown(" ".join(wording.facts(finding, report)))
    yield f"{code(finding.cause)}, {wording.reach(finding)}. {facts}".strip()


def _part(part: Finding, topic: Topic, report: Report) -> Iterator[str]:
    """One app's share of a topic, and where it shows."""
    example, lines = part.example, wording.code_lines(part.origin, part.text_origin)
    said = [
        markdown(wording.app_line(part.app)) if report.apps > 1 else "",
        markdown(f"{wording.stake(part)}, {wording.reach(part)}.") if topic.parts[1:] else "",
        markdown(wording.present_rate(part, report)),
        prose(wording.own_advice(part, topic)),
        *(f"{words} {code(line)}." for words, line in lines),
        f"{wording.first_seen(part, report)} {code(example.source)}"
        + (f", in {code(part.path)}." if part.path else "."),
    ]
    yield f"- {' '.join(filter(None, said))}"
    if example.was or example.now:
        for side, text in ("was", example.was), ("now", example.now):
            yield f"  - {side} {code(text) if text else 'nothing'}"


def code_block(text: str) -> str:
    return indent(plain_lines(text), "    ", lambda line: True)


def _code(report: Report) -> Iterator[str]:
    """Each recipe once, under the numbers of the findings that it fixes."""
    ranks: dict[str, set[int]] = defaultdict(set)
    for finding in report.findings:
        if finding.recipe:
            ranks[finding.recipe].add(report.ranks[finding.id])
    for recipe, own in ranks.items():
        yield f"## The code for {' and '.join(map(str, sorted(own)))}"
        yield from recipe_blocks(recipe)


def recipe_blocks(recipe: str | None) -> Iterator[str]:
    for text, is_code in wording.recipe_parts(recipe):
        yield code_block(text) if is_code else prose(text)


def prose(text: str) -> str:
    """Advice as one safe paragraph, with its code spans kept."""
    return markdown(" ".join(text.splitlines()), keep_code=True)


def markdown_table(rows: Sequence[Sequence[str]], align: str) -> str:
    header, *body = ([markdown(field) for field in row] for row in rows)
    rule = ["---:" if side == ">" else "---" for side in align]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
