"""Whether one side of a comparison could have shown a fault that only the other side has.

It goes by the two reports alone, so a log and its stored report get the same answer.
"""

from collections.abc import Iterator

from coldspot.causes import CAUSES
from coldspot.link.heads import same_app
from coldspot.model.report import Coverage, Finding, Report

_NEED_TIMES = ("expired", "parallel_race", "ttl_too_long")
_NEED_COUNTS = ("evicted", "miss_pattern", "provider_miss", "scattered")


def why_blind(side: Report, finding: Finding, home: Report) -> str | None:
    """A phrase such as "has no request bodies". `home` is the side that has the finding."""
    if not side.coverage:
        return "was made by an earlier version, which does not say what its log could show"
    if finding.evidence == "content" and not any(app.bodies for app in side.coverage):
        return "has no request bodies"
    if not (apps := [app for app in side.coverage if _is_of(finding, app.app_key)]):
        return "has no call of that app, or its prompt has changed too much to tell"
    if any(each.cause == finding.cause and _is_of(finding, each.app_key) for each in side.findings):
        return "has the same cause at another place in that app"
    if any(finding.cause in app.breaks for app in apps):
        return "still breaks its prefix in that way, though no fix would pay there"
    app = max(apps, key=lambda each: (each.app_key == finding.app_key, each.calls))
    reasons = *_missing_evidence(app, finding), *_too_little_traffic(app, finding, home)
    return next(iter(reasons), None)


def _is_of(finding: Finding, key: str) -> bool:
    return not (finding.app_key and key) or same_app(finding.app_key, key)


def _missing_evidence(app: Coverage, finding: Finding) -> Iterator[str]:
    if finding.evidence == "content" and not app.bodies:
        yield "has no request bodies"
    # A replay predicts what a body reads, but not what is then lost on the provider's side.
    is_predicted = app.bodies and finding.cause not in _NEED_COUNTS and finding.place != "lost"
    if not (app.cache_counts or is_predicted):
        yield "has no cache counts"
    if finding.cause in _NEED_TIMES and not app.timed:
        yield "has no times"
    if app.sampled and CAUSES[finding.cause].needs_every_call:
        yield "looks sampled"


def _too_little_traffic(app: Coverage, finding: Finding, home: Report) -> Iterator[str]:
    """Why the fault might not have struck in these calls."""
    is_a_miss, turn = not CAUSES[finding.cause].is_premium, finding.earliest_turn or 0
    own = next((each for each in home.coverage if each.app_key == finding.app_key), None)
    if not app.cacheable:
        yield "has only prompts that are too short to be cached"
    if is_a_miss and turn == 1 and app.conversations == 1:
        yield "has one conversation, and it shows only between two"
    if turn > app.longest_conversation:
        yield f"has no conversation of {turn} calls, and it first struck at that turn"
    if app.calls == 1 or app.calls * finding.calls < (own.calls if own else home.totals.calls or 0):
        yield "has too few calls for it to strike even once at the same rate"
    if finding.cause == "expired" and not app.pauses:
        yield "has no pause in which an entry could expire"
    # At any other place, it took more than the short lifetime to lose an entry, or may have.
    is_of_any_pause = finding.cause != "expired" or finding.place.endswith("short")
    if own and not is_of_any_pause and app.longest_pause_seconds < own.longest_pause_seconds:
        yield "has only shorter pauses, in which an entry may not expire"
    if is_a_miss and not app.hits:
        yield "reads nothing from the cache, so a break would cost it nothing more"
