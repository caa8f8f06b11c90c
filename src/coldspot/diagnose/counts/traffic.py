"""Calls known by their counts, in columns, and the faults claimed on them."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property

from msgspec import Struct

from coldspot.diagnose.ledger import MOST_TOKENS, Fault, Ledger
from coldspot.model.calls import Route, Usage
from coldspot.model.report import Evidence
from coldspot.providers import Catalog, Rates, Rules

FEW = 32
"""Tokens: a difference this small is framing, not a miss."""
ROUNDING = 2_200
"""Tokens by which a hit can fall short where a platform rounds its reads and logs no writes."""
NO_USAGE = Usage()
OWNERS = ("team", "service")


class Family(Struct, eq=False, dict=True):
    """The calls with one model, route and set of labels: as far as counts tell, one program's."""

    rules: Rules
    route: Route
    labels: Mapping[str, str]
    nominal: Rates
    calls: "array[int]"
    blind: bool = False
    """No write is logged, so the cache is taken to hold each whole prompt."""
    automatic: bool = False
    slack: int = FEW

    @cached_property
    def place(self) -> str:
        """Who would make the fix, and in which provider's terms."""
        return f"{self.rules.provider}/{self.route.agent}/{self.automatic}"

    @cached_property
    def owner(self) -> str:
        """Who sets markers and lifetimes, where labels tell. One rule must suit all its calls."""
        return "/".join(self.labels[name] for name in OWNERS if name in self.labels)


Wording = Callable[[Family], tuple[str, str]]
"""A fault's title and fix."""


class Traffic:
    """Every column is indexed as `ledger.calls` is, and filled in for `indices` only."""

    def __init__(self, ledger: Ledger, indices: Sequence[int], catalog: Catalog) -> None:
        self.ledger, self.catalog, self.calls = ledger, catalog, ledger.calls
        calls = ledger.calls if indices else ()
        self.usage = usages = [call.usage or NO_USAGE for call in calls]
        # Flat copies: following a pointer to each Usage takes most of the time of a pass.
        size, held, read, write, reply = (array("i", [0]) * len(calls) for _ in range(5))
        self.size, self.read, self.write = size, read, write
        self.held = held
        """The tokens of the call's prompt that the cache holds after it."""
        self.reply = reply
        """The least by which a prompt that continues this call has grown."""
        self.long = bytearray(len(calls))
        """Whether what is held has the long lifetime."""
        self.claimed = bytearray(len(calls))
        self.family: list[Family] = [None] * len(calls)  # type: ignore[list-item]
        self._faults: dict[tuple[str, str], Fault] = {}

        families: dict[object, Family] = {}
        nominal, buckets = cache(catalog.nominal), set()
        # In the order of reading, which is that of memory.
        for index in range(len(calls)) if len(indices) == len(calls) else sorted(indices):
            call, usage = calls[index], usages[index]
            key = call.model, call.route, *call.labels.items()
            if (family := families.get(key)) is None:
                rules = catalog.rules(call.model, call.route)
                family = Family(rules, call.route, call.labels, nominal(rules), array("i"))
                families[key] = family
            self.family[index] = family
            tokens = usage.uncached + usage.read + usage.write
            if call.clues.bucket:
                buckets.add(index)
            elif tokens and tokens + usage.output <= MOST_TOKENS and not call.clues.summed:
                size[index], held[index] = tokens, tokens - usage.uncached
                read[index], write[index], reply[index] = usage.read, usage.write, usage.output or 1
                if usage.write_long:
                    self.long[index] = 2 * usage.write_long >= usage.write
        self.buckets = list(filter(buckets.__contains__, indices))
        self.indices = array("i", filter(size.__getitem__, indices))
        for index in self.indices:
            self.family[index].calls.append(index)
        self.families = list(dict.fromkeys(map(self.family.__getitem__, indices)))
        writing = {
            (f.rules, f.route) for f in self.families if any(map(write.__getitem__, f.calls))
        }
        for family in self.families:
            self._tell_kind(family, (family.rules, family.route) in writing)

    def _tell_kind(self, family: Family, logs_writes: bool) -> None:
        rules = family.rules
        if logs_writes:
            family.automatic = family.blind = rules.cache == "automatic"
        else:
            family.automatic = rules.cache == "automatic" or rules.implicit
            # Reads of many sizes need writes, so the log has left those out.
            reads = set(map(self.read.__getitem__, family.calls))
            family.blind = family.automatic or len(reads) > 3
        family.slack = max(FEW, rules.slack, rules.step)
        if family.blind:
            if rules.cache != "automatic":
                family.slack = max(family.slack, ROUNDING)
            for index in family.calls:
                self.held[index] = self.size[index]

    def rates(self, index: int) -> Rates:
        return self.ledger.rates[index] or self.family[index].nominal

    def pause(self, index: int) -> float:
        """Seconds since the call that this one continues. Without times, nothing expires."""
        now, then = self.calls[index].time, self.calls[self.ledger.previous[index]].time
        return 0.0 if now is None or then is None else now - then

    def grew(self, index: int) -> bool:
        """Whether the prompt has room for all of the one before it, and that one's reply."""
        before = self.ledger.previous[index]
        return self.size[index] >= self.size[before] + self.reply[before]

    def lost(self, index: int) -> int:
        held = min(self.held[self.ledger.previous[index]], self.size[index])
        return held - self.read[index]

    def over_a_hit(self, index: int, tokens: int) -> float:
        return self.rates(index).over_a_hit(self.usage[index], tokens)

    def repair(self, index: int, read: int, write: int = 0, long: bool = False) -> None:
        """Once fixed, the call reads and writes this many more tokens."""
        was = self.ledger.repaired[index] or self.usage[index]
        write_long = was.write_long + write if long else min(was.write_long, was.write + write)
        split = was.uncached - read - write, was.read + read, was.write + write, write_long
        self.ledger.repaired.put(index, *split)

    def fault(
        self,
        cause: str,
        family: Family,
        wording: Wording,
        place: str = "",
        evidence: Evidence = "counts",
    ) -> Fault:
        """The one fault with this cause and place, worded for the first family that has it."""
        key = cause, f"{family.place}/{place}"
        if key not in self._faults:
            self._faults[key] = Fault(*key, evidence, *wording(family))
            self.ledger.faults.append(self._faults[key])
        return self._faults[key]


def advice(family: Family, own: str, others: str = "") -> str:
    """What to do in one's own code or, if a third party's agent made the calls, as its user."""
    if not (client := family.route.agent):
        return own
    return others or f"{client} builds these requests, so ask its makers to fix this. {own}"


def say_unknown(fault: Fault) -> None:
    """Mark a fault that takes a missing cache count as zero."""
    if not fault.estimated:
        fault.estimated = True
        fault.fix += " The log has no cache counts, and they are taken as zero: check that first."
