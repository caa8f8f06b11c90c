"""A stored JSON report, of which only a few keys are read, so that any version's opens."""

import json
from collections.abc import Iterator, Sequence
from math import fsum, inf
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from coldspot.model.calls import InputError
from coldspot.model.report import Finding, Totals
from coldspot.views.findings import is_same_fault


class _BaselineTotals(Struct):
    cost_usd: float | None
    no_cache_usd: float | None = None
    uncached_input: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    unpriced_calls: int = 0


class _BaselineFinding(Struct):
    id: str
    saving_usd: float
    cause: str = ""
    place: str | None = None
    app_key: str | None = None
    saving_tokens: int = 0


class Baseline(Struct):
    schema: Literal[1]
    totals: _BaselineTotals
    findings: list[_BaselineFinding]
    version: str = ""

    def covers(self, finding: Finding) -> bool:
        return any(is_same_fault(stored, finding) for stored in self.findings)

    def waste(self, counted: Sequence[tuple[Finding, float]]) -> float:
        """In percent of its bill. `counted` has the share of each finding that is not exempt."""
        saving = fsum(stored.saving_usd * share for stored, share in self._shares(counted))
        return 100 * saving / self.totals.cost_usd if self.totals.cost_usd else 0.0

    def wasted_tokens(self, counted: Sequence[tuple[Finding, float]]) -> float:
        """The same, in percent of the tokens that were computed.

        A fix that computes more, as not caching does, makes up for no other finding's waste.
        """
        shares = self._shares(counted)
        saving = fsum(max(0, stored.saving_tokens) * share for stored, share in shares)
        computed = (self.totals.uncached_input or 0) + (self.totals.cache_write or 0)
        return 100 * saving / max(1, computed)

    def _shares(
        self, counted: Sequence[tuple[Finding, float]]
    ) -> Iterator[tuple[_BaselineFinding, float]]:
        for stored in self.findings:
            shares = [share for finding, share in counted if is_same_fault(stored, finding)]
            yield stored, max(shares, default=1.0)

    def is_of_the_same_calls(self, totals: Totals) -> bool:
        names = "uncached_input", "cache_read", "cache_write"
        return all(getattr(self.totals, name) == getattr(totals, name) for name in names)

    def caching_lost(self, totals: Totals) -> float:
        """By how many percent the bill has grown, for what it would be with no caching."""
        was, now = self.totals, totals
        if not (was.cost_usd and was.no_cache_usd and now.cost_usd and now.no_cache_usd):
            return inf
        return 100 * ((now.cost_usd / now.no_cache_usd) / (was.cost_usd / was.no_cache_usd) - 1)


def load_baseline(path: Path) -> Baseline:
    advice = f"Make one with: coldspot report PATH --format json --output {path}"
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Baseline)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {advice}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON report ({error}). {advice}") from None
