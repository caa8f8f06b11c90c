"""Calls become steps, steps become conversations, and conversations become apps.

The linker says what follows what, and what differs where. It names no cause. It works on columns,
and only bodies are compared as objects.
"""

from collections.abc import Sequence

import numpy as np

from coldspot.link.apps import find_apps
from coldspot.link.content import compare_within, link_by_content
from coldspot.link.counts import make_steps
from coldspot.link.doubt import doubt_links
from coldspot.link.growth import link_by_counts
from coldspot.link.habits import settle_habits
from coldspot.link.idle import learn_early_expiry
from coldspot.link.lifetimes import shorten_lost_lifetimes
from coldspot.link.loose import loose_apps, loosen, take_links
from coldspot.link.names import describe, name_apps
from coldspot.link.order import in_order
from coldspot.link.sampling import mark_sampled
from coldspot.link.steps import App
from coldspot.link.table import Steps
from coldspot.link.tallies import Tallies
from coldspot.model.columns import Counts, Groups, roots
from coldspot.model.table import CallTable
from coldspot.providers import Catalog


def link(
    calls: CallTable,
    catalog: Catalog,
    tallies: Tallies,
    numbers: Counts | None = None,
    neighbours: Sequence[int] | Counts = (),
    is_excerpt: bool = False,
) -> tuple[Steps, list[App]]:
    """The steps and the apps, both earliest first.

    `numbers` are the calls' positions in a larger log, and `neighbours` some of those.
    `is_excerpt`: calls were left out on purpose, so gaps do not show that the log is sampled.
    """
    numbers = np.arange(len(calls)) if numbers is None else numbers
    table = make_steps(calls, catalog, numbers, tallies)
    if not len(table):
        return Steps.of(table), []
    table.is_neighbour = np.isin(table.number, neighbours)
    table = in_order(table)
    loose = loosen(table)
    table.previous = link_by_content(loose, len(table))
    table.previous = link_by_counts(table)
    table.conversation = table.number[roots(table.previous)]
    take_links(loose, table)
    learn_early_expiry(table, tallies)

    table.app = find_apps(table, loose)
    apps = table.app.values
    if not is_excerpt:
        mark_sampled(table, tallies)
    for app in apps:
        app.has_gaps = is_excerpt or app.sampled
    for group in loose_apps(loose, table):
        compare_within(group)
        settle_habits(group, tallies)
        doubt_links(group)
    shorten_lost_lifetimes(table, tallies)

    steps = Steps.of(table)
    for app, positions in zip(apps, Groups(table.app).rows(), strict=True):
        app.steps = steps.at(positions)
    name_apps(apps, list(map(describe, apps)))
    return steps, list(apps)
