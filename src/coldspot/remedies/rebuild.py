"""Make a request of a draft. Its logged tokens change with its size."""

from collections.abc import Callable
from itertools import pairwise

from msgspec.structs import replace

from coldspot.caches.density import Weights
from coldspot.caches.gateways import DIRECT
from coldspot.caches.request import Request, block_keys, prefix_sizes
from coldspot.fixes.draft import Draft
from coldspot.link.layout import Layout, is_automatic, lay_out, used_markers
from coldspot.model.calls import Usage
from coldspot.providers import Rules


def rebuilt(
    draft: Draft, sent: Request, last: Request, weights: Callable[[Rules], Weights]
) -> Request:
    """`last` is the request that the draft stood for when it was made or branched."""
    if draft.is_edited:
        request = _with_content(draft, sent, weights(sent.layout.rules))
    elif draft.arrives_whole or draft.is_remarked:
        request = replace(last, layout=replace(last.layout))
        request.layout.markers = used_markers(request.layout, draft.outline)
    else:
        return last
    layout, rules = request.layout, draft.rules
    effect = DIRECT if draft.arrives_whole else sent.gateway
    request.markers, request.stops = effect.deliver(layout, layout.markers), ()
    request.looks_back = not rules.implicit or is_automatic(draft.outline, rules)
    return request


def _with_content(draft: Draft, sent: Request, weights: Weights) -> Request:
    layout = lay_out(draft.call, draft.rules, draft.outline)
    anchors = _anchors(draft, sent, layout, weights)
    total = sent.total + anchors[-1][1] - sent.anchors[-1][1]
    if sent.rendering:  # Its template may leave out what a fix puts back.
        shown = sent.rendering.template.render(layout)
        total = sent.total + round(weights.of(shown) - weights.of(sent.shown))
    return replace(
        sent,
        layout=layout,
        keys=block_keys(layout.blocks),
        sizes=prefix_sizes(layout, Usage(total)),
        anchors=anchors,
        total=total,
        minimum=sent.minimum if draft.rules is sent.layout.rules else draft.rules.minimum,
        passing=draft.passing,
    )


def _anchors(
    draft: Draft, sent: Request, layout: Layout, weights: Weights
) -> tuple[tuple[int, int], ...]:
    """Each prefix of known size keeps its tokens, plus what was put in, less what was taken."""
    old, new = sent.layout.blocks, layout.blocks
    before_moved = len(new) - draft.moved
    anchors, grown = [(0, 0)], 0.0
    for (start, _), (end, tokens) in pairwise(sent.anchors):
        new_start, below = anchors[-1]
        new_end = layout.end(draft.count_now(sent.layout.index(end)))
        new_end = before_moved if end == len(old) else min(max(new_start, new_end), before_moved)
        grown += weights.of(new[new_start:new_end]) - weights.of(old[start:end])
        anchors.append((new_end, max(below, tokens + round(grown))))
    end, tokens = anchors[-1]
    if end < len(new):
        anchors.append((len(new), tokens + round(weights.of(new[end:]))))
    return tuple(anchors)
