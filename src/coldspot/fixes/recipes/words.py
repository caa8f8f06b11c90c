"""Fill in a recipe's text for one app. Of the log, only a model's name ever enters it."""

import json
import re
from string import Template

from coldspot.fixes.history import MOST_GROWTH
from coldspot.fixes.recipes.rows import Client
from coldspot.fixes.recipes.tasks import FixedRequest

_FUNCTIONS = ("changing_text", "system_tail", "opening_tail")
"""The reader writes these, to give the text that a fix moves."""


def filled_in(text: str, fixed: FixedRequest, client: Client) -> str:
    """The text with its `$names` replaced, and each paragraph of words on one line.

    What stands between `<<` and `>>` is there only for the long lifetime.
    """
    text = re.sub("<<(.*?)>>", r"\1" if fixed.is_long else "", text, flags=re.DOTALL)
    paragraphs = Template(text).substitute(_values(fixed, client)).split("\n\n")
    return "\n\n".join(p if p.startswith(" ") else p.replace("\n", " ") for p in paragraphs)


def _values(fixed: FixedRequest, client: Client) -> dict[str, str]:
    ttl = fixed.rules.lifetime(fixed.is_long).name
    stated = {"ttl": ttl} if fixed.is_long else {}
    control = json.dumps({"type": "ephemeral", **stated})
    if fixed.rules.implicit:
        mark = '"prompt_cache_breakpoint": {"mode": "explicit"}'
        options = 'openai: { promptCacheBreakpoint: { mode: "explicit" } }'
    else:
        mark = f'"cache_control": {control}'
        options = f"anthropic: {{ cacheControl: {control} }}"
    field, value = fixed.field
    is_python = client.language == "python"
    return {name: name if is_python else _camel(name) for name in _FUNCTIONS} | {
        "name": client.name,
        "provider": fixed.rules.provider,
        "model": fixed.model if re.fullmatch(r"[\w.:/@-]+", fixed.model, re.ASCII) else "MODEL",
        "last_example": str(fixed.last_example),
        "growth": str(MOST_GROWTH),
        "ttl": ttl,
        "role": fixed.role,
        "Role": fixed.role.title(),
        "control": control,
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
