"""The results: plain data, equal to the JSON. What is unknown is None, never 0."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from math import fsum
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

Evidence = Literal["content", "hash", "counts", "totals"]
Risk = Literal["none", "low", "review"]
RISKS: tuple[Risk, ...] = ("none", "low", "review")


def highest(risks: Iterable[Risk]) -> Risk:
    return max(risks, key=RISKS.index, default="none")


def exceeds(risk: Risk, limit: Risk) -> bool:
    return RISKS.index(risk) > RISKS.index(limit)


class Break(Struct, frozen=True):
    """A place where one request stops repeating the one before it."""

    path: str
    cause: str
    was: str
    now: str


class Example(Struct, frozen=True):
    source: str
    was: str | None = None
    now: str | None = None


class DiffLine(Struct, frozen=True):
    """A path in a request, what a fix takes out there or puts in, or a remark."""

    kind: Literal["path", "removed", "added", "note"]
    text: str

    def __str__(self) -> str:
        return {"path": "", "removed": "- ", "added": "+ ", "note": "  "}[self.kind] + self.text


class Finding(Struct, frozen=True):
    """One fault, however many calls it touches."""

    id: str
    cause: str
    title: str
    path: str | None
    calls: int
    cost_usd: float | None
    saving_usd: float
    monthly_usd: float | None
    evidence: Evidence
    estimated: bool
    quality_risk: Risk
    fix: str
    fix_with: list[str]
    first_seen: datetime | None
    last_seen: datetime | None
    example: Example
    detail: dict[str, float | int | str]
    app: str = ""
    app_key: str = ""
    place: str = ""
    """With the cause and the app's key, what tells this fault from others in any report."""
    active: bool = True
    origin: str | None = None
    recipe: str | None = None
    """The fix in the framework's own terms. Its lines of code are indented by four spaces."""
    text_origin: str | None = None
    """The line of the program's source that holds the fixed words beside the change."""
    diff: list[DiffLine] = []
    """What the fix does to the request of `example`. Empty where no rewrite is known."""
    saving_tokens: int = 0
    """Input tokens that its fix spares the provider computing.

    It is below zero where the fix gives up reads for cheaper writes, or for none.
    """
    saving_seconds: float | None = None
    """Of waiting for first tokens. None unless the log's own timings show it."""
    sooner_seconds: float | None = None
    """By how much sooner the median call that it hits would start."""
    earliest_turn: int | None = None
    """The earliest place in a conversation, from 1, at which a call missed by it."""
    action: str | None = None
    """What to do, in a few words. None where no fix pays."""
    monthly_since: datetime | None = None
    """From when the monthly figure takes its rate, if not from the start of the log."""

    @property
    def lost_tokens(self) -> int:
        """Those that went unread. Only a finding with no price gives them."""
        lost = self.detail.get("lost_tokens")
        return lost if isinstance(lost, int) else 0

    @property
    def saves(self) -> bool:
        """Whether its fix pays: in dollars or, where there are none, in tokens."""
        return self.saving_tokens > 0 if self.cost_usd is None else self.saving_usd > 0

    @property
    def standing(self) -> tuple[bool, bool, float, float, int, int, str]:
        """Sorts what can be fixed first, by its saving. Then other losses, then what is past."""
        tokens = self.saving_tokens if self.saves else self.lost_tokens
        cost = 0.0 if self.saves else self.cost_usd or 0.0
        sizes = -self.saving_usd, -cost, -tokens, -self.calls
        return not self.active, not self.saves, *sizes, self.id


class Topic(NamedTuple):
    """A fault that a report words once, however many apps have it."""

    whole: Finding
    """The first of the parts, with the sums of them all."""
    parts: list[Finding]
    """One for each app, largest first."""


def _topics(findings: Iterable[Finding]) -> list[Topic]:
    """Findings are of one topic if they read the same, but for the figures in their advice."""
    alike: dict[object, list[Finding]] = {}
    seen = Counter[object]()
    for each in findings:
        words = each.cause, each.title, re.sub(r"\d[\d,.]*", "0", each.fix), each.quality_risk
        kind = each.active, each.saves, each.cost_usd is None, each.detail.get("saving_is")
        # Two such faults in one app are two things to do.
        seen[own := (words, kind, each.app, each.app_key)] += 1
        alike.setdefault((words, kind, seen[own]), []).append(each)
    topics = (Topic(_summed(parts), parts) for parts in alike.values())
    return sorted(topics, key=lambda topic: topic.whole.standing[:-1])


