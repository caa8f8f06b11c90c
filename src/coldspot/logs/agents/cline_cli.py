"""The sessions of Cline's command line: one document of messages for each."""

from coldspot.logs.agents.trajectory import Step, TrajectoryFormat, counted_call
from coldspot.logs.agents.transcript import Kind
from coldspot.logs.reader import Fields, Format, Source, at, elements_of, fields_of
from coldspot.logs.traces.values import find
from coldspot.logs.usage_fields import UsageFields, text
from coldspot.model.calls import Call

_USAGE = UsageFields(
    input="metrics.inputTokens",
    read="metrics.cacheReadTokens",
    write="metrics.cacheWriteTokens",
    output="metrics.outputTokens",
)


def _kind(message: Step) -> Kind:
    if message.get("role") == "assistant":
        return "reply"
    return "input" if find(message, "content.0.type") == "tool_result" else "person"


def _call(message: Step) -> Call | None:
    if message.get("metrics") is None:
        return None
    model, provider = text(message, "modelInfo.id"), text(message, "modelInfo.provider")
    return counted_call(message, _USAGE, model=model, provider=provider, agent="Cline")


_LAYOUT = TrajectoryFormat(
    steps="messages",
    kind=_kind,
    call=_call,
    time="ts",
    session="run.sessionId",
    labels={"agent": "run.agent"},
)


def recognise(record: Fields) -> bool:
    if "sessionId" not in record or at(record, "messages", 0, "role") is None:
        return False
    messages = map(fields_of, elements_of(record["messages"]))
    return any("metrics" in message or "ts" in message for message in messages)


def read(raw: bytes, source: Source) -> None:
    _LAYOUT.read(raw, source)


FORMAT = Format(name="Cline CLI", recognise=recognise, read=read)
