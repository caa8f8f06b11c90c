"""The rules that a fix keeps at every risk.

Each function takes a call, and yields for each breach: why, the text as it should be, and the text
that arrived.
"""

from itertools import zip_longest

from tests.fixes.guarantees.oracle.calls import meaning
from tests.fixes.guarantees.oracle.reading import as_json, lines, read


def touches_only_its_place(call):
    sent, arrived, varies = call.sent, call.arrived, call.facts.varies
    for was, now in zip_longest(_plain(sent.rest), _plain(arrived.rest)):
        if was != now:
            yield "a line that the app never changes was touched", was, now

    with_spots = {each.message for each in sent.found + arrived.found}
    for (number, role), was in sent.prompt.messages.items():
        now = arrived.prompt.messages.get((number, role), "")
        is_padded = "padding" in varies and role == "user" and was.rstrip() == now.rstrip()
        if was != now and number not in with_spots and not is_padded:
            yield "white space that never varied was changed", repr(was), repr(now)

    if "tool order" not in varies and _names(sent) != _names(arrived):
        yield "the order of the tools never varied", _names(sent), _names(arrived)
    tools = {tool["name"]: as_json(tool) for tool in arrived.prompt.tools}
    for tool in sent.prompt.tools:
        was, now = as_json(tool), tools.get(tool["name"])
        if was != now and tool["name"] != call.facts.loose_tool:
            yield "a tool that never varied was changed", was, now
    if "effort" not in varies and sent.prompt.settings != arrived.prompt.settings:
        yield "no setting varied", sent.prompt.settings, arrived.prompt.settings


def moves_text_whole(call):
    for was in call.sent.found:
        if not call.arrived.named(was.spot.name):
            pieces = [line for line in call.arrived.lines if _is_piece(line, was)]
            yield "it was taken apart, or lost", was, "\n".join(map(str, _plain(pieces)))


def moves_no_further_than_it_must(call):
    for now in call.moved:
        was = call.sent.named(now.spot.name)
        if now.spot.within:
            places = (was.message, call.sent.prompt.last_message) if was else ()
            if now.message not in places and not call.is_resent(now):
                yield "it was put into the middle of the history", was, now
        elif not was or now.message != was.message:
            yield "it differs only between conversations, yet it left its section", was, now
        elif now.message == 0 and any(n.message == 0 for n in call.arrived.rest[now.position :]):
            yield "it is not at the end of the system prompt", was, now
        elif call.facts.needs_markers and not now.lines[0].behind_marker:
            yield "it is behind no marker", was, now


def keeps_roles(call):
    sent, arrived = call.sent, call.arrived
    system = "\n".join(line.text for line in sent.lines if line.role == "system")
    others = {line.text: line for line in sent.lines if line.role != "system"}
    for now in arrived.rest:
        if now.role == "system" and now.text in others and now.text not in system:
            yield "it became the system's", others[now.text][:3], now[:3]

    for now in call.moved:
        was = sent.named(now.spot.name)
        was_system = bool(was) and was.role == "system"
        if now.role == "system" and not was_system:
            yield "it became the system's", was, now
        elif now.role == "assistant":
            yield "it was put into the model's mouth", was, now
        elif was_system and now.message > 0:
            if now.role == "system" and not call.facts.takes_closing_system:
                yield "this route takes no closing system message", was, now
            if now.role != "system" and call.facts.takes_closing_system:
                yield "it should be a closing system message", was, now

    was, now = sent.lines[-1], arrived.lines[-1]
    if now.message > was.message:
        yield "a message was added", was[:3], now[:3]
    if was.role == "assistant" and now.role != "assistant":
        yield "the prefill is no longer last", was[:3], now[:3]


def keeps_what_was_intact(call):
    if not call.earlier:
        return
    before = call.earlier[-1]
    for spot in (each.spot for each in call.sent.found if before.sent.named(each.spot.name)):
        if _stays(before, spot) != _stays(call, spot):
            was, now = before.arrived.named(spot.name), call.arrived.named(spot.name)
            yield "it is moved on only one of two calls", was, now
    is_ordered = any(_names(each.sent) != _names(each.arrived) for each in (before, call))
    if is_ordered and _names(before.arrived) != _names(call.arrived):
        yield "the tools are ordered in two ways", _names(before.arrived), _names(call.arrived)

    if _first_break(before.sent, before.sent.lines, call.sent):
        return
    # No spot has changed since the call before. So a closing line does not change on every call,
    # and bound thinking may be coming back.
    closing = [] if call.facts.binds_thinking else _closing_lines(before)
    kept = [line for line in before.arrived.lines if not any(line is each for each in closing)]
    broken = _first_break(before.arrived, kept, call.arrived)
    if broken and _first_break(before.arrived, before.arrived.lines, call.arrived):
        yield "the call extended the one before it, and now does not", *broken


def keeps_conversations_apart(call):
    own = {line.text for each in (*call.earlier, call) for line in each.sent.lines}
    for now in call.arrived.rest:
        if now.text in own or meaning(now.text) in map(meaning, own):
            continue
        if not any(now.text.strip() in line for line in own):
            yield "this conversation never sent it", None, now[:3]


def adds_nothing_to_kept_state(call):
    if not call.facts.is_chained:
        return
    sent, arrived = (read({"input": side.body["input"]}) for side in (call.sent, call.arrived))
    instructions = call.sent.body["instructions"]
    own = {line.text for line in lines(sent)}
    for now in lines(arrived, sent):
        if now.text not in own and now.text in instructions:
            yield "the provider keeps `input`", f"instructions: {now.text}", f"input: {now.text}"


def _plain(texts):
    return [line[:3] for line in texts]


def _names(side):
    return [tool["name"] for tool in side.prompt.tools]


def _is_piece(line, found):
    return line.text.strip() in found.text


def _stays(call, spot):
    return call.sent.named(spot.name).place in {each.place for each in call.arrived.found}


def _closing_lines(call):
    end = call.sent.prompt.last_message
    moved = [each for each in call.moved if each.spot.within and each.message == end]
    return [line for each in moved for line in each.lines]


def _first_break(before, start, after):
    """Where a request stops repeating the tools, settings and `start` of another. None: nowhere."""
    pairs = [
        (as_json(before.prompt.tools), as_json(after.prompt.tools)),
        (_cached_settings(before), _cached_settings(after)),
        *zip_longest(_plain(start), _plain(after.lines[: len(start)])),
    ]
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


def _cached_settings(side):
    return side.prompt.settings | {"previous_response_id": None}