def _summed(parts: list[Finding]) -> Finding:
    first = parts[0]
    if len(parts) == 1:
        return first
    return replace(
        first,
        calls=sum(each.calls for each in parts),
        cost_usd=None if first.cost_usd is None else fsum(each.cost_usd or 0 for each in parts),
        saving_usd=fsum(each.saving_usd for each in parts),
        saving_tokens=sum(each.saving_tokens for each in parts),
        monthly_usd=fsum(each.monthly_usd or 0 for each in parts) or None,
        estimated=any(each.estimated for each in parts),
        fix_with=[id for each in parts for id in each.fix_with],
        last_seen=max(filter(None, (each.last_seen for each in parts)), default=None),
        detail=first.detail | {"lost_tokens": sum(each.lost_tokens for each in parts)},
        sooner_seconds=None,
    )


class Change(Struct, frozen=True):
    """A lasting shift in one app's hit rate."""

    time: datetime
    """The start of the first hour at the new rate."""
    app: str
    app_key: str
    labels: dict[str, str]
    """Those that name its app, and those that took a new value at that time."""
    new_labels: list[str]
    """The names of the latter."""
    hit_rate_before: float
    hit_rate_after: float
    usd_per_day: float | None
    """What it adds to the bill. A rise has a negative figure."""
    finding: str | None
    """The id of the one that came with a drop, or shrank with a rise."""
    recovered: datetime | None = None
    """When a drop's hit rate was back."""

    @property
    def is_drop(self) -> bool:
        return self.hit_rate_after < self.hit_rate_before

    @property
    def is_open(self) -> bool:
        return self.is_drop and self.recovered is None


class Totals(Struct, frozen=True):
    calls: int | None
    conversations: int | None
    uncached_input: int
    cache_read: int
    cache_write: int
    output: int
    hit_rate: float | None
    cost_usd: float | None
    no_cache_usd: float | None
    saving_usd: float
    monthly_usd: float | None
    expected_usd: float | None
    expected_calls: int
    estimated_calls: int
    unpriced_calls: int
    skipped_records: int
    calls_with_fees: int = 0
    """The provider charged them for more than tokens, as for a search. The dollars leave it out."""
    saving_tokens: int = 0
    saving_seconds: float | None = None
    """Of the findings that have any."""
    wait_median_seconds: float | None = None
    wait_p95_seconds: float | None = None
    """For the first token, as measured. A group has neither."""

    @property
    def input(self) -> int:
        return self.uncached_input + self.cache_read + self.cache_write

    @property
    def computed(self) -> int:
        """The input tokens that were not read from the cache."""
        return self.uncached_input + self.cache_write

    @property
    def priced_calls(self) -> int | None:
        return None if self.calls is None else self.calls - self.unpriced_calls

    @property
    def usd_per_call(self) -> float | None:
        calls = self.priced_calls
        return self.cost_usd / calls if calls and self.cost_usd is not None else None

    @property
    def fixed_usd(self) -> float | None:
        """What the calls would cost with every finding fixed."""
        return None if self.cost_usd is None else self.cost_usd - self.saving_usd


class Group(Struct, frozen=True):
    key: str | None
    totals: Totals
    top_finding: str | None
    """The id of the finding that saves this group most, or else of the one that cost it most."""
    lost_usd: float | None = None
    """What its misses cost over hits."""
    start: datetime | None = None
    project: str | None = None
    """That of its first call."""


class Window(Struct, frozen=True):
    start: datetime | None
    end: datetime | None
    days: int = 0
    """The UTC dates that have a call."""

    @property
    def is_mostly_busy(self) -> bool:
        """Whether most of its dates have a call, so that they can stand for a month."""
        if self.start is None or self.end is None:
            return False
        return 2 * self.days > (self.end.date() - self.start.date()).days + 1


class Filter(Struct, frozen=True):
    """What narrowed a report to some of the log's calls."""

    since: datetime | None = None
    until: datetime | None = None
    """Exclusive."""
    where: dict[str, str] = {}
    untimed_calls: int = 0
    """Of the whole log. They lie in no period, so `since` and `until` leave them out."""


class Checked(Struct, frozen=True):
    """In calls: how much the log could show."""

    compared: int
    """Compared with an earlier call."""
    timed: int
    """Those of them that have a time."""
    breaks: int
    """They break a prefix, whatever that cost."""


class Coverage(Struct, frozen=True, order=True):
    """What one app's calls could have shown, so that `compare` can tell gone from unproven."""

    app_key: str
    sampled: bool
    breaks: list[str]
    """The causes by which its prefix breaks, whatever that cost."""
    calls: int
    bodies: int
    cache_counts: int
    timed: int
    cacheable: int
    """Calls that reach the model's minimum size."""
    hits: int
    """Calls that read from the cache."""
    conversations: int
    longest_conversation: int
    pauses: int
    """Those that outlast the short lifetime."""
    longest_pause_seconds: float


class Replay(Struct, frozen=True):
    """On how many calls the replay could be held against the provider's figures, and agreed."""

    compared: int
    matched: int


