"""The conversations that the page draws call by call, and the calls that each finding hit."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from heapq import nsmallest
from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from coldspot.link.steps import App, Step
from coldspot.model.charts import Bar, Conversation, MissedCall
from coldspot.views.charts.ledger import Ids, Ledger, Losses, by_finding, total_loss
from coldspot.views.explain import explain, is_break, pause_seconds
from coldspot.views.faults import FaultKey
from coldspot.views.shard import rank
from coldspot.views.sums import Least, Span
from coldspot.views.view import View, app_name, moment

# These keep the page to a few megabytes, however large the log.
MOST_CONVERSATIONS = 12
"""Of those that lost most. As many findings also have their worst conversation drawn."""
MOST_BARS = 200
MOST_MISSES = 2_000
"""Listed for one conversation."""
MOST_HIT = 50
"""Calls listed for one finding."""

LONE = -1
"""The number under which calls that are a conversation of their own are drawn together."""
ON_THEIR_OWN = "Calls on their own"


class Entry(Struct):
    """A missed call, whose finding has no id until all shards are in."""

    fault: FaultKey
    call: MissedCall

    def named(self, ids: Ids) -> MissedCall:
        return replace(self.call, finding=ids[self.fault])


class Size(Struct):
    length: int
    misses: int
    spent: float | None
    losses: Losses
    span: Span

    @property
    def rank(self) -> tuple[float, int, float, int]:
        """Without prices, the misses decide."""
        return -total_loss(self.losses), -self.misses, -(self.spent or 0), -self.length


class Sketch(Struct):
    """A conversation, before its app and its findings have names."""

    number: int
    name: str
    app: App | None
    project: str | None
    size: Size
    bars: list[Bar]
    calls_per_bar: int
    misses: list[Entry]

    def conversation(self, ids: Ids, view: View) -> Conversation:
        size = self.size
        return Conversation(
            number=self.number,
            name=self.name,
            app=app_name(self.app, view) if self.app else None,
            project=self.project,
            start=size.span.window.start,
            length=size.length,
            cost_usd=size.spent,
            lost_usd=None if size.spent is None else max(0.0, total_loss(size.losses)),
            losses=by_finding(size.losses, ids),
            bars=self.bars,
            calls_per_bar=self.calls_per_bar,
            misses=[entry.named(ids) for entry in self.misses],
            unlisted_misses=size.misses - len(self.misses),
            is_lone=self.number == LONE,
        )


class Gallery(Struct):
    """A shard's candidates for the page."""

    largest: Least[Sketch]
    worst: dict[FaultKey, Least[Sketch]]
    """For each large fault, so that one does not fill the page with the same picture."""
    losses: Losses
    lone: Size | None
    hit: dict[FaultKey, Least[Entry]]

    @classmethod
    def of(cls, ledger: Ledger) -> "Gallery":
        return _Sketcher(ledger).gallery()

    def conversations(self, ids: Ids, view: View) -> list[Conversation]:
        examples = [self.worst[key].first for key in _largest(self.worst, self.losses)]
        drawn = {sketch.number: sketch for sketch in reversed(examples + self.largest.values)}
        if LONE in drawn and self.lone:
            drawn[LONE] = replace(drawn[LONE], size=self.lone)
        sketches = sorted(drawn.values(), key=lambda sketch: (sketch.size.rank, sketch.number))
        return [sketch.conversation(ids, view) for sketch in sketches]

    def calls_hit(self, ids: Ids) -> dict[str, list[MissedCall]]:
        return {ids[key]: [each.named(ids) for each in own.values] for key, own in self.hit.items()}


def _largest(faults: Mapping[FaultKey, object], losses: Losses) -> list[FaultKey]:
    return nsmallest(MOST_CONVERSATIONS, faults, key=lambda key: -(losses[key] or 0))


