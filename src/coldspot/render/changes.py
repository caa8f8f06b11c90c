"""How every format words a change. Nothing is escaped yet."""

from coldspot.model.report import Change, Report
from coldspot.render.figures import day, percent, usd
from coldspot.render.wording import app_line


def headline(change: Change, report: Report) -> str:
    rates = f"from {percent(change.hit_rate_before)} to {percent(change.hit_rate_after)}"
    when = f"{day(change.time, report.window)}, {change.time:%H:%M} UTC"
    return f"The hit rate {'fell' if change.is_drop else 'rose'} {rates} on {when}"


def stake(change: Change) -> str:
    dollars = change.usd_per_day
    if dollars is None:
        return "A drop" if change.is_drop else "A rise"
    verb = "Saves" if dollars < 0 else "Cost" if change.recovered else "Costs"
    return f"{verb} {usd(abs(dollars))} a day"


def new_labels(change: Change) -> str:
    return ", ".join(f"{name} {change.labels[name]}" for name in change.new_labels)


def facts(change: Change, report: Report) -> list[str]:
    """What came with it, and whether it still holds."""
    said = [f"It came with {new_labels(change)}."] if change.new_labels else []
    if change.recovered:
        said.append(f"It recovered on {day(change.recovered, report.window)}.")
    elif change.is_drop:
        said.append("It has not recovered.")
    return said


def explanation(change: Change, report: Report) -> str:
    if change.finding is None:
        return "No finding explains it." if change.is_drop else ""
    rank = report.ranks[change.finding]
    return f"Finding {rank} explains it." if change.is_drop else f"Finding {rank} shrank with it."


def details(change: Change, report: Report) -> list[str]:
    app = app_line(change.app) if report.apps > 1 else ""
    dollars = "" if change.usd_per_day is None else f"{stake(change)}."
    said = [app, dollars, *facts(change, report), explanation(change, report)]
    return [sentence for sentence in said if sentence]
