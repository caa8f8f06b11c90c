"""VCR cassettes of vcrpy, Ruby's VCR and go-vcr, in YAML or JSON."""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec
from msgspec import Raw

from coldspot.apis.bodies import Json, dig
from coldspot.logs.captures.captured import asks_for_generation, captured_call, rerouted
from coldspot.logs.reader import Fields, Format, Source, at, elements_of, fields_of
from coldspot.logs.records import MAX_RECORD, TOO_LARGE
from coldspot.logs.times import epoch
from coldspot.model.calls import InputError

_LISTS = ("interactions", "http_interactions")
_YAML_LIST = re.compile(rb"(?:^|[\r\n]|\xef\xbb\xbf)(?:http_)?interactions:[ \t]*[\r\n\[]")


def sniff(head: bytes) -> bool:
    return bool(_YAML_LIST.search(head[:1024]))


def load(stream: BinaryIO, source: Source) -> None:
    from coldspot.logs.captures.plain_yaml import list_items

    text = stream.read(MAX_RECORD + 1)
    if len(text) > MAX_RECORD:
        raise InputError(TOO_LARGE)
    for source.line, interaction in list_items(text):
        if isinstance(interaction, InputError):
            source.skip(str(interaction))
        else:
            source.attempt(_read_interaction, interaction)


def recognise(record: Fields) -> bool:
    return any(at(record, key, 0, "request", "uri") for key in _LISTS)


def read(record: bytes, source: Source) -> None:
    fields = fields_of(record)
    interactions = next(fields[key] for key in _LISTS if key in fields)
    source.each(_read_raw, elements_of(interactions))


def _read_raw(raw: Raw, source: Source) -> None:
    _read_interaction(msgspec.json.decode(raw), source)


def _read_interaction(interaction: Json, source: Source) -> None:
    request, response = interaction["request"], interaction["response"]
    url = request.get("uri") or request["url"]
    status = dig(response, "status", "code") or response.get("code") or response.get("status_code")
    if not asks_for_generation(request["method"], url, int(status or 200)):
        return
    headers = _headers(request) | _headers(response)
    if call := captured_call(source, url, _body(request), _body(response), headers):
        call.route = rerouted(call.route, recording=source.file)
        with suppress(InputError):  # Recorders are often told to scrub dates.
            call.time = epoch(headers.get("date") or interaction.get("recorded_at")) or call.time
        # Only the response's time is known, to the second. Its entry was readable by then,
        # so no call can be said to have raced it.
        call.first_byte = 0.0
        source.add(call)


def _headers(message: Json) -> dict[str, str]:
    return {
        name.lower(): ",".join(map(str, value)) if isinstance(value, list) else str(value)
        for name, value in (message.get("headers") or {}).items()
    }


def _body(message: Json) -> Any:
    body = message.get("parsed_body") or message.get("body") or message.get("content")
    if encoded := dig(body, "base64_string"):
        return b64decode(encoded)
    return body["string"] if isinstance(body, dict) and "string" in body else body


FORMAT = Format(name="VCR cassette", sniff=sniff, load=load, recognise=recognise, read=read)