class _Sketcher:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        lengths = Counter(step.conversation for step in ledger.shard.verdicts.steps)
        self.members: dict[int, list[Step]] = defaultdict(list)
        self.places: dict[Step, tuple[int, int]] = {}
        """Each call's conversation, and its position there."""
        for step in ledger.steps:
            number = step.conversation if lengths[step.conversation] > 1 else LONE
            if not step.call.clues.bucket:
                self.members[number].append(step)
                self.places[step] = number, len(self.members[number])

    def gallery(self) -> Gallery:
        sizes = {number: self._size(steps) for number, steps in self.members.items()}
        largest = nsmallest(MOST_CONVERSATIONS, sizes, key=lambda n: (sizes[n].rank, n))
        ranks = defaultdict(list)
        for number, size in sizes.items():
            for key, lost in size.losses.items():
                ranks[key].append((-(lost or 0), size.rank, number))
        losses = self.ledger.losses(self.ledger.steps)
        worst = {key: min(ranks[key]) for key in _largest(ranks, losses)}

        wanted = {*largest, *(number for _, _, number in worst.values())}
        sketches = self._sketches({number: sizes[number] for number in wanted})
        return Gallery(
            largest=Least({(sizes[n].rank, n): sketches[n] for n in largest}, MOST_CONVERSATIONS),
            worst={key: Least({own: sketches[own[-1]]}) for key, own in worst.items()},
            losses=losses,
            lone=self._size(self.members[LONE]) if LONE in sizes else None,
            hit=self._hit(),
        )

    def _size(self, steps: Sequence[Step]) -> Size:
        misses = sum(len(self._breaks(step)) for step in steps if step in self.ledger.blows)
        span = Span.of(step.call.time for step in steps)
        return Size(len(steps), misses, self.ledger.spent(steps), self.ledger.losses(steps), span)

    def _breaks(self, step: Step) -> list[FaultKey]:
        blows = self.ledger.blows.get(step, {})
        return [key for key, blow in blows.items() if blow.missed and is_break(key.cause, step)]

    def _sketches(self, sizes: Mapping[int, Size]) -> dict[int, Sketch]:
        shard, drawn = self.ledger.shard, {number: self._drawn(number) for number in sizes}
        steps = [step for own in drawn.values() for step in own]
        calls = dict(zip(steps, explain(shard.verdicts, steps), strict=True))
        sketches = {}
        for number, size in sizes.items():
            first, is_lone = self.members[number][0], number == LONE
            listed = drawn[number] if is_lone else self.members[number]
            misses = [(step, key) for step in listed for key in self._breaks(step)]
            sketches[number] = Sketch(
                number=number,
                name=ON_THEIR_OWN if is_lone else first.call.session or first.call.source,
                app=None if is_lone else first.app,
                project=None if is_lone else first.call.labels.get("project"),
                size=size,
                bars=[Bar(s.number, self.places[s][1], calls[s]) for s in drawn[number]],
                calls_per_bar=1 if is_lone else ceil(size.length / MOST_BARS),
                misses=[self._entry(step, key) for step, key in misses[:MOST_MISSES]],
            )
        return sketches

    def _drawn(self, number: int) -> list[Step]:
        """The whole conversation. Of each run of calls in a long one, the call that lost most."""
        steps = self.members[number]
        if number == LONE:
            return sorted(nsmallest(MOST_BARS, steps, key=self._harm), key=self.places.__getitem__)
        run = ceil(len(steps) / MOST_BARS)
        return [min(steps[at : at + run], key=self._harm) for at in range(0, len(steps), run)]

    def _harm(self, step: Step) -> tuple[bool, float]:
        """The worst sorts first."""
        return not self._breaks(step), -self.ledger.lost([step])

    def _hit(self) -> dict[FaultKey, Least[Entry]]:
        ranked = defaultdict[FaultKey, dict[tuple[float, int, tuple[float, int]], Step]](dict)
        for step, blows in self.ledger.blows.items():
            for key, blow in blows.items():
                if blow.missed:
                    ranked[key][-(blow.lost or 0), -blow.tokens, rank(step)] = step
        return {
            key: Least({at: self._entry(own[at], key) for at in nsmallest(MOST_HIT, own)}, MOST_HIT)
            for key, own in ranked.items()
        }

    def _entry(self, step: Step, key: FaultKey) -> Entry:
        blow = self.ledger.blows[step][key]
        conversation, position = self.places.get(step, (LONE, 0))
        call = MissedCall(
            number=step.number,
            source=step.call.source,
            time=moment(step.call.time),
            conversation=conversation,
            session=step.call.session,
            position=None if conversation == LONE else position,
            pause_seconds=pause_seconds(step),
            finding="",
            path=blow.fault.path(step),
            tokens=blow.tokens,
            lost_usd=blow.lost,
        )
        return Entry(key, call)
