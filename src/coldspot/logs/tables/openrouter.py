"""OpenRouter's activity export counts no cache writes. Their premium shows only in its dollars."""

from collections.abc import Sequence
from contextlib import suppress

from coldspot.logs.reader import Source
from coldspot.model.calls import Call
from coldspot.providers import Catalog

TOLERANCE = 0.01
"""The share by which the two sums may differ: the export rounds each row's dollars."""

_TOTAL = "cost_total"
_NOT_FOR_TOKENS = ("cost_web_search", "cost_file_processing")


class Charges:
    """What the export says that its calls cost, to hold against what their counts come to."""

    def __init__(self) -> None:
        self._charges: list[tuple[Call, float]] = []
        self._charged = self._counted = 0.0

    @staticmethod
    def are_in(columns: Sequence[str]) -> bool:
        return _TOTAL in columns and "generation_id" in columns

    def add(self, call: Call, cells: dict[str, str]) -> None:
        with suppress(ValueError):
            total, *others = (
                float(cells.get(name, "").strip("$ ").replace(",", ".") or 0)
                for name in (_TOTAL, *_NOT_FOR_TOKENS)
            )
            # With the user's own key, the provider bills the tokens and the total is only a fee.
            if total > 0 and not cells.get("byok_usage_inference", "").strip("0., "):
                self._charges.append((call, total - sum(others)))

    def add_up(self) -> None:
        """Once the counts of the calls so far are final."""
        if not self._charges:
            return
        catalog = Catalog()
        for call, dollars in self._charges:
            if call.usage and (rates := catalog.rates(call, call.usage.input)):
                self._charged += dollars
                self._counted += rates.cost(call.usage)
        self._charges = []

    def check(self, source: Source) -> None:
        charged, counted = self._charged, self._counted
        if abs(charged - counted) > TOLERANCE * charged:
            reason = "; the export counts no cache writes" if charged > counted else ""
            source.warn(
                f"its {_TOTAL} differs from the report's dollars: it adds up to ${charged:,.4f} "
                f"where the token counts come to ${counted:,.4f} at list prices{reason}"
            )
