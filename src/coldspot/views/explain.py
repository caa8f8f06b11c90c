"""Call by call: what was observed, what was predicted, and what broke."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from coldspot.causes import CAUSES
from coldspot.engine import Verdicts
from coldspot.link.steps import Step
from coldspot.model.calls import Usage
from coldspot.model.report import CallBreak, ExplainedCall, Tokens
from coldspot.views.passes import call_cost
from coldspot.views.view import moment


def explain(verdicts: Verdicts, chosen: Sequence[Step]) -> Iterator[ExplainedCall]:
    """A conversation goes by the number of its first call, until a Listing counts them from 1."""
    breaks = _breaks(verdicts, set(chosen))
    return (_explained(step, breaks.get(step, {}), verdicts) for step in chosen)


def _breaks(verdicts: Verdicts, wanted: set[Step]) -> dict[Step, dict[CallBreak, float]]:
    breaks: dict[Step, dict[CallBreak, float]] = defaultdict(lambda: defaultdict(float))
    for fault in verdicts.faults:
        for step, cost in fault.costs():
            if step in wanted and is_break(fault.cause, step):
                breaks[step][CallBreak(fault.cause, fault.path(step))] += cost or 0.0
    return breaks


def is_break(cause: str, step: Step) -> bool:
    """A call that the cache served has no break, even where its write was too dear."""
    return not (CAUSES[cause].is_premium and step.usage and step.usage.read)


def pause_seconds(step: Step) -> float | None:
    is_timed = step.previous and step.time is not None and step.previous.time is not None
    return step.pause if is_timed else None


def _explained(step: Step, breaks: dict[CallBreak, float], verdicts: Verdicts) -> ExplainedCall:
    call, cost = step.call, call_cost(step, verdicts)
    output = call.usage.output if call.usage else None
    return ExplainedCall(
        id=step.name,
        source=call.source,
        time=moment(call.time),
        model=call.model,
        conversation=step.conversation,
        pause_seconds=pause_seconds(step),
        observed=_tokens(call.usage, output),
        predicted=_tokens(verdicts.predicted.get(step), output),
        repaired=_tokens(verdicts.fixed(step), output),
        cost_usd=cost,
        lost_usd=None if cost is None else sum(breaks.values(), 0.0),
        breaks=list(breaks),
        provider_reason=call.clues.miss_reason or None,
    )


def _tokens(usage: Usage | None, output: int | None) -> Tokens | None:
    return None if usage is None else Tokens(usage.uncached, usage.read, usage.write, output)
