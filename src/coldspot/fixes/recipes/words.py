"""What the `$names` in a recipe stand for. None of it comes from the log."""

import json

from coldspot.fixes.recipes.rows import Client
from coldspot.fixes.recipes.tasks import Plan

_FUNCTIONS = ("changing_text", "system_tail", "opening_tail")
"""The reader writes these, to give the text that a fix moves."""


def words(plan: Plan, client: Client) -> dict[str, str]:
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
    is_python = client.language == "python"
    return {name: name if is_python else _camel(name) for name in _FUNCTIONS} | {
        "ttl": ttl,
        "role": plan.role,
        "Role": plan.role.title(),
        "control": control,
        "lifetime": f', "control": {control}' if plan.is_long else "",
        "mark": mark,
        "point": json.dumps({"cachePoint": {"type": "default", **stated}}),
        "provider_options": f"{{ {options} }}",
        "field": field,
        "camel_field": _camel(field),
        "value": json.dumps(value),
    }


def _camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))
