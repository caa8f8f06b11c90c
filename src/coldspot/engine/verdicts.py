"""What the engine returns."""

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property
from math import fsum
from typing import NamedTuple

import numpy as np

from coldspot.causes.fault import Fault
from coldspot.engine.contests import Contests, add_up, contests_of
from coldspot.engine.diagnosis import Diagnosis
from coldspot.engine.offers import Decisions, Offers
from coldspot.engine.settings import Owner, SettingGains, Settings
from coldspot.engine.shares import Gain
from coldspot.fixes.fix import Fixes
from coldspot.link.heads import of_app
from coldspot.link.steps import App, Step
from coldspot.link.table import Steps
from coldspot.link.tallies import Claim
from coldspot.model.calls import Usage
from coldspot.model.columns import Column, Flags, Rows
from coldspot.providers import Rates
from coldspot.remedies.bill import Bill
from coldspot.remedies.traffic import LinkedLog, Traffic


class Shares(NamedTuple):
    """Each call's part in one fault, earliest first."""

    positions: Rows
    """Of the calls, in `Verdicts.steps`."""
    cost: Column
    """What its miss cost over a hit."""
    tokens: Column
    """Those that it missed."""
    saving: Column
    """What the fix takes off its bill: negative where it makes this call pay for a write."""
    saving_tokens: Column
    missed: Flags
    """False where the call is no miss itself, and only its bill changes with the fix."""
    priced: Flags
    """False where its dollars are not known. Those in the other columns must then not be shown."""
    figures: Mapping[str, Column]
    """Terms of the figures in a finding's `detail`. Those named `_usd` are dollars."""

    @classmethod
    def lost(cls, traffic: Traffic, rows: Rows, cost: Column, tokens: Column) -> "Shares":
        positions, priced = traffic.calls.position[rows], traffic.is_priced[rows]
        nothing, missed = np.zeros(len(rows)), np.ones(len(rows), np.bool_)
        return cls(positions, cost, tokens, nothing, nothing, missed, priced, {})

    @classmethod
    def saved(cls, traffic: Traffic, gain: Gain) -> "Shares":
        rows, dollars, tokens, figures = gain
        positions, priced = traffic.calls.position[rows], traffic.is_priced[rows]
        nothing, missed = np.zeros(len(rows)), np.zeros(len(rows), np.bool_)
        return cls(positions, nothing, nothing, dollars, tokens, missed, priced, figures)

    @classmethod
    def merged(cls, parts: Sequence["Shares"]) -> "Shares":
        """These shares added up, with one row for each call."""
        parts = parts or [_NO_SHARES]
        positions, rows = np.unique(
            np.concatenate([p.positions for p in parts]), return_inverse=True
        )

        def added(columns: Sequence[Column | Flags]) -> Column:
            return np.bincount(rows, np.concatenate(columns), len(positions)).astype(np.float64)

        cost, tokens, saving, saving_tokens, missed, priced = (
            added([getattr(part, name) for part in parts]) for name in cls._fields[1:-1]
        )
        figures = {
            name: added([part.figures.get(name, np.zeros(len(part.positions))) for part in parts])
            for name in dict.fromkeys(name for part in parts for name in part.figures)
        }
        return cls(positions, cost, tokens, saving, saving_tokens, missed > 0, priced > 0, figures)

    def dollars(self, column: Column) -> float | None:
        """The sum of one of its columns of dollars. None where no call is priced."""
        return fsum(column[self.priced]) if self.priced.any() else None

    def where(self, flags: Flags) -> "Shares":
        figures = {name: column[flags] for name, column in self.figures.items()}
        return Shares._make([*(column[flags] for column in self[:-1]), figures])


_NO_SHARES = Shares._make([*np.zeros((7, 0), np.intp), {}])


class PricedFault(Fault, frozen=True, kw_only=True):
    """A fault with its shares, and with the advice and the risk of the options that were taken."""

    app: App
    shares: Shares
    missed: Steps
    """The calls that missed, earliest first."""
    lead: str = ""
    """Its advice without the words of its fixes."""
    fixes: Fixes = ()
    """Those that its saving is priced by."""
    beside: Fixes = ()
    """All that are made in its app."""
    fix_with: Sequence[tuple[str, str]] = ()
    """The faults that must be fixed too before its fix pays in full, by cause and place."""

    def costs(self) -> Iterator[tuple[Step, float | None]]:
        """Each call that missed by this fault, with what that cost if it is known."""
        shares = self.shares.where(self.shares.missed)
        for step, cost, is_priced in zip(
            self.missed, shares.cost.tolist(), shares.priced, strict=True
        ):
            yield step, cost if is_priced else None


