"""The sentences that the text, Markdown and HTML reports share. None of them is escaped yet."""

import re
from datetime import time, timedelta
from difflib import SequenceMatcher
from textwrap import dedent
from typing import NamedTuple

from coldspot.causes import CAUSES
from coldspot.model.report import Finding, FixList, Group, Plan, Report, Topic, Totals
from coldspot.render.all_clear import no_findings as no_findings
from coldspot.render.figures import (
    count,
    dates,
    day,
    instant,
    minute,
    number,
    percent,
    rough_number,
    rough_usd,
    saved,
    tokens,
    usd,
    wait,
)

MODELS_NAMED = 2
APPS_NAMED = 5
RISKS = {
    "none": "none (the model sees the same prompt)",
    "low": "low (the same information, placed differently)",
    "review": "review (the model gets other content or settings)",
}


class NamedAmount(NamedTuple):
    name: str
    size: float | None
    """In dollars or, for all the rows alike, in tokens."""
    amount: str
    remark: str


def scope(report: Report) -> list[str]:
    """What the report covers."""
    totals, models = report.totals, [model or "unnamed model" for model in report.models]
    if len(models) > MODELS_NAMED:
        models = [f"{models[0]} and {len(models) - 1} more"]
    parts = [
        count(totals.calls, "call") if totals.calls is not None else "Usage totals",
        count(totals.conversations, "conversation") if totals.conversations else "",
        dates(report.window),
        ", ".join(models),
    ]
    return [part for part in parts if part]


def filters(report: Report) -> list[str]:
    """What narrowed the report, a sentence each. Nothing for a whole log."""
    chosen = report.filter
    parts = [f"with {label}={value}" for label, value in chosen.where.items()]
    if since := chosen.since:
        parts.append(f"since {instant(since)}")
    if until := chosen.until:
        is_whole_day = until.time() == time.min
        last = f"until {instant(until - timedelta(days=1))}" if is_whole_day else ""
        parts.append(last or f"before {instant(until)}")
    said = [f"Only calls {', '.join(parts)}."] if parts else []
    if chosen.untimed_calls:
        said.append(
            f"That leaves out the log's {count(chosen.untimed_calls, 'call')} with no time."
        )
    return said


def bills(report: Report) -> list[NamedAmount]:
    """The bill as it was, without caching, and once fixed."""
    totals = report.totals
    if totals.cost_usd is None:
        return _work(report)
    rows = [
        ("Spent", totals.cost_usd, f"hit rate {percent(totals.hit_rate)}"),
        ("No caching", totals.no_cache_usd, _worth_of_caching(totals)),
    ]
    if totals.saving_usd > 0:
        rows.append(("Once fixed", totals.fixed_usd, _total_saving(report)))
    about = "~" if totals.estimated_calls else ""
    return [
        NamedAmount(name, cost, usd(None) if cost is None else about + usd(cost), remark)
        for name, cost, remark in rows
    ]


def _work(report: Report) -> list[NamedAmount]:
    """The same rows in input tokens that are computed, for calls that have no price."""
    totals, rate = report.totals, percent(report.totals.hit_rate)
    spared = f"caching spares you {rate}" if totals.hit_rate else ""
    rows = [("Computed", totals.computed, f"hit rate {rate}"), ("No caching", totals.input, spared)]
    # Without cache counts, a saving is off the replay's figure, which the first row is not.
    if totals.saving_tokens > 0 and totals.hit_rate is not None:
        saving = f"saves {_weakest_hedge(report)}{tokens(totals.saving_tokens)}"
        is_past = not any(finding.active for finding in report.findings if finding.saves)
        remark = "all in the past" if is_past else percent(totals.saving_tokens / totals.computed)
        rows.append(("Once fixed", totals.computed - totals.saving_tokens, f"{saving}, {remark}"))
    about = "~" if totals.estimated_calls else ""
    named = [NamedAmount(name, size, about + tokens(size), remark) for name, size, remark in rows]
    if totals.hit_rate is None and not about:
        named[0] = named[0]._replace(amount=f"up to {named[0].amount}")
    return named


