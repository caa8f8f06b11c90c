"""The engine, run on a stream of calls that has no end.

Calls are kept until memory runs out, the oldest going first. Each new one is judged with only the
few that it resembles, so a busy app costs a quiet one neither its history nor time.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.apis import follow_chains
from coldspot.causes import CAUSES
from coldspot.engine import judge
from coldspot.link.heads import head_of, pieces_of
from coldspot.link.layout import lay_out
from coldspot.link.steps import Step
from coldspot.logs.captures.exchange import read_line
from coldspot.model.calls import Block, Call, InputError
from coldspot.model.report import ExplainedCall
from coldspot.providers import Catalog, Config
from coldspot.views.explain import explain

MOST_BYTES = 256 << 20
"""Of the calls that are kept. Text that an earlier call holds too is counted once."""
KIN = 8
"""The latest calls of a conversation, and of an app, that a new call is judged with."""
_CALL_BYTES, _BLOCK_BYTES = 2048, 16
_ENDING = 3
_HEAD_PIECES = 3


class Judged(NamedTuple):
    call: ExplainedCall
    lost_usd: dict[str, float]
    """By cause."""


class Kept(NamedTuple):
    call: Call
    keys: list[Hashable]
    size: int


class RecentCalls:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._kept: dict[int, Kept] = {}
        """By the order of arrival."""
        self._by_key: dict[Hashable, deque[int]] = {}
        self._arrived = self._size = 0

    def judge(self, lines: list[bytes]) -> list[Judged]:
        """Explain these log lines by the ones before them. Failed calls are left out."""
        catalog, first = Catalog(self._config), self._arrived
        kin: set[int] = set()
        for line in lines:
            with suppress(InputError, ValueError):
                if call := read_line(line):
                    kin |= self._take(call, catalog)
        earlier = sorted(number for number in kin if number < first)
        calls = [self._kept[n].call for n in (*earlier, *range(first, self._arrived))]
        self._forget()
        return _judged(calls, len(earlier), catalog) if calls else []

    def _take(self, call: Call, catalog: Catalog) -> set[int]:
        """Keep a call, and give the earlier ones that it may have to do with."""
        self._fill_in_history(call)
        blocks = _blocks(call)
        keys = list(_keys(call, catalog))
        kin = {number for key in (*keys, *blocks) for number in self._by_key.get(key, ())}
        known = {each for number in kin for each in _blocks(self._kept[number].call)}
        size = _CALL_BYTES + _BLOCK_BYTES * len(blocks)
        size += sum(len(each.text) for each in set(blocks) - known)

        self._kept[self._arrived] = Kept(call, keys, size)
        for key in keys:
            self._by_key.setdefault(key, deque(maxlen=KIN)).append(self._arrived)
        self._arrived += 1
        self._size += size
        return kin

    def _fill_in_history(self, call: Call) -> None:
        """Where the provider keeps the history, take it from the call that this one follows."""
        if call.prompt and call.prompt.follows:
            parents = self._by_key.get(("reply", call.prompt.follows), ())
            follow_chains([*(self._kept[number].call for number in parents), call])
            call.prompt = replace(call.prompt, follows=None)

    def _forget(self) -> None:
        while self._size > MOST_BYTES:
            oldest = self._arrived - len(self._kept)
            kept = self._kept.pop(oldest)
            self._size -= kept.size
            for key in kept.keys:
                if self._by_key[key][0] == oldest:
                    self._by_key[key].popleft()
                if not self._by_key[key]:
                    del self._by_key[key]


def _blocks(call: Call) -> list[Block]:
    return [each for part in call.prompt.parts for each in part.blocks] if call.prompt else []


def _keys(call: Call, catalog: Catalog) -> Iterator[Hashable]:
    """What a later call of its conversation, or of its app, would have too. Each comes once."""
    if call.session:
        yield "session", call.session
    if call.prompt is None:
        yield "model", call.model
        return
    if call.prompt.reply:
        yield "reply", call.prompt.reply
    layout = lay_out(call, catalog.rules_for(call))
    messages = layout.blocks[layout.messages + 1 :]
    yield from dict.fromkeys(messages[:1] + messages[-_ENDING:])
    yield from (("head", piece) for piece in sorted(pieces_of(head_of(layout)))[:_HEAD_PIECES])


def _judged(calls: Sequence[Call], earlier: int, catalog: Catalog) -> list[Judged]:
    verdicts = judge(calls, catalog, is_excerpt=True)
    new = [step for step in verdicts.steps if step.number >= earlier]
    lost: dict[Step, dict[str, float]] = {step: defaultdict(float) for step in new}
    for fault in verdicts.faults:
        if CAUSES[fault.cause].is_premium:
            continue  # A call that has yet to come can make a premium pay.
        for step, cost in fault.costs():
            if step in lost:
                lost[step][fault.cause] += cost or 0.0
    explained = explain(verdicts, new)
    return [Judged(call, dict(lost[step])) for call, step in zip(explained, new, strict=True)]
