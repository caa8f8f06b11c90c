"""All that a report needs to know of a shard's calls."""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum

from msgspec import Struct

from coldspot.link.steps import App, Step
from coldspot.model.report import Checked, Replay
from coldspot.views.bill import Bill
from coldspot.views.caveats import Doubts, Gaps, replay
from coldspot.views.changes.hours import Hours, hours_by_app
from coldspot.views.checked import checked
from coldspot.views.faults import Faults
from coldspot.views.shard import Shard, rank
from coldspot.views.sums import Least, Span
from coldspot.views.view import Key, View


class Opening(Struct):
    """Of the first of some calls."""

    time: float | None
    project: str | None


class Spending(Struct):
    bill: Bill
    conversations: int
    cold_calls: int
    cold_usd: float
    opening: Least[Opening]

    @classmethod
    def of(cls, shard: Shard, steps: Sequence[Step]) -> "Spending":
        verdicts = shard.verdicts
        bill, is_cold = Bill.of(steps, verdicts), (verdicts.expected > 0).tolist()
        cold = [step for step in steps if is_cold[step.position]]
        conversations = len(shard.conversations([step for step in steps if not step.is_a_sum]))
        cold_usd = fsum(verdicts.expected[step.position] for step in cold if verdicts.rates(step))
        opening = {rank(s): Opening(s.call.time, s.call.labels.get("project")) for s in steps[:1]}
        return cls(bill, conversations, len(cold), cold_usd, Least(opening))


class Summary(Struct):
    span: Span
    apps: set[App | None]
    spending: Spending
    groups: dict[Key, Spending]
    faults: Faults
    hours: dict[App, Hours]
    checked: Checked
    replay: Replay
    gaps: Gaps
    doubts: Doubts

    @classmethod
    def of(cls, shard: Shard, chosen: Sequence[Step], view: View) -> "Summary":
        group_of, members = shard.label(view.by) if view.by else None, defaultdict(list)
        if group_of:
            for step in chosen:
                members[group_of(step)].append(step)
        return cls(
            span=Span.of(step.call.time for step in chosen),
            apps={step.app for step in chosen},
            spending=Spending.of(shard, chosen),
            groups={key: Spending.of(shard, own) for key, own in members.items()},
            faults=Faults.of(shard, chosen, group_of),
            hours=hours_by_app(shard, chosen),
            checked=checked(shard.verdicts.faults, chosen),
            replay=replay(chosen, shard.verdicts),
            gaps=Gaps.of(chosen),
            doubts=Doubts.of(chosen, shard.verdicts),
        )
