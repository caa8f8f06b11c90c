"""What trajectories share: one JSON document that lists the steps of one run of an agent."""

from collections.abc import Callable
from sys import intern
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import decode

from coldspot.logs.agents.transcript import Kind, TranscriptEntry, link
from coldspot.logs.reader import (
    Source,
    elements_of,
    fields_of,
    object_of,
    shared_labels,
    shared_route,
)
from coldspot.logs.times import epoch
from coldspot.logs.traces.values import find
from coldspot.logs.usage_fields import UsageFields, has_tokens, text
from coldspot.model.calls import Call, InputError

Step = dict[str, Any]
"""One step, with the rest of its document under the key "run"."""


class TrajectoryFormat(Struct, frozen=True, kw_only=True):
    """A trajectory format. Its strings are paths in a Step, as `find` takes them."""

    steps: str
    """The document's key for its list of steps."""
    kind: Callable[[Step], Kind]
    call: Callable[[Step], Call | None]
    """The step's model, route and usage. None if it made no call."""
    time: str
    session: str = ""
    effort: str = ""
    labels: dict[str, str] = {}

    def read(self, raw: bytes | Raw, source: Source, **more: Any) -> Step:
        """Add the document's calls, each following the one before. Returns the rest of it."""
        fields = fields_of(raw)
        if self.steps not in fields:
            raise InputError(f"the trajectory has no {self.steps}")
        steps = elements_of(fields.pop(self.steps))
        run = {key: decode(value) for key, value in fields.items()} | more
        task = f"{source.file}:{source.line}/{len(source.calls)}"
        entries: list[TranscriptEntry] = []

        def read_step(raw: Raw, source: Source) -> None:
            step = object_of(raw) | {"run": run}
            entry = TranscriptEntry(self.kind(step), epoch(find(step, self.time)), id=len(entries))
            entry.parent = entries[-1].id if entries else None
            entry.effort = text(step, self.effort)
            if (call := self.call(step)) and call.usage and has_tokens(call.usage):
                call.file, call.line = source.file, source.line
                call.id = f"{task}/{entry.id}"
                call.session, call.task = intern(text(step, self.session) or source.file), task
                call.labels = shared_labels(
                    {name: text(step, paths) for name, paths in self.labels.items()}
                )
                source.add(call)
                entry.call = call
            entries.append(entry)

        source.each(read_step, steps)
        link(entries)
        return run


def counted_call(
    step: Step, fields: UsageFields, *, model: str, agent: str, provider: str = ""
) -> Call:
    """The call of a step whose input count holds its cached tokens."""
    if not (usage := fields.usage(step, inclusive=True)):
        raise InputError("the step has no count of its input tokens")
    return Call("", 0, intern(model or "unknown"), shared_route(provider, agent=agent), usage)