class Choices(NamedTuple):
    """The remedies that were chosen on some calls, to be priced on others of the same apps."""

    apps: Mapping[str, Decisions] = {}
    """By the app's key."""
    settings: Mapping[Owner, Settings] = {}
    verdicts: Mapping[Claim, float] = {}
    """Of the sample's tallies, or of the whole log's where those show otherwise."""

    def for_app(self, app: App) -> Decisions:
        return of_app(self.apps, app.key) or {}


NO_CHOICES = Choices()


class AppVerdict(NamedTuple):
    traffic: Traffic
    faults: Sequence[PricedFault]
    rewrites: Offers
    others: Offers
    """These two are the offers that were taken, and that its user can make."""
    fixed: Bill
    """With them all."""
    expected: Column
    """What each call paid for a cold start that no fault explains."""
    explained: Container[Step]
    """The calls that differ from the replay for a known reason."""
    diagnosis: Diagnosis

    @property
    def app(self) -> App:
        return self.traffic.app

    def decisions(self) -> Decisions:
        """The diagnosis's, with the faults that each rewrite needs beside it."""
        decided, needs = dict(self.diagnosis.decisions()), {f.key: f.fix_with for f in self.faults}
        for offer in (each for each in self.rewrites if each.slot in decided):
            decided[offer.slot] = decided[offer.slot]._replace(needs=needs.get(offer.fault.key))
        return decided


class Verdicts:
    def __init__(
        self,
        log: LinkedLog,
        apps: Sequence[AppVerdict],
        given: Choices,
        gains: Mapping[Owner, SettingGains],
    ) -> None:
        self.log, self.steps, self.tallies = log, log.steps, log.tallies
        self.apps = {verdict.app: verdict for verdict in apps}
        """Earliest first, as the steps are."""
        self.faults = [fault for verdict in apps for fault in verdict.faults]
        self._given, self.gains = given, gains
        """Of the coding agents whose settings were not given."""
        self.predicted = log.as_sent.predicted
        self.agrees = {
            step: agrees
            for step, agrees in log.as_sent.agrees.items()
            if agrees or step not in self.apps[step.app].explained
        }

    @property
    def choices(self) -> Choices:
        """What these calls, as a sample, settle for all the calls of their apps."""
        return Choices(
            {app.key: own.decisions() for app, own in self.apps.items()},
            {owner: gains.settings() for owner, gains in self.gains.items()},
            self.tallies.sums().verdicts(),
        )

    @property
    def contests(self) -> Contests:
        """What the rivals of a sample's choices would save here, if any were given."""
        found = Contests()
        for app, verdict in self.apps.items() if self._given.apps else ():
            key, own = self.tallies.key_of(app), contests_of(verdict.diagnosis)
            add_up(found, {(key, slot): contest for slot, contest in own.items()})
        return found

    def usage(self, step: Step) -> Usage | None:
        return self.log.usage(step)

    def rates(self, step: Step) -> Rates | None:
        return self.log.rates(step)

    def fixed(self, step: Step) -> Usage | None:
        """What the call would be billed with every fix. None where no fix reaches it."""
        verdict = self.apps[step.app]
        is_rewritten = step.is_replayed and verdict.rewrites
        return (
            verdict.fixed.usage(step.row)
            if is_rewritten or self._is_changed[step.position]
            else None
        )

    @cached_property
    def expected(self) -> Column:
        """`AppVerdict.expected`, for all the steps."""
        column = np.zeros(len(self.steps))
        for verdict in self.apps.values():
            column[verdict.traffic.calls.position] = verdict.expected
        return column

    @cached_property
    def _is_changed(self) -> Flags:
        flags = np.zeros(len(self.steps), np.bool_)
        for verdict in self.apps.values():
            flags[verdict.traffic.calls.position] = verdict.fixed.differs_from(
                verdict.traffic.billed
            )
        return flags
