"""Price a coding agent's settings on all the apps that they reach, and take those that pay.

One setting can hold for several apps, such as a main loop and its sub-agents.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from coldspot.causes.fault import IDLE_TIME, LIFETIME
from coldspot.causes.shared.agents import last_version
from coldspot.causes.shared.pings import NET_OF_PINGS
from coldspot.engine.choice import without_hopes
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.offers import Offer, Offers, remedies
from coldspot.engine.pricing import within_reach
from coldspot.engine.settings import AgentSetting, Owner, Reach, SettingGains, Settings
from coldspot.link.counts import owner_of
from coldspot.link.heads import of_app
from coldspot.link.steps import App
from coldspot.providers.agents import Lever, agents


def installation_of(app: App) -> Owner | None:
    """The copy of a coding agent that this app is a part of, if its settings can be priced."""
    times = app.steps.table.time[app.steps.positions]
    if app.agent not in agents() or app.sampled or np.isnan(times).all():
        return None
    return app.agent, *chain(*owner_of(app.steps[0].call).items())


def gains_of(diagnoses: Sequence[Diagnosis]) -> SettingGains:
    """What each setting would gain on these apps, which are of one installation."""
    apps = [each.case.app for each in diagnoses]
    gains = SettingGains(apps[0].agent)
    gains.told = max(map(last_version, apps))
    lifetimes = dict.fromkeys(["", *(lever.lifetime for lever in agents()[gains.agent].levers)])
    for each in diagnoses:
        offers: dict[str, Offers] = {}
        for offer, dollars, calls in _gains(each, LIFETIME):
            gains.dollars[_reach(each), offer.option.name] += dollars
            gains.calls[_reach(each), offer.option.name] += calls
            offers.setdefault(offer.option.name, (offer,))
        for name in lifetimes:
            _add_idle_gains(gains, each._replace(others=each.others + offers.get(name, ())), name)
        for offer in _offers(each, IDLE_TIME)[:1]:
            gains.expiries[each.case.app.key, offer.fault.place] += len(offer.option.misses)
    return gains


def _add_idle_gains(gains: SettingGains, diagnosis: Diagnosis, lifetime: str) -> None:
    part = _reach(diagnosis)
    for offer in _offers(diagnosis, IDLE_TIME)[:1]:
        left = diagnosis.trial.unsaved(remedies(_made(diagnosis)), offer.option.misses)
        gains.unsaved[part, lifetime] += left.dollars
    for offer, dollars, _ in _gains(diagnosis, IDLE_TIME):
        lever, pings = map(int, offer.option.name.split())
        if part.is_within(agents()[gains.agent].levers[lever]):
            gains.idle[part, lifetime, lever, pings] += dollars


def with_settings(diagnosis: Diagnosis, settings: Settings) -> Diagnosis:
    """The app with those that reach it: first the lifetimes, then idle time."""
    for setting in (*settings.get(_reach(diagnosis).project, ()), *settings[None]):
        diagnosis = _with(diagnosis, setting)
    return diagnosis


def _reach(diagnosis: Diagnosis) -> Reach:
    labels = diagnosis.case.app.labels
    return Reach(
        labels.get("project", ""), "subagent" if labels.get("agent") == "subagent" else "main"
    )


def _made(diagnosis: Diagnosis) -> Offers:
    rewrites, others = within_reach(diagnosis)
    return rewrites + others


def _offers(diagnosis: Diagnosis, slot: str) -> list[Offer]:
    """The settings for an empty slot. Where a gateway changes the lifetime, they are not wrong."""
    if any(offer.slot == slot for offer in diagnosis.rewrites + diagnosis.others):
        return []
    return [each for each in diagnosis.offered if each.slot == slot and each.option.is_setting]


def _gains(diagnosis: Diagnosis, slot: str) -> Iterator[tuple[Offer, float, int]]:
    """Each setting, the dollars that it saves, and the number of calls whose bill it changes."""
    trial, made = diagnosis.trial, _made(diagnosis)
    bases = [remedies(each) for each in {made, without_hopes(made) if slot == LIFETIME else made}]
    for offer in _offers(diagnosis, slot):
        savings = (trial.costs(base) - trial.costs([*base, offer.option.remedy]) for base in bases)
        saved = min(savings, key=np.sum)
        yield offer, float(saved.sum()), int((saved != 0).sum())


def _with(diagnosis: Diagnosis, setting: AgentSetting) -> Diagnosis:
    lever = agents()[diagnosis.case.app.agent].levers[setting.lever]
    slot = LIFETIME if lever.lifetime else IDLE_TIME
    name = lever.lifetime or f"{setting.lever} {setting.pings}"
    for offer in _offers(diagnosis, slot) if _reach(diagnosis).is_within(lever) else ():
        if offer.option.name == name:
            taken = _worded(offer, setting, lever, diagnosis)
            diagnosis = diagnosis._replace(others=(*diagnosis.others, taken))
    return diagnosis


def _worded(offer: Offer, setting: AgentSetting, lever: Lever, diagnosis: Diagnosis) -> Offer:
    place, earlier = of_app(setting.places, diagnosis.case.app.key), diagnosis.others
    fault = replace(offer.fault, place=place or offer.fault.place)
    said = [offer.option.advice, _what_it_does(lever), setting.words, lever.caveat]
    if setting.reaches_both:
        said.append("It holds for the main loop and sub-agents, and is priced on both.")
    if lever.pings:
        said.append(NET_OF_PINGS)
    if lever.compaction:
        fault = replace(fault, risk="review", estimated=True)
    words = [str(o.option.detail.get("setting", "")) for o in earlier if o.fault.key == fault.key]
    detail = {"setting": " ".join(filter(None, [*words, setting.words]))}
    option = replace(offer.option, advice=" ".join(filter(None, said)), detail=detail)
    return replace(offer, fault=fault, option=option)


def _what_it_does(lever: Lever) -> str:
    if compaction := lever.compaction:
        return (
            f"Idle compaction summarises a conversation of {compaction.from_tokens:,} tokens or "
            f"more after {compaction.after / 60:g} minutes, while it is still cached. That loses "
            "detail."
        )
    return "Pings keep the entry alive." if lever.pings else ""
