"""Why a file is in no known format: what it looks like, and what it lacks for the nearest one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from coldspot.logs.reader import Fields, at, fields_of
from coldspot.logs.tables import usage_rows
from coldspot.logs.tables.table import column_name, possible_headers

_LOOKS = {
    rb"%PDF": "a PDF; export the data as CSV or JSON",
    rb"\xd0\xcf\x11\xe0": "an old or locked Excel workbook; save it as .xlsx or CSV",
    rb"SQLite format 3": "an SQLite database; export its table of calls as CSV",
    rb"7z\xbc\xaf|Rar!|\x04\x22\x4d\x18": "a 7z, RAR or LZ4 file; unpack it first",
    rb"ARROW1|ORC\W|Obj\x01": "an Arrow, ORC or Avro table; save it as Parquet or CSV",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "an image",
    rb"version https://git-lfs": "a Git LFS pointer; run git lfs pull",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": "a web page, perhaps a login or error page",
    rb"(\xef\xbb\xbf)?\s*<[?\w]": "XML",
    rb"\s*\{'": "printed Python objects; write them with json.dumps",
    rb"\s*(event|data): ": "a reply's stream of events; record the call with coldspot proxy",
    rb"(?s).{0,1024}?[\0-\x08]": "binary data",
}
"""By how a file starts. The first match holds."""

_KEYS = {
    "an exchange log": "request.messages response.usage",
    "a request": "model messages",
    "a response": "model usage",
    "a Claude Code transcript": "type sessionId parentUuid message",
    "a Codex rollout": "type payload",
    "a Gemini CLI chat": "sessionId projectHash",
    "an OpenCode message": "sessionID role modelID tokens",
    "a Copilot CLI event": "type data.sessionId data.copilotVersion",
    "a Kimi Code event": "type time usage.inputOther",
    "an Amp thread": "id messages nextMessageId",
    "Claude's stream-json": "type session_id message.usage",
    "a Cline or Roo Code message": "ts type say text",
    "a mini-swe-agent trajectory": "trajectory_format info messages",
    "an ATIF trajectory": "schema_version agent steps",
    "an Inspect AI log": "eval.task eval.model samples",
    "an OpenTelemetry span": "name context.span_id attributes",
    "a Langfuse observation": "type traceId startTime usageDetails",
    "a LangSmith run": "id run_type outputs",
    "a trace of block hashes": "input_length hash_ids",
    "a LiteLLM spend log": "request_id call_type spend startTime",
    "a Bedrock invocation log": "schemaType modelId input output",
    "an OpenHands completion": "messages kwargs response",
    "a batch file": "custom_id response",
    "a HAR file": "log.version log.entries",
    "a usage export": "data.0.starting_at data.0.results",
}
"""What a record of each format has. Only these names are printed, never a file's own."""

_LISTS = ("data", "rows", "results", "items", "records", "calls", "logs")
_RECORDS = 100
"""Records that are compared with each format. A log often starts with some of another kind."""


class _Likeness(NamedTuple):
    format: str
    present: int
    missing: list[str]

    def rank(self) -> tuple[float, int]:
        return self.present / (self.present + len(self.missing)), self.present


def refusal(head: bytes, records: list[bytes]) -> str:
    """For a file that starts with `head`, and has these JSON objects."""
    looks = next((words for start, words in _LOOKS.items() if re.match(start, head)), None)
    objects = list(_objects(records[:_RECORDS]))
    if not looks:
        looks = _json(objects) if objects else _text(head)
    return f"not a known log format. It looks like {looks}"


def _objects(records: Iterable[bytes]) -> Iterator[Fields]:
    for record in records:
        with suppress(ValueError, RecursionError):
            yield fields_of(record)


def _json(objects: list[Fields]) -> str:
    for key in _LISTS:
        inner = _objects(bytes(row) for each in objects if (row := at(each, key, 0)))
        if any(map(usage_rows.recognise, inner)):
            return f"JSON with usage rows under the key {key}; give that list alone"
    candidates = [likeness for each in objects for likeness in _likenesses(each)]
    nearest = max(candidates, key=_Likeness.rank)
    if nearest.present < len(nearest.missing):  # Then the simplest format to convert it to.
        nearest = max(map(_as_usage_row, objects), key=_Likeness.rank)
    if not nearest.missing:
        return f"JSON with the keys of {nearest.format}, but with other values"
    return f"JSON. To be {nearest.format}, it lacks {_listed('key', nearest.missing)}"


def _likenesses(record: Fields) -> Iterator[_Likeness]:
    yield _as_usage_row(record)
    for format, keys in _KEYS.items():
        missing = [key for key in keys.split() if not _has(record, key)]
        yield _Likeness(format, len(keys.split()) - len(missing), missing)


def _has(record: Fields, path: str) -> bool:
    first, *rest = path.split(".")
    return at(record, first, *(int(step) if step.isdigit() else step for step in rest)) is not None


def _as_usage_row(names: Iterable[str]) -> _Likeness:
    missing = usage_rows.missing_columns([*map(column_name, names)])
    return _Likeness("a usage log", len(usage_rows.REQUIRED) - len(missing), missing)


def _text(head: bytes) -> str:
    if headers := list(possible_headers(head)):
        nearest = max(map(_as_usage_row, headers), key=_Likeness.rank)
        return f"a table. To be a usage CSV, its header lacks {_listed('column', nearest.missing)}"
    return "text, with no JSON object and no table"


def _listed(noun: str, names: list[str]) -> str:
    return f"the {noun}{'s' * (len(names) > 1)} {', '.join(names)}"
