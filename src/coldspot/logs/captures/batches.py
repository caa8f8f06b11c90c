"""Batch files of OpenAI and Anthropic: requests in one, results in another."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from coldspot.apis import NotACall, RequestBody, exchange_call
from coldspot.apis.bodies import ABSENT
from coldspot.logs.captures.captured import rerouted
from coldspot.logs.copies import key_of
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, fields_of
from coldspot.model.calls import Call


class BatchResponse(Struct):
    status_code: int = 200
    body: Raw = ABSENT
    type: str = "succeeded"
    message: Raw = ABSENT


class BatchLine(Struct):
    custom_id: str
    url: str = ""
    body: RequestBody | None = None
    params: RequestBody | None = None
    response: BatchResponse | None = None
    result: BatchResponse | None = None
    error: Any = None


_decode = msgspec.json.Decoder(BatchLine, strict=False).decode


def recognise(record: Fields) -> bool:
    return "custom_id" in record and bool(record.keys() & {"body", "params", "response", "result"})


def read(record: bytes, source: Source) -> None:
    line = _decode(record)
    outcome = line.response or line.result or BatchResponse()
    if line.error or outcome.status_code >= 400 or outcome.type != "succeeded":
        source.facts.append(line.custom_id)
        return
    request, response = line.body or line.params, outcome.body or outcome.message
    try:
        call = exchange_call(request, response, url=line.url, file=source.file, line=source.line)
    except NotACall:
        return
    call.route = rerouted(call.route, tier="batch")
    if source.bodies:
        source.keep(call, fields_of(record).get("body" if line.body else "params"), line.url)
    source.add(call, line.custom_id)


def finish(found: Found) -> list[Call]:
    """Give each result its request. A request with no result at all stays, as an estimate."""
    requests: dict[tuple[str, str], dict[int, Call]] = defaultdict(dict)
    results: dict[tuple[str, str], dict[int, Call]] = defaultdict(dict)
    for call, custom_id in zip(found.calls, found.extras, strict=True):
        record = key_of(call).record  # A copy of a file is no second use of its ids.
        for key in _keys(call, custom_id):
            (results if call.usage else requests)[key][record] = call

    kept, failed = [], set(found.facts)
    for call, custom_id in zip(found.calls, found.extras, strict=True):
        keys = _keys(call, custom_id)
        if call.usage:
            if unique := next((k for k in keys if len(requests[k]) == len(results[k]) == 1), None):
                [request] = requests[unique].values()
                call.prompt, call.request = request.prompt, request.request
            elif requests[keys[0]]:
                found.notes.warn(call.file, "its ids are reused; give each batch its own folder")
        if call.usage or not (results[keys[0]] or custom_id in failed):
            kept.append(call)
    return kept


def _keys(call: Call, custom_id: str) -> tuple[tuple[str, str], ...]:
    """Batches reuse ids such as "request-1", and then only the folder can tell them apart."""
    return (custom_id, "anywhere"), (custom_id, f"in {Path(call.file).parent}")


FORMAT = Format(name="batch file", recognise=recognise, read=read, finish=finish, splittable=True)
