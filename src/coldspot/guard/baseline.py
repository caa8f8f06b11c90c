"""A stored JSON report, of which only a few keys are read, so that any version's opens."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from coldspot.model.calls import InputError


class _Totals(Struct):
    cost_usd: float | None


class _Finding(Struct):
    id: str
    saving_usd: float


class Baseline(Struct):
    schema: Literal[1]
    totals: _Totals
    findings: list[_Finding]

    def waste(self, counted: Mapping[str, float]) -> float:
        """In percent of its bill. `counted` is the share of a finding that is not exempt."""
        saving = sum(finding.saving_usd * counted.get(finding.id, 1) for finding in self.findings)
        return 100 * saving / self.totals.cost_usd if self.totals.cost_usd else 0.0


def load_baseline(path: Path) -> Baseline:
    advice = f"Make one with: coldspot report PATH --format json --output {path}"
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Baseline)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {advice}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON report ({error}). {advice}") from None
