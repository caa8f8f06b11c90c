"""OTLP JSON spans, for tests that need a trace of a certain shape."""

import json
from itertools import count

from coldspot.logs import read

START = 1_790_000_000
_ids = count(1)


def value(item):
    if isinstance(item, list):
        return {"arrayValue": {"values": [value(each) for each in item]}}
    if isinstance(item, dict):
        return {"kvlistValue": {"values": pairs(item)}}
    kind = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}
    return {kind[type(item)]: str(item) if type(item) is int else item}


def pairs(attributes):
    return [{"key": key, "value": value(item)} for key, item in attributes.items()]


def span(attributes, *, name="span", parent=None, trace=1, at=0, seconds=1, **fields):
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{next(_ids):016x}",
        "parentSpanId": parent["spanId"] if parent else "",
        "name": name,
        "startTimeUnixNano": str(int((START + at) * 1000) * 10**6),
        "endTimeUnixNano": str(int((START + at + seconds) * 1000) * 10**6),
        "attributes": pairs(attributes),
        **fields,
    }


def chat(input=5000, output=200, read=None, write=None, more=None, **where):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-sonnet-5",
        "gen_ai.usage.input_tokens": input,
        "gen_ai.usage.output_tokens": output,
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_creation.input_tokens": write,
        **(more or {}),
    }
    return span({key: item for key, item in attributes.items() if item is not None}, **where)


def agent(name, more=None, **where):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return span(attributes | (more or {}), **{"seconds": 100} | where)


def batch(*spans, scope="app", version="1", resource=None):
    group = {"scope": {"name": scope, "version": version}, "spans": list(spans)}
    described = {"attributes": pairs(resource or {"service.name": "shop"})}
    return {"resourceSpans": [{"resource": described, "scopeSpans": [group]}]}


def read_lines(folder, *records):
    path = folder / "traces.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return read([path])


def counts(log):
    """Each call's uncached input, cache read, cache write and output."""
    return [(c.usage.uncached, c.usage.read, c.usage.write, c.usage.output) for c in log.calls]
