"""OpenHands' completion logs: one file for each request, with LiteLLM's response."""

import msgspec
from msgspec import Raw, Struct

from coldspot.apis import exchange_call
from coldspot.apis.bodies import ABSENT
from coldspot.logs.captures.captured import rerouted
from coldspot.logs.reader import Fields, Format, Source, fields_of
from coldspot.logs.times import epoch


class Completion(Struct):
    kwargs: dict[str, Raw] = {}
    response: Raw = ABSENT
    timestamp: float | None = None
    """When the response came."""
    latency_sec: float | None = None


def recognise(record: Fields) -> bool:
    keys = record.keys()
    return bool("kwargs" in keys and keys & {"messages", "input"} and keys & {"response", "error"})


def read(record: bytes, source: Source) -> None:
    fields = fields_of(record)
    entry = msgspec.json.decode(record, type=Completion)
    if "error" in fields and not entry.response:
        return
    sent = {
        key: fields[key] for key in ("messages", "input", "instructions", "tools") if key in fields
    }
    call = exchange_call(sent | entry.kwargs, entry.response, file=source.file, line=source.line)
    source.keep(call, sent | entry.kwargs)
    call.route = rerouted(call.route, agent="OpenHands")
    if answered := epoch(entry.timestamp):
        call.time = answered - (entry.latency_sec or 0)
        call.first_byte = entry.latency_sec or 0.0
    source.add(call)


FORMAT = Format(name="OpenHands", recognise=recognise, read=read)
