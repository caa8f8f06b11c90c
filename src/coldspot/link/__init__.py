"""Calls become steps, steps become conversations, and conversations become apps.

The linker says what follows what, and what differs where. It names no cause.
"""

from collections.abc import Container, Iterable, Sequence

from coldspot.link.apps import find_apps
from coldspot.link.content import compare_within, link_by_content
from coldspot.link.counts import make_steps
from coldspot.link.doubt import doubt_links
from coldspot.link.growth import link_by_counts
from coldspot.link.habits import settle_habits
from coldspot.link.idle import learn_early_expiry
from coldspot.link.lifetimes import shorten_lost_lifetimes
from coldspot.link.loose import settle
from coldspot.link.names import describe, name_apps
from coldspot.link.order import in_order
from coldspot.link.sampling import mark_sampled
from coldspot.link.steps import App, Step
from coldspot.model.calls import Call
from coldspot.providers import Catalog


def link(
    calls: Iterable[Call],
    catalog: Catalog,
    numbers: Sequence[int] | None = None,
    neighbours: Container[int] = (),
    is_excerpt: bool = False,
) -> tuple[list[Step], list[App]]:
    """The steps and the apps, both earliest first.

    `numbers` are the calls' positions in a larger log, and `neighbours` some of those.
    `is_excerpt`: calls were left out on purpose, so gaps do not show that the log is sampled.
    """
    loose = make_steps(calls, catalog)
    for step, number in zip(loose, numbers or (), strict=False):
        step.number = number
    for step in loose if neighbours else ():
        step.is_neighbour = step.number in neighbours
    loose = in_order(loose)
    bodies = [step for step in loose if step.body]
    link_by_content(bodies)
    if len(bodies) < len(loose):
        link_by_counts([step for step in loose if step.size])
    for step in loose:
        step.conversation = step.previous.conversation if step.previous else step.number
    learn_early_expiry(loose)

    groups = find_apps(loose)
    if not is_excerpt:
        mark_sampled(groups, loose)
    for group in groups:
        group.app.has_gaps = is_excerpt or group.app.sampled
        compare_within(group)
        settle_habits(group)
        doubt_links(group)
        shorten_lost_lifetimes(group)

    steps, apps = settle(loose), [group.app for group in groups]
    name_apps(apps, list(map(describe, apps)))
    return steps, apps
