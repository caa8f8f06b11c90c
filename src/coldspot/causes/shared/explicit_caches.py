"""Find the calls that read each explicit cache, which may belong to any app."""

import json

from coldspot.link.steps import Step
from coldspot.link.table import Steps


def find_readers(steps: Steps) -> dict[Step, list[Step]]:
    """By the call that made the cache, where the log could have shown a read of it."""
    is_stored = steps.table.call.clues.column(lambda clues: clues.stored_hours is not None, bool)
    makers = [step for step in steps.at(is_stored) if step.call.id]
    if not makers:
        return {}
    readers: dict[str, list[Step]] = {cache_id(json.dumps(step.call.id)): [] for step in makers}
    shown = set()
    for step in steps.with_bodies:
        if step.body and step.usage:
            shown.add(step.rules.model)
            name = cache_id(step.body.layout.settings.get("cached_content", ""))
            if name in readers:
                readers[name].append(step)
    makers = [step for step in makers if step.rules.model in shown]
    return {step: readers[cache_id(json.dumps(step.call.id))] for step in makers}


def cache_id(name: str) -> str:
    """A request may spell the project, or leave it out."""
    return name.rpartition("/")[2]
