"""The gate behind `check --regressions`."""

from coldspot.model.report import Change, Report
from coldspot.render import changes
from coldspot.render.figures import count
from coldspot.render.verdict import Drop, Verdict
from coldspot.views.changes.levels import FEWEST_DAYS


def check_regressions(report: Report) -> Verdict:
    """Only a drop fails. Where the log could not show one, the verdict says that instead."""
    drops = [_drop(change, report) for change in report.changes if change.is_open]
    notes = [
        " ".join([f"{_heading(change, report)}.", *changes.facts(change, report)])
        for change in report.changes
        if change.recovered
    ]
    days = count(report.window.days, "day")
    if drops:
        summary = f"{count(len(drops), 'drop')} in hit rate with no recovery, in {days}."
        last = max(change.time for change in report.changes if change.is_open)
        notes.append(f"To accept the lower rate, add --since {last:%Y-%m-%dT%H:%MZ}.")
    elif report.totals.hit_rate is None:
        summary = "but the log has no cache counts, so it cannot show a drop in hit rate."
    elif report.window.days < FEWEST_DAYS:
        summary = (
            f"but a log with {days} of timed calls cannot show a drop in hit rate. "
            "Give it two weeks or more."
        )
    else:
        summary = f"no lasting drop in hit rate, in {days} of {count(report.apps, 'app')}."
    return Verdict(not drops, summary, [], notes, drops)


def _drop(change: Change, report: Report) -> Drop:
    lines = [" ".join([f"{changes.stake(change)}.", *changes.facts(change, report)])]
    for finding in report.findings:
        if finding.id == change.finding:
            lines += [f"Cause: {finding.cause}. {finding.title}.", f"Fix: {finding.fix}"]
    return Drop(_heading(change, report), lines)


def _heading(change: Change, report: Report) -> str:
    return f"{change.app}: {changes.headline(change, report)}"
