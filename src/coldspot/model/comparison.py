"""The result of `compare`: plain data, equal to the JSON."""

from msgspec import Struct

from coldspot.model.report import Finding, Totals


class Comparison(Struct, frozen=True, kw_only=True):
    schema: int = 1
    before: Totals
    after: Totals
    gone: list[Finding]
    """As BEFORE had them. The others are as AFTER has them."""
    new: list[Finding]
    kept: list[Finding]
    unproven: dict[str, str]
    """By the id of a finding that is gone: why AFTER could not have shown it."""
    warnings: list[str]
