"""Providers that cache something other than the request that is logged."""

import json
from dataclasses import replace

from tests.support.provider import Provider
from tests.support.traffic import message, text


class Behind(Provider):
    """A provider that is sent `change(request)`."""

    def __init__(self, change, **options):
        super().__init__(**options)
        self.change = change

    def count(self, request):
        return super().count(self.change(request))


def edited(traffic, edit):
    """The traffic after `edit(body, index)` has changed a copy of each body in place."""
    copies = [replace(request, body=json.loads(json.dumps(request.body))) for request in traffic]
    for index, request in enumerate(copies):
        edit(request.body, index)
    return copies


def editing(edit):
    """It is sent each body as `edit(body)` leaves it."""
    return Behind(lambda request: edited([request], lambda body, _: edit(body))[0])


def keyed_by(value):
    """It keeps a cache for each `value(request)`."""
    return Behind(lambda request: replace(request, scope=str(value(request))))


def hoisted(request):
    """Every system message of a Messages or Chat request is moved to the top."""
    messages = sorted(request.body["messages"], key=lambda turn: turn["role"] != "system")
    return replace(request, body={**request.body, "messages": messages})


def with_line(traffic, keys):
    """The traffic with `keys(index)` added to each line of its log."""
    return [replace(r, line={**r.line, **keys(i)}) for i, r in enumerate(traffic)]


def with_notes(traffic, turns, role="system"):
    """A note follows each of these turns of a tool loop, and stays in the history."""

    def noted(messages):
        for at, turn in enumerate(messages):
            yield turn
            if at % 2 == 0 and at // 2 in turns:
                yield message(role, text(f"Mode {at} is on."))

    return [replace(r, body={**r.body, "messages": [*noted(r.body["messages"])]}) for r in traffic]
