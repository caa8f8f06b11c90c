"""The risk of what was done to one request."""

import json
import re

from tests.fixes.guarantees.oracle.reading import as_json

RISKS = ("none", "low", "review")
MADE_BY_A_MACHINE = ("time", "date", "number", "id")
SCHEMA_FIELDS = ("input_schema", "parameters", "inputSchema", "json")


def risky_changes(call):
    """For each change above `none`: its risk, why, the text as sent, and as it arrived."""
    sent, arrived = call.sent.prompt, call.arrived.prompt
    if sent.settings != arrived.settings:
        yield "review", "a setting was changed", sent.settings, arrived.settings
    if as_json(sent.tools) != as_json(arrived.tools):
        was, now = (sorted(map(_with_keys_in_order, each.tools)) for each in (sent, arrived))
        risk = "low" if was == now else "review"
        yield risk, "the tools were changed", as_json(sent.tools), as_json(arrived.tools)

    for was in call.sent.found:
        if was.spot not in (each.spot for each in call.arrived.found):
            yield "review", "an old value stands for it", was, call.arrived.named(was.spot.name)

    for now in call.arrived.found:
        was = call.sent.named(now.spot.name)
        is_resent = now in call.moved and call.is_resent(now)
        if is_resent and (not was or was.text != now.text):
            yield "low", "it was sent again", was, now
            continue
        if now in call.moved:
            yield *_risk_of_move(call, was, now), was, now
        if was and was.text != now.text:
            is_alike = now.spot.kind == "json" and _spelling(was) == _spelling(now)
            yield "low" if is_alike else "review", "it was reordered or respelt", was, now

    for key in sent.messages | arrived.messages:
        was, now = sent.messages.get(key), arrived.messages.get(key)
        if was != now:
            yield "low", "the model reads another text", repr(was), repr(now)


def _risk_of_move(call, was, now):
    if not was or now.spot.kind not in MADE_BY_A_MACHINE:
        return "review", "what was moved is no bare line with a value that a machine made"
    if now.role == was.role:
        return "low", "a line was moved"
    if now.spot.kind in ("time", "date") and not call.sent.prompt.tools:
        return "low", "a time or a date joined the last message"
    return "review", "it changed its role, and is no time or date in a request without tools"


def _with_keys_in_order(tool):
    """A tool's JSON, with the top-level keys of its schema sorted, and no others."""

    def ordered(fields):
        return {
            name: ordered(dict(sorted(value.items()))) if name in SCHEMA_FIELDS else value
            for name, value in fields.items()
        }

    return as_json(ordered(tool))


def _spelling(found):
    """A spot's lines, with each JSON object as its top-level members, sorted and spelt as sent."""
    return [_members(line.text) if line.text[0] == "{" else line.text for line in found.lines]


def _members(text):
    def as_spelt(number):
        return ["number", number]

    escapes_kept = re.sub(r"\\(.)", lambda escape: f"(escape {ord(escape[1])})", text)
    members = json.loads(
        escapes_kept, object_pairs_hook=list, parse_int=as_spelt, parse_float=as_spelt
    )
    return sorted(map(repr, members))
