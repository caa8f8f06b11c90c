"""A coding agent's one policy is its own settings, as the report advises them."""

from collections.abc import Collection
from math import fsum

from coldspot.causes.case import Case, Fault
from coldspot.link.steps import Step


def _settings(case: Case) -> list[Fault]:
    return [fault for fault in case.faults.values() if "setting" in fault.detail]


def extra(case: Case, priced: Collection[Step]) -> float:
    """What its settings add to the bill."""
    shares = (share for fault in _settings(case) for share in fault.shares)
    return -fsum(share.saving for share in shares if share.step in priced)


def steps(case: Case) -> str:
    return " ".join(
        f"{fault.detail['setting']}{' It loses detail.' * (fault.risk == 'review')}"
        for fault in _settings(case)
    )
