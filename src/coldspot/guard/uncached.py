"""What a test's requests repeat, and the provider would not serve from its cache."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from coldspot.apis.spelling import spelling
from coldspot.caches.replay import replay
from coldspot.caches.request import Request
from coldspot.engine import Verdicts
from coldspot.fixes.placement import Side, side_of
from coldspot.link.align import common_head
from coldspot.link.steps import Step, body_of

NEGLIGIBLE = 256
"""Tokens. Two questions may well start with the same few words, which nobody would mark."""
_BY_SIDE = {
    Side.ALONE: ("no_marker", "Ask for caching in every request: {mark_last}."),
    Side.BEHIND: ("marker_too_early", "The markers stop before text that repeats: {mark_last}."),
    Side.BEFORE: ("marker_too_late", "Put a marker on the last block that the requests share."),
}


class Uncached(NamedTuple):
    step: Step
    tokens: int
    cause: str
    advice: str


def repeats(verdicts: Verdicts) -> dict[Step, int]:
    """The tokens that each call repeats of an earlier one, where they count and nothing broke."""
    requests = verdicts.log.as_sent.requests
    broken = {step for fault in verdicts.faults for step in fault.breaks}
    found = {}
    for step, request in requests.items():
        body = body_of(step)
        if body.closest and not (step in broken or body.compacted or body.excused):
            tokens = request.shared_tokens(requests[body.closest])
            if _counts(tokens, requests[body.closest]):
                found[step] = tokens
    return found


def uncached(verdicts: Verdicts, repeated: Mapping[Step, int]) -> Iterator[Uncached]:
    """Of what `repeats` gives."""
    requests, usages = verdicts.log.as_sent.requests, verdicts.log.as_sent.usages
    # Without a minimum size, the markers of a short test prompt can be judged too.
    unlimited = replay(replace(each, minimum=0, stops=()) for each in requests.values())
    marked = {step: usage.read for step, usage in zip(requests, unlimited, strict=True)}
    reading_apps = {step.app for step, usage in usages.items() if usage.read}
    for step, tokens in repeated.items():
        rules, earlier = step.rules, requests[body_of(step).closest or step]
        if not rules.has_cache:
            yield Uncached(step, tokens, "no_marker", f"{rules.model} has no prompt cache.")
        elif rules.uses_markers and _counts(tokens - marked[step], earlier):
            why = _named(verdicts, step) or _misplaced(requests[step], earlier)
            yield Uncached(step, tokens - marked[step], *why)
        elif step.app not in reading_apps:
            advice = (
                f"{rules.model} caches no prefix of under {rules.minimum:,} tokens. "
                "Test with a prompt of its real length."
            )
            yield Uncached(step, tokens, "below_minimum", advice)


def _counts(tokens: int, earlier: Request) -> bool:
    return tokens > min(NEGLIGIBLE, earlier.total // 2)


def _named(verdicts: Verdicts, step: Step) -> tuple[str, str] | None:
    """The report's cause and advice. It has none where the loss is too small to be a finding."""
    for fault in verdicts.faults:
        if step in fault.missed and fault.fixes and fault.cause != "unread_write":
            return fault.cause, fault.advice_at(step)
    return None


def _misplaced(request: Request, earlier: Request) -> tuple[str, str]:
    """The cause and advice by where the engine would want a marker, however little it saves."""
    end = common_head(earlier.layout.blocks, request.layout.blocks)
    cause, advice = _BY_SIDE[side_of(earlier.layout, end) if request.markers else Side.ALONE]
    say = spelling(request.step.call.route, request.step.rules)
    return cause, advice.format(mark_last=say.mark_last)
