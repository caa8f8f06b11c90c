"""A fix in the terms of the framework that made the call. The words are in recipes.toml."""

import json
from functools import cache
from pathlib import Path
from string import Template

from msgspec import Struct, toml

from coldspot.fixes.fix import Fixes
from coldspot.fixes.recipes.tasks import Plan, Task
from coldspot.link.layout import Layout


class Row(Struct, frozen=True, forbid_unknown_fields=True):
    task: Task
    clients: tuple[str, ...]
    text: str
    apis: tuple[str, ...] = ()
    """Empty: any."""
    covers: tuple[Task, ...] = ()
    """The tasks that it does as well."""


class Book(Struct, frozen=True, forbid_unknown_fields=True):
    openings: dict[str, str]
    """By client."""
    remarks: dict[str, str]
    recipe: list[Row]

    def row(self, task: Task, client: str, api: str) -> Row | None:
        rows = (row for row in self.recipe if row.task == task and client in row.clients)
        return next((row for row in rows if api in (row.apis or [api])), None)


@cache
def book() -> Book:
    return toml.decode(Path(__file__).with_name("recipes.toml").read_bytes(), type=Book)


def recipe(fixes: Fixes, of_the_app: Fixes, layout: Layout) -> str | None:
    """For one fault's fixes, on a request that has the fault.

    None unless there is a row for all that they do, since a part would not earn their saving.
    """
    client, route = layout.call.framework, layout.call.route
    if not (fixes and client) or route.agent or client not in book().openings:
        return None
    plan = Plan(fixes, of_the_app, layout)
    found = [task and book().row(task, client, route.api) for task in plan.tasks]
    rows = [row for row in found if row]
    if not rows or len(rows) < len(found):
        return None
    covered = {task for row in rows for task in row.covers}
    texts = [row.text.strip("\n") for row in rows if row.task not in covered]
    remarks = [book().remarks[name] for name in plan.remarks]
    whole = "\n\n".join([f"{book().openings[client]} {texts[0]}", *texts[1:], *remarks])
    paragraphs = Template(whole).substitute(_words(plan)).split("\n\n")
    return "\n\n".join(p if p.startswith(" ") else p.replace("\n", " ") for p in paragraphs)


def _words(plan: Plan) -> dict[str, str]:
    """What the rows' `$names` stand for. None of it comes from the log."""
    ttl = plan.rules.lifetime(plan.is_long).name
    stated = {"ttl": ttl} if plan.is_long else {}
    control = json.dumps({"type": "ephemeral", **stated})
    if plan.rules.implicit:
        mark = '"prompt_cache_breakpoint": {"mode": "explicit"}'
        options = 'openai: { promptCacheBreakpoint: { mode: "explicit" } }'
    else:
        mark = f'"cache_control": {control}'
        options = f"anthropic: {{ cacheControl: {control} }}"
    field, value = plan.field
    first, *others = field.split("_")
    return {
        "ttl": ttl,
        "role": plan.role,
        "control": control,
        "mark": mark,
        "point": json.dumps({"cachePoint": {"type": "default", **stated}}),
        "provider_options": f"{{ {options} }}",
        "field": field,
        "camel_field": first + "".join(map(str.title, others)),
        "value": json.dumps(value),
    }
