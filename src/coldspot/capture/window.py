"""The engine, run over the latest calls of a stream that has no end."""

from collections import defaultdict, deque
from contextlib import suppress
from copy import copy
from typing import NamedTuple

from coldspot.apis import follow_chains
from coldspot.causes import CAUSES
from coldspot.engine import judge
from coldspot.link.steps import Step
from coldspot.logs.captures.exchange import read_line
from coldspot.model.calls import Call, InputError
from coldspot.model.report import ExplainedCall
from coldspot.providers import Catalog, Config
from coldspot.views.explain import explain

MOST_CALLS = 300
MOST_BYTES = 256 << 20
"""Of log lines. Calls share their history, so they take far less memory than this."""


class Judged(NamedTuple):
    call: ExplainedCall
    lost_usd: dict[str, float]
    """By cause."""


class Window:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._calls: deque[tuple[Call, int]] = deque()

    def judge(self, lines: list[bytes]) -> list[Judged]:
        """Explain these log lines by the ones before them. Failed calls are left out."""
        known = len(self._calls)
        for line in lines:
            with suppress(InputError, ValueError):
                if call := read_line(line):
                    self._calls.append((call, len(line)))
        calls = [copy(call) for call, _ in self._calls]  # Following chains changes them.
        size = sum(size for _, size in self._calls)
        while len(self._calls) > MOST_CALLS or size > MOST_BYTES:
            size -= self._calls.popleft()[1]
        if len(calls) == known:
            return []

        follow_chains(calls)
        catalog = Catalog(self._config)
        verdicts = judge(calls, catalog)
        new = [step for step in verdicts.steps if step.number >= known]
        lost: dict[Step, dict[str, float]] = {step: defaultdict(float) for step in new}
        for fault in verdicts.faults:
            # A call that has yet to come can make a premium pay.
            for share in () if CAUSES[fault.cause].is_premium else fault.shares:
                if share.missed and share.step in lost:
                    lost[share.step][fault.cause] += share.cost
        explained = explain(verdicts, new, catalog)
        return [Judged(call, dict(lost[step])) for call, step in zip(explained, new, strict=True)]
