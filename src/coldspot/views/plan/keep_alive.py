"""What pings would do for the apps of the user's own, beside the best policy."""

from collections.abc import Iterator, Mapping, Sequence
from math import fsum
from typing import NamedTuple

from coldspot.causes.shared.pings import own_pings
from coldspot.link.steps import App
from coldspot.remedies.lifetime import ChangeLifetime
from coldspot.remedies.pauses import pauses_under
from coldspot.remedies.remedy import Remedy
from coldspot.views.plan.policies import AppPolicies
from coldspot.views.view import View, app_name

MOST_APPS = 3


class PingPlan(NamedTuple):
    remedies: Sequence[Remedy]
    """The pings, with the markers and the lifetime that they go with."""
    words: str


def keep_alive(policies: AppPolicies) -> PingPlan | None:
    """The pings and the lifetime that are cheapest. None where no number of pings pays."""
    trial, found = policies.trial, []
    best = min(policies.remedies.values(), key=lambda made: round(trial.cost(made), 10))
    short = [own for policy, own in policies.remedies.items() if policy.lifetime == "short"]
    short.append([each for each in best if not isinstance(each, ChangeLifetime)] + short[0])
    for made in min(short, key=trial.cost), best:
        bill = trial.bill(made)
        lapsed = trial.traffic.calls.steps_where(pauses_under(trial.traffic, bill).lost > 0)
        ways = own_pings(lapsed[0].rules) if lapsed else []
        way = min(ways, key=lambda way: round(trial.cost([*made, way[0]]), 12), default=None)
        if way and trial.cost([*made, way[0]]) < trial.cost(made):
            lifetime = "long" if bill.write_long.any() else "short"
            words = f"use the {lifetime} lifetime, and {way[1]}"
            found.append(PingPlan([*made, way[0]], words))
    return min(found, key=lambda each: round(trial.cost(each.remedies), 10), default=None)


def advice(
    found: Mapping[App, tuple[float, str]], best: Mapping[App, float], current: float, view: View
) -> Iterator[str]:
    """What pings add to each app's bill, with their words, is held against the `best` policy."""
    gains = {app: best[app] - extra for app, (extra, _) in found.items()}
    apps = sorted(gains, key=lambda app: -gains[app])
    apps = [app for app in apps if gains[app] > 0] or apps[:1]
    if not apps:
        return
    cost = current + fsum(best.values()) - fsum(gains[app] for app in apps)
    verdict = "less" if gains[apps[0]] > 0 else "no less"
    ways = [
        f"for {app_name(app, view)}, " * (len(best) > 1) + found[app][1] for app in apps[:MOST_APPS]
    ]
    more = " For the others, add `--where app=NAME`." * (len(apps) > MOST_APPS)
    yield (
        f"Keep-alive would cost ${cost:,.2f}, {verdict} than the best policy: "
        f"{'; '.join(ways)}.{more}"
    )
