"""calls ─ link ─▶ steps ─ replay, or count ─▶ misses ─ find ─▶ faults ─ price ─▶ shares"""

from collections import defaultdict
from collections.abc import Sequence

from coldspot.engine.agents import gains_of, installation_of, with_settings
from coldspot.engine.diagnosis import Diagnosis, diagnose
from coldspot.engine.pricing import price
from coldspot.engine.settings import Owner, SettingGains
from coldspot.engine.verdicts import NO_CHOICES, AppVerdict, Choices, Verdicts
from coldspot.link import link
from coldspot.link.steps import App
from coldspot.link.tallies import Tallies
from coldspot.model.calls import Call
from coldspot.model.columns import Counts
from coldspot.model.table import CallTable
from coldspot.providers import Catalog
from coldspot.remedies.traffic import LinkedLog, Traffic

__all__ = ["NO_CHOICES", "Choices", "Verdicts", "judge"]


def judge(
    calls: Sequence[Call] | CallTable,
    catalog: Catalog,
    choices: Choices = NO_CHOICES,
    neighbours: Sequence[int] | Counts = (),
    numbers: Counts | None = None,
    is_excerpt: bool = False,
) -> Verdicts:
    """The faults of these calls, each with what it costs and what its fix would save.

    What `choices` settles is priced and not chosen again. For the other arguments, see `link`.
    """
    tallies = Tallies(choices.verdicts, list(choices.apps))
    steps, apps = link(CallTable.of(calls), catalog, tallies, numbers, neighbours, is_excerpt)
    log = LinkedLog(steps, catalog, tallies)

    def diagnosis_of(app: App) -> Diagnosis:
        return diagnose(Traffic(app, log), choices.for_app(app))

    verdicts: dict[App, AppVerdict] = {}
    installations: dict[Owner, list[App]] = defaultdict(list)
    for app in apps:
        if owner := installation_of(app):
            installations[owner].append(app)
        else:
            [verdicts[app]] = price([diagnosis_of(app)])

    gains: dict[Owner, SettingGains] = {}
    for owner, own in installations.items():
        diagnoses = list(map(diagnosis_of, own))
        if owner not in choices.settings:
            gains[owner] = gains_of(diagnoses)
        settings = choices.settings.get(owner) or gains[owner].settings()
        priced = price([with_settings(each, settings) for each in diagnoses])
        verdicts.update(zip(own, priced, strict=True))

    return Verdicts(log, [verdicts[app] for app in apps], choices, gains)