def not_in_the_bill(bill: Totals | FixList | Plan) -> str:
    """What the dollars leave out, to stand beside them. Empty if they are whole, or absent."""
    if (bill.current_usd if isinstance(bill, Plan) else bill.cost_usd) is None:
        return ""
    unpriced, with_fees = bill.unpriced_calls, bill.calls_with_fees
    parts = [count(unpriced, "unpriced call")] if unpriced else []
    if with_fees:
        parts.append(f"the fees for searches or other tools in {count(with_fees, 'call')}")
    return f"The dollars leave out {', and '.join(parts)}." if parts else ""


def _worth_of_caching(totals: Totals) -> str:
    if not totals.cost_usd or not totals.no_cache_usd or totals.hit_rate is None:
        return ""
    extra = totals.cost_usd / totals.no_cache_usd - 1
    if abs(extra) < 1e-9:
        used = totals.cache_read or totals.cache_write
        return "caching saves you nothing" if used else "nothing was cached"
    if extra > 0:
        return f"caching costs you {percent(extra)} extra"
    return f"caching saves you {percent(-extra)}"


def _weakest_hedge(report: Report) -> str:
    """Of the findings that are in the total saving."""
    in_tokens = report.totals.cost_usd is None
    counted = (f for f in report.findings if (f.saves if in_tokens else f.saving_usd > 0))
    return max(map(hedge, counted), key=len, default="")


def _total_saving(report: Report) -> str:
    totals = report.totals
    saving = f"saves {_weakest_hedge(report)}{usd(totals.saving_usd)}"
    past = [not finding.active for finding in report.findings if finding.saving_usd > 0]
    if past and all(past):
        return f"{saving}, all in the past"
    if rate := monthly(totals.monthly_usd, report):
        return f"{saving}, {rate}"
    if totals.monthly_usd:
        return f"{saving} in {count(report.basis.days, 'day')} of use"
    if (calls := totals.priced_calls) and calls < 1000:  # A short recording saves only cents.
        return f"{saving}, {rough_usd(1000 * totals.saving_usd / calls)} in each 1,000 calls"
    return saving


def monthly(amount: float | None, report: Report) -> str:
    """A few scattered days say nothing of a month."""
    return f"about {rough_usd(amount)} a month" if amount and report.basis.is_mostly_busy else ""


def hedge(finding: Finding) -> str:
    if finding.saves and finding.detail.get("saving_is") == "upper bound":
        return "up to "
    return "~" if finding.estimated else ""


def amount(finding: Finding) -> str:
    """What its fix saves or, where none does, what it lost. In dollars, or else in tokens."""
    if finding.saves:
        return hedge(finding) + saved(finding.saving_usd, finding.saving_tokens)
    return hedge(finding) + saved(finding.cost_usd or 0.0, finding.lost_tokens)


def stake(finding: Finding) -> str:
    """What a finding leads with."""
    if finding.saves:
        return f"{'Save' if finding.active else 'Past'} {amount(finding)}"
    if finding.cost_usd or finding.lost_tokens:
        return f"Lost {amount(finding)}"
    return "Unpriced" if finding.cost_usd is None else "No saving"


def first_step(report: Report) -> str:
    """The first thing to do and what it saves, in one line. Empty where there is no finding."""
    if not report.topics:
        return ""
    first = report.topics[0].whole
    if not first.active:
        return "Nothing: each fault below has stopped"
    if not first.saves:
        return "No fix for the findings below is shown to pay"
    needs = f" with {_needs(first, report)}" if _needs(first, report) else ""
    return f"{first.action} (1{needs}): saves {amount(first)}"


def _needs(finding: Finding, report: Report) -> str:
    ranks = {report.ranks[id] for id in finding.fix_with if id in report.ranks}
    return " and ".join(map(str, sorted(ranks - {report.ranks[finding.id]})))


def reach(finding: Finding) -> str:
    """A row of an aggregated export holds many calls."""
    return count(finding.calls, "row" if finding.evidence == "totals" else "call")


