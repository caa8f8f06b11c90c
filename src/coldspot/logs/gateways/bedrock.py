"""Bedrock's model invocation logs, from S3 or CloudWatch."""

import posixpath
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from coldspot.apis import exchange_call, is_generation, read_usage
from coldspot.apis.bodies import ABSENT, Json, dig
from coldspot.apis.streams import read_response
from coldspot.logs.files import File, beside, open_content
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, shared_labels, text_at
from coldspot.logs.records import MAX_RECORD, TOO_LARGE
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, InputError

_SCHEMA = "ModelInvocationLog"
_OPERATIONS = {"Converse": "converse", "InvokeModel": "invoke"}


class Input(Struct):
    inputBodyJson: Raw = ABSENT
    inputBodyS3Path: str | None = None
    inputTokenCount: Any = None
    cacheReadInputTokenCount: Any = None
    cacheWriteInputTokenCount: Any = None


class BedrockOutput(Struct):
    outputBodyJson: Raw = ABSENT
    outputBodyS3Path: str | None = None
    outputTokenCount: Any = None


class Invocation(Struct):
    modelId: str | None = None
    operation: str = "InvokeModel"
    region: str = ""
    timestamp: Any = None
    requestId: str | None = None
    errorCode: str | None = None
    identity: Json | None = None
    requestMetadata: dict[str, str] | None = None
    input: Input | None = None
    output: BedrockOutput | None = None
    # CloudWatch wraps each record as the text of an event, and may list the events.
    message: str | None = None
    queried: str | None = msgspec.field(default=None, name="@message")
    events: list[Raw] = []
    logEvents: list[Raw] = []


_decode = msgspec.json.Decoder(Invocation).decode


def recognise(record: Fields) -> bool:
    paths = [("schemaType",), ("message",), ("@message",)]
    texts = [text_at(record, *path) for path in paths]
    texts += [text_at(record, key, 0, "message") for key in ("events", "logEvents")]
    return any(text and (text == _SCHEMA or f'"{_SCHEMA}"' in text) for text in texts)


def read(record: bytes | Raw, source: Source) -> None:
    entry = _decode(record)
    if entry.events or entry.logEvents:
        source.each(read, entry.events + entry.logEvents)
    elif text := entry.message or entry.queried:
        if text.startswith("{"):  # Bedrock also logs a sentence, to test its permissions.
            source.attempt(read, text.encode())
    elif not entry.modelId:
        raise InputError("the record names no modelId")
    elif not entry.errorCode:
        _read_invocation(entry, entry.modelId, source)


def _read_invocation(entry: Invocation, model: str, source: Source) -> None:
    sent, received = entry.input or Input(), entry.output or BedrockOutput()
    action = next(
        (end for name, end in _OPERATIONS.items() if entry.operation.startswith(name)), ""
    )
    host = f"bedrock-runtime.{entry.region or 'unknown'}.amazonaws.com"
    url = f"https://{host}/model/{quote(model, safe='')}/{action}"
    if not is_generation(url):
        return
    request = sent.inputBodyJson or _stored(sent.inputBodyS3Path, source)
    reply = dict(
        read_response(received.outputBodyJson or _stored(received.outputBodyS3Path, source))
    )

    # The body's own counts come first, because only they tell a write's lifetime.
    in_body = read_usage(reply.get("usage", {}))
    logs_cache = sent.cacheReadInputTokenCount or sent.cacheWriteInputTokenCount
    if sent.inputTokenCount is not None and (
        not in_body or (logs_cache and not in_body.cache_known)
    ):
        reply["usage"] = {
            "inputTokens": sent.inputTokenCount,
            "cacheReadInputTokens": sent.cacheReadInputTokenCount,
            "cacheWriteInputTokens": sent.cacheWriteInputTokenCount,
            "outputTokens": received.outputTokenCount,
        }
    call = exchange_call(request, reply, url=url, file=source.file, line=source.line)
    source.keep(call, request, url)
    call.id, call.time = entry.requestId or call.id, epoch(entry.timestamp)
    call.request_id = entry.requestId
    # Times are in whole seconds, too coarse to show that one call raced another.
    call.first_byte = 0.0
    # An ARN ends in user/NAME, or in assumed-role/NAME/SESSION.
    identity = str(dig(entry.identity, "arn") or "").split("/")[1:2]
    call.labels = shared_labels({"identity": "".join(identity), **(entry.requestMetadata or {})})
    source.add(call)


def _stored(s3_path: str | None, source: Source) -> bytes | None:
    """A body over 100 KB. Only its file name is trusted: it is sought beside the log."""
    if not s3_path:
        return None
    name = posixpath.basename(s3_path)
    for relative in (f"data/{name}", name, f"data/{name.removesuffix('.gz')}"):
        with suppress(OSError):
            if location := _beside(source.location, relative):
                with open_content(File(location, location, None, named=False)) as content:
                    body = content.stream.read(MAX_RECORD + 1)
                source.facts.append(beside(source.file, relative))
                if len(body) > MAX_RECORD:
                    raise InputError(TOO_LARGE)
                return body
    source.warn("some large bodies are not here; copy the data/ folder that is beside it in S3")
    return None


def _beside(log: str, relative: str) -> str | None:
    if "://" in log:
        return None if relative.endswith("..") else beside(log, relative)
    folder = Path(log).parent
    path = folder / relative
    return str(path) if path.is_file() and path.resolve().is_relative_to(folder.resolve()) else None


def drop_stored_bodies(found: Found) -> list[Call]:
    """In a folder, a stored body is met a second time, as a bare request or response."""
    stored = set(found.facts)
    found.notes.withdrawn |= stored
    return [call for call in found.calls if call.file not in stored]


FORMAT = Format(
    name="Bedrock invocation log",
    recognise=recognise,
    read=read,
    finish=drop_stored_bodies,
    splittable=True,
    companions=("data/*", "*_input.json*", "*_output.json.gz"),
)
