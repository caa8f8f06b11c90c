"""Whether one side of a comparison could have shown a fault that only the other side has.

It goes by the two reports alone, so a log and its stored report get the same answer.
"""

from coldspot.causes import CAUSES
from coldspot.link.heads import same_app
from coldspot.model.report import Finding, Report

LIKE_PACE = 1.25
"""Calls that follow each other faster by more than this may be too close for an entry to expire.
Two runs of one program differ by less."""

_NEED_TIMES = ("expired", "parallel_race", "ttl_too_long")


def why_blind(side: Report, finding: Finding, home: Report) -> str | None:
    """A phrase such as "has no request bodies". `home` is the side that has the finding."""
    if lack := _missing_evidence(side, finding, home):
        return lack
    if side.app_keys and not any(_is_of(finding, key) for key in side.app_keys):
        return "has no call of that app, or its prompt has changed too much to tell"
    if any(each.cause == finding.cause and _is_of(finding, each.app_key) for each in side.findings):
        return "has the same cause at another place in that app"
    return _too_little_traffic(side, finding, home)


def _is_of(finding: Finding, key: str) -> bool:
    return not (finding.app_key and key) or same_app(finding.app_key, key)


def _missing_evidence(side: Report, finding: Finding, home: Report) -> str | None:
    totals = side.totals
    has_bodies = side.replay.compared or totals.estimated_calls
    has_bodies = has_bodies or any(each.evidence == "content" for each in side.findings)
    if home.version and not side.version:
        return "was made by an earlier version, which saw fewer faults"
    if finding.evidence == "content" and not has_bodies:
        return "has no request bodies"
    if totals.hit_rate is None:
        return "has no cache counts"
    if finding.cause in _NEED_TIMES and side.window.start is None:
        return "has no times"
    return None


def _too_little_traffic(side: Report, finding: Finding, home: Report) -> str | None:
    """Why the fault might not have struck in so few calls.

    One that spared 7 of a conversation's 9 calls is not disproved by a conversation of 7.
    """
    ours, theirs = side.totals, home.totals
    if not ours.cache_read and not CAUSES[finding.cause].is_premium:
        return "reads nothing from the cache, so a break would cost it nothing more"
    if not (ours.calls and ours.conversations and theirs.calls and theirs.conversations):
        return None
    if ours.calls == 1 or ours.calls * finding.calls < theirs.calls:
        return "has too few calls for it to strike even once at the same rate"
    spared = (theirs.calls - finding.calls) // theirs.conversations
    if ours.calls <= spared * ours.conversations:
        return "has conversations that may end before it strikes"
    if finding.cause == "expired" and LIKE_PACE * _mean_pause(side) < _mean_pause(home):
        return "has shorter pauses, in which an entry may not expire"
    return None


def _mean_pause(report: Report) -> float:
    """Seconds from one call to the next."""
    start, end, calls = report.window.start, report.window.end, report.totals.calls or 0
    return (end - start).total_seconds() / (calls - 1) if start and end and calls > 1 else 0.0
