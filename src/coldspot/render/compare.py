"""A comparison, for the terminal and for a pull request."""

from collections.abc import Iterator
from typing import NamedTuple

from coldspot.model.comparison import Comparison
from coldspot.model.report import Finding, Totals
from coldspot.render import wording
from coldspot.render.escape import code, markdown
from coldspot.render.figures import count, number, percent, saved, usd, wait
from coldspot.render.markdown import markdown_table
from coldspot.render.terminal import pack, paint, paragraphs, table, wrap

LISTED = 20
"""Findings under each heading. GitHub refuses a comment of over 65,536 characters."""
INDENT = 2
_IN_DOLLARS = "cost", "less", "more"
_IN_TOKENS = "tokens computed", "fewer tokens computed", "more tokens computed"


class ComparisonSection(NamedTuple):
    heading: str
    colour: str
    findings: list[Finding]
    totals: Totals
    """Of the side that its findings come from."""
    needs_fixing: bool = False


def comparison_text(result: Comparison) -> str:
    blocks = [[paint(line, "bold") for line in wrap(_headline(result))]]
    blocks.append(table(_rows(result), "<>>") + wrap(_not_in_the_bills(result)))
    for section in _sections(result):
        lines = [paint(section.heading, section.colour)]
        for finding in section.findings[:LISTED]:
            places = wording.code_lines(finding.origin, finding.text_origin)
            facts = [*_facts(finding, section, result), *(f"{w} {line}." for w, line in places)]
            lines += wrap(f"{finding.cause}: {finding.title}", INDENT)
            lines += (paint(line, "dim") for line in pack(facts, 2 * INDENT))
            lines += wrap(finding.fix, 2 * INDENT) if section.needs_fixing else []
        blocks.append(lines + wrap(_more(section), INDENT))
    return paragraphs(*blocks)


def comparison_markdown(result: Comparison) -> bytes:
    blocks = [f"### Prompt cache: {markdown(_headline(result))}"]
    blocks += [markdown_table(_rows(result), "<>>"), _not_in_the_bills(result)]
    for section in _sections(result):
        items = [_item(finding, section, result) for finding in section.findings[:LISTED]]
        blocks += [f"**{section.heading}**", "\n".join(items), _more(section)]
    if result.warnings:
        said = (markdown(" ".join(each.splitlines()), keep_code=True) for each in result.warnings)
        blocks += ["**Warnings**", "\n".join(f"- {each}" for each in list(said)[:LISTED])]
    return ("\n\n".join(filter(None, blocks)) + "\n").encode()


def _item(finding: Finding, section: ComparisonSection, result: Comparison) -> str:
    places = wording.code_lines(finding.origin, finding.text_origin)
    said = [
        f"- {code(finding.cause)}: {markdown(finding.title)}.",
        markdown(" ".join(_facts(finding, section, result))),
        *(f"{words} {code(line)}." for words, line in places),
        markdown(finding.fix, keep_code=True) if section.needs_fixing else "",
    ]
    return " ".join(filter(None, said))


def _headline(result: Comparison) -> str:
    counts = [f"{len(each.findings):,} {each.heading.lower()}" for each in _sections(result)]
    said = ", ".join(counts) or "No finding on either side"
    before, after, changes = result.before, result.after, []
    about = "about " if before.estimated_calls or after.estimated_calls else ""
    if _has_dollars(result):
        changes.append(_change(before.usd_per_call, after.usd_per_call, about, _IN_DOLLARS))
    if _needs_tokens(result):
        was, now = _computed_per_call(before), _computed_per_call(after)
        changes.append(_change(was, now, about, _IN_TOKENS))
    if not any(changes):
        return f"{said}; the cost of a call is unknown."
    return f"{said}; {' and '.join(filter(None, changes))} for each call."


def _change(was: float | None, now: float | None, about: str, words: tuple[str, str, str]) -> str:
    if not was or now is None:
        return ""
    same, less, more = words
    change = now / was - 1
    if round(change, 2) == 0:
        return f"the same {same}"
    return f"{about}{percent(abs(change))} {more if change > 0 else less}"


