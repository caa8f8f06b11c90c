"""How two answers to one question differ, in short lines that read other -> this."""

from math import isclose

EXACT = 1e-9
"""Sums of the same dollars in another order differ by less than this share."""
CLOSE = 0.01
"""The share by which dollars that are not the bill may differ."""
NO_DOLLARS = 1e-12
"""What rounding leaves of a bill less an equal one."""

TOTALS = {
    **dict.fromkeys(("calls", "uncached_input", "cache_read", "cache_write", "output"), 0),
    **dict.fromkeys(("estimated_calls", "unpriced_calls", "skipped_records"), 0),
    **dict.fromkeys(("cost_usd", "no_cache_usd"), EXACT),
    **dict.fromkeys(("saving_usd", "expected_usd"), CLOSE),
}
FINDING = {"place": 0, "path": 0, "calls": 0, "cost_usd": CLOSE, "saving_usd": CLOSE}
PLAN = {"current_usd": EXACT, "floor_usd": CLOSE}
SAME_FINDING = [("place", "path", "calls"), ("place", "path"), ("place",), ("path",), ()]
"""What two findings of one cause and app must share to be paired, the surest first."""


def differences(command, theirs, ours):
    """A line for each difference. A crash is one, even where both sides crash."""
    for side, answer in ("this side", ours), ("the other side", theirs):
        for failure in answer.keys() & {"crashed", "refused"}:
            return [f"{command} {failure} on {side}: {' '.join(answer[failure].split())[:120]}"]
    return list({"report": _in_reports, "plan": _in_plans}[command](theirs, ours))


def _in_reports(theirs, ours):
    yield from _changed("totals", theirs["totals"], ours["totals"], TOTALS)
    gone, new = list(theirs["findings"]), list(ours["findings"])
    for shared in SAME_FINDING:
        keys = ("cause", "app", *shared)
        for was in list(gone):
            if now := next((f for f in new if all(f[key] == was[key] for key in keys)), None):
                gone.remove(was)
                new.remove(now)
                yield from _changed(_name(was), was, now, FINDING)
    for word, findings in ("gone", gone), ("new", new):
        for each in findings:
            figures = (f"{key} {_shown(each[key])}" for key in ("calls", "cost_usd", "saving_usd"))
            yield f"{word} {_name(each)}: {', '.join(figures)}"


def _in_plans(theirs, ours):
    yield from _changed("plan", theirs, ours, PLAN)
    was, now = ({p["name"]: p["cost_usd"] for p in plan["policies"]} for plan in (theirs, ours))
    for name in was | now:
        old, new = was.get(name, "absent"), now.get(name, "absent")
        if not _agree(old, new, CLOSE):
            yield f"plan '{name}': {_change(old, new)}"


def _changed(what, was, now, tolerances):
    """One line with all the keys that differ, or none."""
    changes = [
        f"{key} {_change(was[key], now.get(key, 'absent'))}"
        for key, tolerance in tolerances.items()
        if not _agree(was[key], now.get(key, "absent"), tolerance)
    ]
    return [f"{what}: {', '.join(changes)}"] if changes else []


def _agree(old, new, tolerance):
    if _are_numbers(old, new):
        return isclose(old, new, rel_tol=tolerance, abs_tol=NO_DOLLARS)
    return old == new


def _change(old, new):
    share = f" ({100 * (new - old) / abs(old):+.3g}%)" if _are_numbers(old, new) and old else ""
    return f"{_shown(old)} -> {_shown(new)}{share}"


def _are_numbers(*values):
    return all(isinstance(value, int | float) for value in values)


def _shown(value):
    return f"{value:.5g}" if isinstance(value, float) else repr(value)


def _name(finding):
    at = f" at {finding['path']}" if finding["path"] else ""
    return f"{finding['cause']}{at} in {finding['app'][:48]!r}"