class Report(Struct, frozen=True, kw_only=True, dict=True):
    schema: int = 1
    version: str = ""
    """Of the coldspot that made it."""
    window: Window
    basis: Window = Window(None, None)
    """What the monthly figures are projected from: the window before `--where` narrows it."""
    filter: Filter = Filter()
    apps: int = 0
    app_keys: list[str] = []
    """Also of those with no finding."""
    models: list[str]
    """Costliest first."""
    checked: Checked | None = None
    coverage: list[Coverage] = []
    replay: Replay
    totals: Totals
    changes: list[Change] = []
    """Drops that have not recovered, dearest first. Then the others, latest first."""
    findings: list[Finding]
    groups: list[Group]
    notes: list[str]
    """What a reader must know to trust the figures, and what a richer log would add."""
    warnings: list[str]
    """Skipped records and files, unpriced models, a replay that did not match."""

    @cached_property
    def topics(self) -> list[Topic]:
        """The findings as people are shown them."""
        return _topics(self.findings)

    @cached_property
    def ranks(self) -> dict[str, int]:
        """By the id of a finding, the number of its topic, from 1."""
        return {each.id: n for n, topic in enumerate(self.topics, 1) for each in topic.parts}


class RiskierFix(Struct, frozen=True):
    """A finding's best fix, where that is past the risk that was asked for."""

    quality_risk: Risk
    more_usd: float
    """What it would save beyond the fix that is offered."""
    fix: str
    more_tokens: int = 0


class OfferedFix(Struct, frozen=True):
    """A finding whose fix `fix` makes. Its saving is priced beside the other chosen fixes."""

    id: str
    cause: str
    title: str
    app: str
    app_key: str
    active: bool
    cost_usd: float | None
    """What its misses cost. None where its calls are unpriced."""
    saving_usd: float
    estimated: bool
    quality_risk: Risk
    fix: str
    recipe: str | None
    origin: str | None
    text_origin: str | None
    fix_with: list[str]
    not_live: str | None
    """Why `run --fix` and `proxy --fix` would not apply it."""
    source: str | None
    """The file and line of the request that the diff is of."""
    diff: list[DiffLine]
    riskier: RiskierFix | None = None
    saving_tokens: int = 0
    recipe_saving_usd: float | None = None
    """What the recipe saves, where it does not do just what the fix does."""
    saving_seconds: float | None = None


class LeftOut(Struct, frozen=True):
    id: str
    cause: str
    title: str
    app: str
    saving_usd: float
    """As the report gives it."""
    reason: str
    saving_tokens: int = 0


class FixList(Struct, frozen=True, kw_only=True):
    schema: int = 1
    apps: int
    cost_usd: float | None
    saving_usd: float
    fixes: list[OfferedFix]
    left_out: list[LeftOut]
    warnings: list[str]
    unpriced_calls: int = 0
    calls_with_fees: int = 0
    computed_tokens: int = 0
    """The input that was uncached or written, as the calls were sent."""
    saving_tokens: int = 0
    saving_seconds: float | None = None


class Tokens(Struct, frozen=True, gc=False):
    uncached_input: int
    cache_read: int
    cache_write: int
    output: int | None


class CallBreak(Struct, frozen=True, gc=False):
    cause: str
    path: str | None


class ExplainedCall(Struct, frozen=True):
    id: str
    source: str
    time: datetime | None
    model: str
    conversation: int
    pause_seconds: float | None
    """Since the call that this one continues."""
    observed: Tokens | None
    predicted: Tokens | None
    repaired: Tokens | None
    """With every finding fixed."""
    cost_usd: float | None
    lost_usd: float | None
    """What its breaks cost over hits."""
    breaks: list[CallBreak]
    provider_reason: str | None


class Explanation(Struct, frozen=True, kw_only=True):
    schema: int = 1
    calls: list[ExplainedCall]
    warnings: list[str]


class PolicyCost(Struct, frozen=True):
    name: str
    description: str
    cost_usd: float


class PlacedMarker(Struct, frozen=True, gc=False):
    path: str
    ttl: str


class PlannedCall(Struct, frozen=True):
    id: str
    markers: list[PlacedMarker]


class Capacity(Struct, frozen=True):
    """The share of input tokens that caches of one size would read."""

    tokens: int | None
    """None: no limit."""
    hit_rate: float
    """Of one cache that serves every call."""
    round_robin: float | None = None
    by_prefix: float | None = None
    """Both are of several replicas, each of this size."""


class Plan(Struct, frozen=True, kw_only=True):
    schema: int = 1
    current_usd: float | None
    floor_usd: float | None
    best: str
    policies: list[PolicyCost]
    """Cheapest first."""
    calls: list[PlannedCall]
    steps: list[str]
    """The fields to add to the request, in the API's own words."""
    notes: list[str]
    warnings: list[str]
    unpriced_calls: int = 0
    calls_with_fees: int = 0
    capacity: list[Capacity] = []
    """Smallest first. Empty unless some calls went to a server of one's own."""
    replicas: int | None = None
