"""What pings would do for the apps of the user's own, beside the best policy."""

from collections.abc import Collection, Iterator, Mapping
from math import fsum
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.causes.case import Case
from coldspot.causes.lifetimes import relived
from coldspot.engine.idle import best_pings, pauses_of
from coldspot.fixes.markers import SetLifetime
from coldspot.link.steps import App, Step
from coldspot.model.calls import Usage
from coldspot.views.plan.policies import BEST, Options
from coldspot.views.view import View, app_name

MOST_APPS = 3


class KeepAlive(NamedTuple):
    extra: float
    """What the app's bill would grow by."""
    words: str


def keep_alive(case: Case, options: Options | None, priced: Collection[Step]) -> KeepAlive | None:
    """With the lifetime that makes it cheapest. None where no number of pings pays."""
    found = []
    for lifetime, usages in _lifetimes(case, options):
        outcome, words = best_pings(pauses_of(case, usages))
        if outcome.total > 0:
            more = (
                step.prices.input_cost(usage) - step.prices.input_cost(step.usage)
                for step, usage in usages.items()
                if step.usage and step in priced
            )
            gain = fsum(gain for step, gain in outcome.gains.items() if step in priced)
            found.append(KeepAlive(fsum(more) - gain, f"{lifetime}, and {words}"))
    return min(found, key=lambda each: round(each.extra, 10), default=None)


def _lifetimes(case: Case, options: Options | None) -> Iterator[tuple[str, dict[Step, Usage]]]:
    """The app's calls with the best markers: with their lifetimes, and with the short one."""
    billed = {step: step.usage for step in case.app.steps if step.usage}
    own, short = dict[Step, Usage](), relived(case, long=False)
    if options:
        trial, best = options.trial, options.fixes[BEST]
        kept = tuple(fix for fix in best if not isinstance(fix, SetLifetime))
        tried = [fixes for policy, fixes in options.fixes.items() if policy.lifetime == "short"]
        brief = min([(*kept, SetLifetime("short")), *tried], key=lambda f: trial.bill(f).total)
        for usages, fixes in (own, best), (short, brief):
            pairs = zip(trial.steps, trial.bill(fixes).usages, strict=True)
            usages.update((step, usage) for step, usage in pairs if step.is_replayed)
    for usages in short, own:
        whole = {s: replace(usages.get(s, was), output=was.output) for s, was in billed.items()}
        is_long = any(usage.write_long for usage in whole.values())
        yield f"use the {'long' if is_long else 'short'} lifetime", whole


def advice(
    found: Mapping[App, KeepAlive], best: Mapping[App, float], current: float, view: View
) -> Iterator[str]:
    """`best` is what the best policy adds to each app's bill."""
    gains = {app: best[app] - each.extra for app, each in found.items()}
    apps = sorted(gains, key=lambda app: -gains[app])
    apps = [app for app in apps if gains[app] > 0] or apps[:1]
    if not apps:
        return
    cost = current + fsum(best.values()) - fsum(gains[app] for app in apps)
    verdict = "less" if gains[apps[0]] > 0 else "no less"
    ways = [
        f"for {app_name(app, view)}, " * (len(best) > 1) + found[app].words
        for app in apps[:MOST_APPS]
    ]
    more = " For the others, add `--where app=NAME`." * (len(apps) > MOST_APPS)
    yield (
        f"Keep-alive would cost ${cost:,.2f}, {verdict} than the best policy: "
        f"{'; '.join(ways)}.{more}"
    )
