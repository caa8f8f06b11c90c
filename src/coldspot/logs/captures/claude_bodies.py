"""The raw bodies that Claude Code saves: a file for each request, and one for each response."""

import re
from collections import defaultdict
from io import BufferedReader
from typing import BinaryIO, NamedTuple, cast

from msgspec import Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from coldspot.apis import NotACall, exchange_call
from coldspot.logs.agents.claude_code import agent_route
from coldspot.logs.agents.claude_threads import PlaceInSession, link_threads
from coldspot.logs.agents.transcript import folder_of, project
from coldspot.logs.captures.pairing import LONGEST_CALL, CapturedBody, pair, reply_key
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, object_of
from coldspot.logs.records import JsonRecords
from coldspot.logs.times import epoch
from coldspot.model.calls import Call, InputError

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_FILE = re.compile(rf"({_UUID}|req_[\w-]+)\.(request|response)\.json(?:\.\w+)?")


class _BodiesIndexLine(Struct):
    request_file: str | None = None
    response_file: str | None = None
    timestamp: str | float | None = None
    session_id: str | None = None
    query_source: str | None = None


class _Listed(NamedTuple):
    """A line of the index."""

    folder: str
    request: str
    response: str
    ended: float | None
    session: str | None
    thread: PlaceInSession


class _BodiesFolder(Struct):
    requests: dict[str, CapturedBody] = {}
    responses: dict[str, CapturedBody] = {}
    """Like the requests, by the id in the file's name."""
    index: dict[str, _Listed] = {}


_listing = Decoder(_BodiesIndexLine).decode


def _parts(file: str) -> tuple[str, str, str]:
    """The folder, the id, and "request" or "response". The last two are empty for other files."""
    match = _FILE.fullmatch(project(file))
    return folder_of(file), match[1] if match else "", match[2] if match else ""


def _claims(file: str, head: bytes) -> bool:
    return bool(_parts(file)[1])


def _load(stream: BinaryIO, source: Source) -> None:
    for source.line, record in JsonRecords(cast(BufferedReader, stream)):
        if isinstance(record, str):
            raise InputError(record)
        source.attempt(_read_body, record)


def _read_body(raw: bytes, source: Source) -> None:
    saved = source.path.stat().st_mtime if source.path else None
    if _parts(source.file)[2] == "request":
        call = exchange_call(raw, None, file=source.file, line=source.line)
        source.keep(call, raw)
        source.add(call, (saved, None))
        return
    response = object_of(raw)
    try:
        call = exchange_call(None, response, file=source.file, line=source.line)
    except NotACall:
        return
    source.add(call, (saved, reply_key(response)))


def _is_index(record: Fields) -> bool:
    return "request_file" in record and "response_file" in record


def _read_index(raw: bytes, source: Source) -> None:
    line = _listing(raw)
    request, response = (_parts(file or "")[1] for file in (line.request_file, line.response_file))
    ended, thread = epoch(line.timestamp), PlaceInSession(line.query_source or "")
    folder = _parts(source.file)[0]
    source.facts.append(_Listed(folder, request, response, ended, line.session_id, thread))


def finish(found: Found) -> list[Call]:
    folders: dict[str, _BodiesFolder] = defaultdict(_BodiesFolder)
    for call, (saved, reply) in zip(found.calls, found.extras, strict=True):
        path, id, side = _parts(call.file)
        bodies = folders[path].requests if side == "request" else folders[path].responses
        bodies[id] = CapturedBody(call, saved, reply)
    for listed in found.facts:
        if listed.response:
            folders[listed.folder].index[listed.response] = listed

    calls = []
    for path, folder in folders.items():
        if lost := len(folder.index.keys() - folder.responses.keys()):
            found.notes.warn(
                path, f"{lost:,} response(s) in the index are not read; give the whole folder"
            )
        if not folder.responses:
            calls += [request.call for request in folder.requests.values()]
            continue
        answered = _calls(folder)
        if bare := sum(not call.prompt for call in answered):
            found.notes.warn(
                path, f"{bare:,} response(s) fit no one request, so only their counts are read"
            )
        calls += answered
    return calls


def _calls(folder: _BodiesFolder) -> list[Call]:
    """One for each response. A request that has none failed, and was not billed."""
    requests: dict[str, CapturedBody] = {}
    for id in folder.responses:
        listed = folder.index.get(id)
        if request := folder.requests.pop(listed.request if listed else id, None):
            requests[id] = request
    unlisted = {
        id: response
        for id, response in folder.responses.items()
        if id not in requests and id not in folder.index
    }
    guessed, has_file_times = pair(list(folder.requests.values()), unlisted)

    threads = []
    for id, response in folder.responses.items():
        call, request = response.call, requests.get(id) or guessed.get(id)
        if request and request.call.prompt:
            call.file, call.line = request.call.file, request.call.line
            call.prompt = replace(request.call.prompt, reply=call.id)
            call.session, call.request = request.call.session, request.call.request
        if id.startswith("req_"):
            call.request_id = id
        if call.route.api == "messages":
            call.route = agent_route(call.route, call.id or "")
        if listed := folder.index.get(id):
            call.session = listed.session or call.session
            _set_time(call, request, listed.ended)
            threads.append((call, listed.thread))
        elif has_file_times:
            _set_time(call, request, response.saved)
    link_threads(threads)
    return [response.call for response in folder.responses.values()]


def _set_time(call: Call, request: CapturedBody | None, ended: float | None) -> None:
    """A request's file is saved as it is sent, but a copy of it may be dated any time later."""
    if request and request.saved and ended and 0 <= ended - request.saved <= LONGEST_CALL:
        call.time = request.saved
    else:
        call.time, call.first_byte = ended, 0.0  # Ends cannot show a race.


_NAME = "Claude Code's raw bodies"
BODIES = Format(name=_NAME, claims=_claims, load=_load, finish=finish)
INDEX = Format(name=_NAME, recognise=_is_index, read=_read_index, finish=finish)
