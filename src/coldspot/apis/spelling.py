"""How each API spells its cache controls, so that a fix can be pasted."""

from typing import NamedTuple

from coldspot.model.calls import Route
from coldspot.providers.rules import Rules


class Spelling(NamedTuple):
    """Instructions in lower case and without a full stop, to be built into sentences."""

    mark: str
    """Put a marker on a block. Replace `{place}` with its path."""
    mark_last: str
    """Put a marker on the last block of every request that takes one."""
    long: str
    """Ask for the long lifetime."""
    short: str
    """Go back to the short one."""
    off: str
    """Write nothing to the cache."""
    unmark: str
    """Take the marker off `{place}`, and keep the others."""
    unmark_last: str
    """Stop the provider from marking the last block by itself."""
    move_instructions: str = (
        "move the text of `instructions` to an input_text block of a developer message at the "
        "start of `input`"
    )


def spelling(route: Route, rules: Rules) -> Spelling:
    """For markers of this model on this route. With no API named, its maker's own."""
    ttl = f'"ttl": "{rules.lifetime(long=True).name}"'
    if rules.implicit:
        explicit = 'set "prompt_cache_options": {"mode": "explicit"}'
        return Spelling(
            mark='add "prompt_cache_breakpoint": {"mode": "explicit"} to {place}',
            mark_last='set "prompt_cache_options": {"mode": "implicit"}',
            long=f"set {ttl} in prompt_cache_options",
            short=f"remove {ttl} from prompt_cache_options and the breakpoints",
            off=f"{explicit} and send no prompt_cache_breakpoint",
            unmark="remove the prompt_cache_breakpoint from {place}",
            unmark_last=explicit,
        )
    if route.api == "converse" and not route.invoked:
        field, point = "cachePoint", '{"cachePoint": {"type": "default"}}'
        mark, mark_last = f"add {point} after {{place}}", f"end the last message with {point}"
    else:
        field, kind = ("cachePoint", "default") if route.invoked else ("cache_control", "ephemeral")
        control = f'"{field}": {{"type": "{kind}"}}'
        where = "at the top level of the request" if rules.root_marker else "to the last block"
        mark, mark_last = f"add {control} to {{place}}", f"add {control} {where}"
    if not rules.marks_messages:
        mark_last = mark.replace("{place}", "the system prompt's last block")
    elif rules.marks_only_text:
        mark_last = mark.replace("{place}", "the last text block of the messages")
    return Spelling(
        mark,
        mark_last,
        long=f"add {ttl} to every {field}",
        short=f"remove {ttl} from every {field}",
        off=f"remove every {field} from these requests",
        unmark=f"remove the {field} that marks {{place}}",
        unmark_last=f"remove the top-level {field}",
    )


def sentence(instruction: str) -> str:
    return f"{instruction[:1].upper()}{instruction[1:]}."
