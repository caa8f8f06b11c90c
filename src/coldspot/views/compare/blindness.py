"""Whether one side of a comparison could have shown a fault that only the other side has."""

from collections import Counter
from collections.abc import Iterator, Sequence

from coldspot.causes import CAUSES
from coldspot.link.heads import same_app
from coldspot.link.steps import Step
from coldspot.model.report import Finding, Report
from coldspot.views.compare.sides import Side

_NEED_TIMES = ("expired", "parallel_race", "ttl_too_long")


def why_blind(side: Side, finding: Finding, home: Side) -> str | None:
    """A phrase such as "has no request bodies". `home` is the side that has the finding."""
    return next(_reasons(side, finding, home), None)


def _reasons(side: Side, finding: Finding, home: Side) -> Iterator[str]:
    report = side.report
    if home.report.version and not report.version:
        yield "was made by an earlier version, which saw fewer faults"
    if finding.evidence == "content" and _has_only_counts(side):
        yield "has no request bodies"
    if report.totals.hit_rate is None:
        yield "has no cache counts"
    if report.app_keys and not any(_is_of(finding, key) for key in report.app_keys):
        yield "has no call of that app, or its prompt has changed too much to tell"
    if any(e.cause == finding.cause and _is_of(finding, e.app_key) for e in report.findings):
        yield "has the same cause at another place in that app"
    faults = side.analysis.faults if side.analysis else ()
    if any(e.breaks and e.cause == finding.cause and _is_of(finding, e.app.key) for e in faults):
        yield "still breaks its prefix in that way, though no fix would pay there"
    if finding.cause in _NEED_TIMES and report.window.start is None:
        yield "has no times"

    steps, homes = _steps(side, finding), _steps(home, finding)
    if steps:
        yield from _by_steps(steps, finding, _earliest_turn(home, finding))
    else:
        yield from _by_totals(report, home.report, finding)

    calls, among = report.totals.calls, home.report.totals.calls
    if steps and homes:
        calls, among = len(steps), len(homes)
    if calls and among and (calls == 1 or calls * finding.calls < among):
        yield "has too few calls for it to strike even once at the same rate"


def _has_only_counts(side: Side) -> bool:
    if side.analysis:
        return not any(step.body for step in side.analysis.steps)
    report = side.report
    has_bodies = any(finding.evidence == "content" for finding in report.findings)
    return not (has_bodies or report.replay.compared or report.totals.estimated_calls)


def _is_of(finding: Finding, key: str) -> bool:
    return not (finding.app_key and key) or same_app(finding.app_key, key)


def _steps(side: Side, finding: Finding) -> list[Step]:
    """Of the finding's app. A report has none."""
    apps = [case.app for case in side.analysis.verdicts.cases] if side.analysis else []
    return [step for app in apps if _is_of(finding, app.key) for step in app.steps]


def _earliest_turn(home: Side, finding: Finding) -> int | None:
    """Counted from 1, in the conversations that have the fault."""
    if home.analysis is None:
        return None
    part = home.analysis.parts()[finding.id]
    missed, turns = {share.step for share in part.misses}, Counter[int]()
    found = []
    for step in part.fault.app.steps:
        turns[step.conversation] += 1
        if step in missed:
            found.append(turns[step.conversation])
    return min(found)


def _by_steps(steps: Sequence[Step], finding: Finding, turn: int | None) -> Iterator[str]:
    lengths = Counter(step.conversation for step in steps)
    if turn == 1 and len(lengths) == 1 and not CAUSES[finding.cause].is_premium:
        yield "has one conversation, and it shows only between two"
    if turn and turn > max(lengths.values()):
        yield f"has no conversation of {turn} calls, and it first struck at that turn"
    if finding.cause == "expired" and not any(map(_follows_a_long_pause, steps)):
        yield "has no pause in which an entry could expire"
    is_too_short = all(step.usage and step.usage.input < step.rules.minimum for step in steps)
    if is_too_short and finding.cause != "below_minimum":
        yield "has only prompts that are too short to be cached"
    if CAUSES[finding.cause].needs_every_call and any(s.app and s.app.sampled for s in steps):
        yield "looks sampled"
    if finding.cause == "provider_miss" and not any(step.call.usage for step in steps):
        yield "has no usage from the provider"


def _follows_a_long_pause(step: Step) -> bool:
    earlier = step.previous or (step.body and step.body.closest)
    if not earlier or step.time is None or earlier.time is None:
        return False
    return step.time - earlier.time > step.rules.lifetime(long=False).seconds


def _by_totals(report: Report, home: Report, finding: Finding) -> Iterator[str]:
    ours, theirs = report.totals, home.totals
    if ours.calls == ours.conversations and theirs.calls != theirs.conversations:
        yield "has no call that continues another"
    if finding.cause == "expired":
        yield "is a report, which does not show its pauses"