def facts(finding: Finding, report: Report, at_length: bool = False) -> list[str]:
    """What a reader weighs before acting on a finding. The page, `at_length`, shows its cost."""
    said = []
    lost = finding.lost_tokens
    if finding.saves and lost > 1.25 * max(0, finding.saving_tokens):
        said.append(f"{count(lost, 'token')} went unread in all.")
    if (finding.cost_usd or lost) and not finding.saves:
        said.append("Not counted as a saving.")
    elif not at_length and (finding.cost_usd or 0) > 1.25 * finding.saving_usd:
        what = "premium" if CAUSES[finding.cause].is_premium else "misses"
        said.append(f"The {what} cost {usd(finding.cost_usd)} in all.")
    elif at_length and finding.cost_usd and finding.saving_usd > finding.cost_usd + 0.005:
        said.append("The fix also makes other tokens cheaper.")
    if (sooner := finding.sooner_seconds) and sooner > 0:
        said.append(f"A typical call of these would start {hedge(finding)}{wait(sooner)} sooner.")
    if needs := _needs(finding, report):
        said.append(f"Pays in full only if you also fix {needs}.")
    if finding.saves or finding.quality_risk != "none":
        risk = finding.quality_risk
        said.append(f"Quality risk: {RISKS[risk] if at_length else risk}.")
    return said


def present_rate(finding: Finding, report: Report) -> str:
    """Why its monthly figure is not its saving spread over the whole log."""
    since, rate = finding.monthly_since, monthly(finding.monthly_usd, report)
    return f"At its rate since {day(since, report.window)}, {rate}." if since and rate else ""


def first_seen(finding: Finding, report: Report) -> str:
    """To be followed by the file and line."""
    seen = finding.first_seen
    return f"First seen {minute(seen, report.window)} UTC at" if seen else "First seen at"


def context(topic: Topic, report: Report) -> list[str]:
    """Whose fault it is, and whether it has stopped."""
    finding = topic.whole
    apps = app_line(finding.app) if report.apps > 1 else ""
    if topic.parts[1:]:
        named = [f"{each.app} ({amount(each)})" for each in topic.parts[:APPS_NAMED]]
        more = f" and {len(topic.parts) - len(named):,} more" if topic.parts[APPS_NAMED:] else ""
        apps = f"Apps: {', '.join(named)}{more}. The example is of the first."
    return [sentence for sentence in (apps, stopped(finding, report)) if sentence]


def own_advice(part: Finding, topic: Topic) -> str:
    """The sentences of one app's advice whose figures are not those of the topic's."""
    sentences = re.split(r"(?<=\.) ", part.fix)
    return " ".join(each for each in sentences if each not in topic.whole.fix)


def app_line(name: str) -> str:
    return f"App: {name}" + ("" if name.endswith((".", "…")) else ".")


def stopped(finding: Finding, report: Report) -> str:
    if finding.active or finding.last_seen is None:
        return ""
    return f"It has stopped: last seen on {day(finding.last_seen, report.window)}."


def code_lines(origin: str | None, text_origin: str | None) -> list[tuple[str, str]]:
    """Where to look in the user's own code: some words, each followed by a file and line."""
    if origin and origin == text_origin:
        return [("Text built and sent at", origin)]
    lines = ("Text built at", text_origin), ("Call made at", origin)
    return [(words, line) for words, line in lines if line]


def recipe_parts(recipe: str | None) -> list[tuple[str, bool]]:
    """Its paragraphs, each with whether it is code."""
    paragraphs = recipe.split("\n\n") if recipe else []
    return [(dedent(each), each.startswith(" ")) for each in paragraphs]


def tag(finding: Finding, report: Report) -> str:
    """How a table points to a finding."""
    return f"{report.ranks[finding.id]}. {finding.cause}" + ("" if finding.active else " (past)")


