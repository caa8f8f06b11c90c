"""Kimi Code's `wire.jsonl`, and that of the Kimi CLI before it: one agent's events in order."""

import re
from bisect import bisect_right
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from coldspot.logs.agents.call_fields import CallFields, Record, seconds
from coldspot.logs.agents.transcript import Kind, TranscriptEntry, link_each_task, without_copies
from coldspot.logs.reader import Fields, Format, Source, at, object_of, shared_labels, text_at
from coldspot.logs.times import epoch
from coldspot.logs.traces.values import find
from coldspot.logs.usage_fields import UsageFields, text
from coldspot.model.calls import Call, Clues, InputError, Usage

NAME = "Kimi Code"

_TIME = "time timestamp"
_CALL = CallFields(
    usage=UsageFields(
        input="usage.inputOther payload.token_usage.input_other",
        read="usage.inputCacheRead payload.token_usage.input_cache_read",
        write="usage.inputCacheCreation payload.token_usage.input_cache_creation",
        output="usage.output payload.token_usage.output",
    ),
    agent=NAME,
    model="model",
    time=_TIME,
    response_id="payload.message_id",
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("turn.prompt", "turn.steer", "TurnBegin", "SteerInput"), "person"),
    **dict.fromkeys(("context.apply_compaction", "context.clear", "context.undo"), "compaction"),
    "CompactionEnd": "compaction",
}
_REQUESTS = ("llm.request", "StepBegin")
_PLACE = re.compile(
    r"(?:wd_(?P<project>[^/]+)_[0-9a-f]{12}/)?(?P<session>[^/]+)/"
    r"(?:(?:sub)?agents/(?P<agent>[^/]+)/)?wire\.jsonl[^/]*$"
)
"""Only a file's path names its session. Elsewhere, its first call does."""


class _KimiRequest(NamedTuple):
    time: float
    agent: str
    alias: str
    """The user's own name for the model, by which its usage is recorded."""
    model: str
    provider: str
    effort: str
    is_summary: bool


class _Answer(NamedTuple):
    call: Call
    agent: str
    """A sub-agent whose events the Kimi CLI passed on in its parent's file. Else empty."""
    is_in_a_turn: bool


class _Wire(Struct):
    requests: list[_KimiRequest] = []
    answers: list[_Answer] = []
    events: list[tuple[str, TranscriptEntry]] = []
    step_ends: dict[Usage | None, Record] = {}
    """A step's end repeats its call's counts, and adds the response's id and timing."""


def recognise(record: Fields) -> bool:
    kind = text_at(record, "type")
    return (
        (kind == "metadata" and "protocol_version" in record)
        or (kind in ("usage.record", "llm.request") and "time" in record)
        or at(record, "message", "payload", "token_usage") is not None
    )


def read(raw: bytes, source: Source) -> None:
    record, agent = _unwrapped(object_of(raw))
    wire: _Wire = source.state
    kind, time = text(record, "type"), epoch(find(record, _TIME))
    if kind == "usage.record" or find(record, "payload.token_usage") is not None:
        if call := _CALL.call(record, source):
            source.add(call, (call.response_id or call.id, call.usage))
            wire.answers.append(_Answer(call, agent, record.get("usageScope") != "session"))
    elif "usage" in record or not kind:
        raise InputError("the event has no type, or has usage but is no usage.record")
    elif kind in _REQUESTS and time:
        alias, model, provider, effort, purpose = (
            text(record, key)
            for key in ("modelAlias", "model", "provider", "thinkingEffort", "kind")
        )
        request = _KimiRequest(time, agent, alias, model, provider, effort, purpose == "compaction")
        wire.requests.append(request)
    elif kind in _KINDS and time:
        wire.events.append((agent, TranscriptEntry(_KINDS[kind], time)))
    elif text(record, "event.type") == "step.end":
        wire.step_ends[_CALL.usage.usage(record["event"])] = record["event"]


def _unwrapped(record: Record) -> tuple[Record, str]:
    """The event itself, and the sub-agent that it is of. The Kimi CLI puts it in envelopes."""
    if "type" in record:
        return record, ""
    event, agent = record["message"], ""
    while event["type"] == "SubagentEvent":
        agent = text(event["payload"], "agent_id parent_tool_call_id task_tool_call_id")
        event = event["payload"]["event"]
    return event | {"timestamp": record.get("timestamp")}, agent


def close(source: Source) -> None:
    wire: _Wire = source.state
    found = _PLACE.search(source.file.replace("\\", "/"))
    place = found.groupdict("") if found else dict.fromkeys(_PLACE.groupindex, "")
    session = place["session"] or min((str(call.id) for call in source.calls), default="")

    def task_of(agent: str) -> str:
        return f"{session}/{agent or place['agent'] or 'main'}"

    wire.requests.sort()
    for call, agent, is_in_a_turn in sorted(wire.answers, key=lambda each: each.call.time or 0):
        call.session, call.task = session, task_of(agent)
        is_main = call.task == f"{session}/main"
        labels = {"project": place["project"], "agent": "main" if is_main else "subagent"}
        call.labels = shared_labels(labels)
        if request := _take_request(wire.requests, call, agent, is_in_a_turn):
            call.time, call.model = request.time, request.model or call.model
            call.route = replace(call.route, provider=request.provider)
            call.clues = Clues(effort=request.effort)
        elif not is_in_a_turn:  # Such as the call that writes a title.
            call.task = f"{session}/{call.id}"
        if end := wire.step_ends.get(call.usage):
            call.response_id = text(end, "messageId") or None
            call.first_byte = seconds(end.get("llmFirstTokenLatencyMs"))
    link_each_task(source.calls, [(task_of(agent), entry) for agent, entry in wire.events])


def _take_request(
    requests: list[_KimiRequest], call: Call, agent: str, is_in_a_turn: bool
) -> _KimiRequest | None:
    """The last that this call can answer. Earlier ones of its kind failed, and are dropped too."""
    end = bisect_right(requests, call.time or 0, key=attrgetter("time"))
    own = [
        each for each in requests[:end] if each.agent == agent and each.is_summary != is_in_a_turn
    ]
    requests[:end] = [each for each in requests[:end] if each not in own]
    return own[-1] if own and own[-1].alias in ("", call.model) else None


FORMAT = Format(
    name=NAME, recognise=recognise, read=read, state=_Wire, close=close, finish=without_copies
)
