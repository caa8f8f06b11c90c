"""Calls become steps, steps become conversations, and conversations become apps."""

from coldspot.link.apps import find_apps
from coldspot.link.content import compare_within, link_by_content
from coldspot.link.doubt import doubt_links
from coldspot.link.flattened import find_flattened
from coldspot.link.growth import link_by_counts
from coldspot.link.habits import settle_habits
from coldspot.link.idle import learn_early_expiry
from coldspot.link.lifetimes import find_lost_lifetimes
from coldspot.link.names import describe, name_apps
from coldspot.link.order import in_order
from coldspot.link.sampling import mark_sampled
from coldspot.link.steps import App, Sender, Step
from coldspot.link.stored import find_readers


def link(steps: list[Step], is_excerpt: bool = False) -> tuple[list[Step], list[App]]:
    """Both earliest first."""
    steps = in_order(steps)
    bodies = [step for step in steps if step.body]
    link_by_content(bodies)
    if len(bodies) < len(steps):
        link_by_counts([step for step in steps if step.size])
    latest: dict[Sender, Step] = {}
    for step in steps:
        step.conversation = step.previous.conversation if step.previous else step.number
        if step.previous:
            step.is_interrupted = latest.get(step.previous.sender) is not step.previous
        latest[step.sender] = step
    find_flattened(bodies)
    find_readers(steps)

    learn_early_expiry(steps)

    apps = find_apps(steps)
    name_apps(apps, list(map(describe, apps)))
    if not is_excerpt:
        mark_sampled(apps, steps)
    for app in apps:
        app.has_gaps = is_excerpt or app.sampled
        compare_within(app)
        settle_habits(app)
        doubt_links(app)
        find_lost_lifetimes(app)
    return steps, apps