def caveats(report: Report) -> list[str]:
    """What was expected, how far the figures can be trusted, and what they leave out."""
    totals, replay, said = report.totals, report.replay, []
    if (seconds := totals.saving_seconds) and seconds > 0:
        saving = f"{_weakest_hedge(report)}{wait(seconds)}"
        said.append(f"By the log's own timings, the fixes save {saving} of waiting in all.")
    if totals.expected_calls:
        cost = f", {usd(totals.expected_usd)}" if totals.expected_usd is not None else ""
        starts = count(totals.expected_calls, "cold start")
        said.append(f"Expected: {starts} that no fix avoids{cost}.")
    if replay.compared:
        calls = count(replay.compared, "call")
        said.append(f"The replay matched the provider on {number(replay.matched)} of {calls}.")
    else:
        said.append("No replay could be checked against the provider.")
    if totals.estimated_calls or any(hedge(finding) == "~" for finding in report.findings):
        said.append("~ marks an estimate.")
    has_changed = any(each.monthly_since or not each.active for each in report.findings)
    if has_changed and monthly(totals.monthly_usd, report):
        said.append("The monthly figure takes each fault at its present rate.")
    if totals.skipped_records:
        said.append(f"Skipped: {count(totals.skipped_records, 'record')}.")
    return said


def group_table(report: Report, by: str) -> list[list[str]]:
    """A header, then a row for each group. Sessions are ranked by their loss, and show that."""
    top = {finding.id: tag(finding, report) for finding in report.findings}
    is_session = by.lower() == "session"
    in_tokens = report.totals.cost_usd is None
    names = ("Computed", "To save") if in_tokens else ("Spent", "Lost" if is_session else "To save")
    rows = [[by, "Calls", "Hit rate", *names, "Main finding"]]
    for group in report.groups:
        totals = group.totals
        paid = rough_number(totals.computed) if in_tokens else spent(totals)
        at_stake = usd(group.lost_usd) if "Lost" in names else group_saving(group, report)
        figures = number(totals.calls), percent(totals.hit_rate), paid, at_stake
        rows.append([group.key or "(none)", *figures, top.get(group.top_finding or "", "")])
    return rows


def spent(totals: Totals) -> str:
    """For a cell of a table: "over $1.20" where the bill leaves something out."""
    is_part = totals.cost_usd is not None and not_in_the_bill(totals)
    return f"over {usd(totals.cost_usd)}" if is_part else usd(totals.cost_usd)


def group_saving(group: Group, report: Report) -> str:
    totals = group.totals
    main = next((f for f in report.findings if f.id == group.top_finding), None)
    return saving_cell(totals.cost_usd, totals.saving_usd, totals.saving_tokens, main)


def saving_cell(cost: float | None, dollars: float, in_tokens: int, main: Finding | None) -> str:
    """What a row of a table can save, as sure as its main finding is. With no cost, in tokens."""
    saving = max(0, in_tokens) if cost is None else dollars
    amount = f"{rough_number(saving)} tokens" if cost is None else usd(saving)
    return (hedge(main) if main and saving else "") + amount


def about_session(group: Group, report: Report, by: str) -> str:
    """What tells a person which session an id stands for. Other groups need nothing."""
    if by.lower() != "session" or group.key is None:
        return ""
    when = minute(group.start, report.window) if group.start else ""
    return " · ".join(filter(None, (group.project, when)))


def group_hint(by: str) -> str:
    return f"For all the findings of one {by}, add `--where {by}=VALUE`."


def code_spans(advice: str) -> list[str]:
    """Prose at the even positions, and what stands between backticks at the odd ones."""
    return re.split(r"`([^`]+)`", advice)


Marked = list[tuple[str, bool]]
"""Stretches of an excerpt, each with whether it changed."""


def marked(was: str, now: str) -> tuple[Marked, Marked]:
    """Compared word by word: single letters that happen to agree would only scatter the marks."""
    old, new = (re.findall(r"\w+|.", text, re.DOTALL) for text in (was, now))
    steps = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return (
        [("".join(old[i:j]), step != "equal") for step, i, j, _, _ in steps if i < j],
        [("".join(new[i:j]), step != "equal") for step, _, _, i, j in steps if i < j],
    )