def _has_dollars(result: Comparison) -> bool:
    return result.before.cost_usd is not None and result.after.cost_usd is not None


def _needs_tokens(result: Comparison) -> bool:
    """Whether the dollars leave any call out."""
    unpriced = result.before.unpriced_calls or result.after.unpriced_calls
    return bool(unpriced) or not _has_dollars(result)


def _computed_per_call(totals: Totals) -> float | None:
    return totals.computed / totals.calls if totals.calls and totals.hit_rate is not None else None


def _rows(result: Comparison) -> list[list[str]]:
    column = _dollar_column if _has_dollars(result) else _token_column
    before, after = column(result.before), column(result.after)
    rows = [["", "Before", "After"], *([name, before[name], after[name]] for name in before)]
    sides = result.before, result.after
    if _has_dollars(result) and _needs_tokens(result):
        rows.append(["Tokens computed", *(_token_column(s)["Tokens computed"] for s in sides)])
    if any(side.wait_median_seconds is not None for side in sides):
        rows.append(["First token, median", *(wait(side.wait_median_seconds) for side in sides)])
        rows.append(["First token, 95th percentile", *(wait(s.wait_p95_seconds) for s in sides)])
    return rows


def _not_in_the_bills(result: Comparison) -> str:
    sides = {"Before": result.before, "After": result.after}
    said = {name: wording.not_in_the_bill(totals) for name, totals in sides.items()}
    return " ".join(f"{name}: {words}" for name, words in said.items() if words)


def _token_column(totals: Totals) -> dict[str, str]:
    about = "~" if totals.estimated_calls else ""
    each = _computed_per_call(totals)
    return {
        "Calls": number(totals.calls),
        "Hit rate": percent(totals.hit_rate),
        "Tokens computed": "n/a" if totals.hit_rate is None else about + number(totals.computed),
        "For each call": "n/a" if each is None else about + number(each),
    }


def _dollar_column(totals: Totals) -> dict[str, str]:
    about = "~" if totals.estimated_calls and totals.cost_usd is not None else ""
    cost, each = totals.cost_usd, totals.usd_per_call
    share = cost / totals.no_cache_usd if cost is not None and totals.no_cache_usd else None
    return {
        "Calls": number(totals.calls),
        "Hit rate": percent(totals.hit_rate),
        "Spent": about + usd(cost),
        "For each call": "n/a" if each is None else about + usd(each),
        "For each 1,000 calls": "n/a" if each is None else about + usd(1000 * each),
        "Against no caching": percent(share),
    }


def _sections(result: Comparison) -> list[ComparisonSection]:
    unproven = [each for each in result.gone if each.id in result.unproven]
    gone = [each for each in result.gone if each.id not in result.unproven]
    sections = [
        ComparisonSection("New", "red", result.new, result.after, needs_fixing=True),
        ComparisonSection("Gone", "green", gone, result.before),
        ComparisonSection("Unproven", "yellow", unproven, result.before),
        ComparisonSection("Kept", "yellow", result.kept, result.after, needs_fixing=True),
    ]
    return [section for section in sections if section.findings]


def _facts(finding: Finding, section: ComparisonSection, result: Comparison) -> Iterator[str]:
    if section.totals is result.before and finding.id in result.unproven:
        yield f"AFTER {result.unproven[finding.id]}."
    if finding.app:
        yield f"App: {finding.app}" + ("" if finding.app.endswith((".", "…")) else ".")
    calls = section.totals.calls if finding.cost_usd is None else section.totals.priced_calls
    if calls and finding.saves:
        hedge, scale = wording.hedge(finding), 1000 / calls
        saving = saved(scale * finding.saving_usd, round(scale * finding.saving_tokens))
        yield f"{wording.reach(finding)}; its fix is worth {hedge}{saving} in each 1,000 calls."
    else:
        yield f"{wording.reach(finding)}."
    if not finding.active:
        yield "It has stopped."


def _more(section: ComparisonSection) -> str:
    rest = len(section.findings) - LISTED
    return f"And {count(rest, 'more finding')}: --format json has all." if rest > 0 else ""
