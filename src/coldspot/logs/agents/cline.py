"""The tasks of the editor extensions Cline and Roo Code: a folder for each.

`ui_messages.json` has the calls. Where it names no model, one of the files beside it does.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from sys import intern
from typing import Any, BinaryIO, NamedTuple

from msgspec import Struct
from msgspec.json import encode
from msgspec.structs import replace

from coldspot.apis.bodies import as_bytes, decode
from coldspot.logs.agents.transcript import Kind, TranscriptEntry, chain, folder_of, link, project
from coldspot.logs.captures.captured import rerouted
from coldspot.logs.found import Found
from coldspot.logs.reader import Fields, Format, Source, object_of, shared_labels, shared_route
from coldspot.logs.records import MAX_RECORD
from coldspot.logs.times import epoch
from coldspot.logs.usage_fields import UsageFields, has_tokens, text
from coldspot.model.calls import Call, InputError, Usage

ROO_INCLUSIVE_SINCE = 1_761_868_800
"""2025-10-31. Until then, Roo's input left out the cached tokens of Anthropic's protocol."""

_USAGE = UsageFields(input="tokensIn", read="cacheReads", write="cacheWrites", output="tokensOut")
_KINDS: dict[str, Kind] = {
    "task": "person",
    "user_feedback": "person",
    "condense_context": "compaction",
    "sliding_window_truncation": "compaction",
}
_CALLS = ("api_req_started", "api_req_finished")
"""Early versions put the counts on the second."""
_COUNTED = re.compile(
    r'\{("request":\s*"(\\.|[^"\\])*+",\s*|"apiProtocol":\s*"\w*",\s*)*"tokensIn":'
)
_SUMS = {"deleted_api_reqs": "deleted messages", "subagent_usage": "sub-agents"}
_METADATA, _HISTORY = "task_metadata.json", "api_conversation_history.json"
_WORKING_FOLDER = re.compile(r"^# Current Work\w+ Directory \((.+)\) Files", re.MULTILINE)
_MODEL_TAG = re.compile(rb"<model>([^<>\\]{1,200})</model>")


class _ModelInUse(NamedTuple):
    """A model, and when it was in use."""

    time: float
    model: str
    provider: str = ""


class _Models(NamedTuple):
    """What one of the files beside the messages tells."""

    folder: str
    file: str
    choices: list[_ModelInUse]


class _Task(Struct):
    entries: list[TranscriptEntry] = []
    protocols: list[str] = []
    """For each call, the API that Roo spoke."""
    project: str = ""
    deleted: Any = None
    """The range of messages that Cline has dropped from the history."""


def recognise(record: Fields) -> bool:
    return record.keys() >= {"ts", "type"} and ("say" in record or "ask" in record)


def read(raw: bytes, source: Source) -> None:
    message, task = object_of(raw), source.state
    said = text(message, "say")
    if said in _KINDS:
        task.entries.append(TranscriptEntry(_KINDS[said], epoch(message.get("ts"))))
    elif said in _SUMS:
        source.warn(f"the calls of {_SUMS[said]} are logged only as a sum, and are left out")
    elif said in _CALLS:
        _read_call(message, source)
    elif _COUNTED.match(text(message, "text")):
        raise InputError("the entry has token counts, but is no api_req_started")


def _read_call(message: dict[str, Any], source: Source) -> None:
    task: _Task = source.state
    counts = decode(as_bytes(text(message, "text")), dict[str, Any], "the entry's text")
    if folder := _WORKING_FOLDER.search(text(counts, "request")):
        task.project = project(folder[1])
    if not (usage := _USAGE.usage(counts)) or not has_tokens(usage):
        return
    call = Call(
        source.file,
        source.line,
        intern(text(message, "modelInfo.modelId")),
        shared_route(text(message, "modelInfo.providerId"), agent="Cline"),
        usage,
        time=epoch(message.get("ts")),
        labels=shared_labels({"project": task.project, "mode": text(message, "modelInfo.mode")}),
    )
    call.session = call.task = project(folder_of(source.file)) or source.file
    call.id = f"{call.session}/{call.time or len(source.calls)}"
    source.add(call)
    task.protocols.append(text(counts, "apiProtocol"))
    if (deleted := message.get("conversationHistoryDeletedRange")) != task.deleted:
        task.deleted = deleted
        task.entries.append(TranscriptEntry("compaction", call.time))
    task.entries.append(TranscriptEntry("reply", call.time, call))


def close(source: Source) -> None:
    task: _Task = source.state
    if any(task.protocols) or "roo-cline" in source.file:
        _settle_roo(source.calls, task.protocols)
    link(chain(task.entries))


def _settle_roo(calls: list[Call], protocols: list[str]) -> None:
    """Make each usage exclusive. An input smaller than its cached part shows an older Roo."""
    usages = [call.usage or Usage() for call in calls]
    proofs = [c for c, u in zip(calls, usages, strict=True) if u.uncached < u.read + u.write]
    last_old = max((call.time or 0 for call in proofs), default=0)
    for call, usage, protocol in zip(calls, usages, protocols, strict=True):
        call.route = rerouted(call.route, agent="Roo Code")
        cached = usage.read + usage.write
        is_anthropic = protocol == "anthropic" if protocol else usage.write > 0
        is_old = (call.time or 0) <= max(last_old, ROO_INCLUSIVE_SINCE)
        if cached <= usage.uncached and not (is_old and is_anthropic):
            call.usage = replace(usage, uncached=usage.uncached - cached)


def _is_beside(file: str, head: bytes) -> bool:
    return project(file) in (_METADATA, _HISTORY)


def _load_beside(stream: BinaryIO, source: Source) -> None:
    source.facts.append(_models(source.file, stream))


def _models(file: str, stream: BinaryIO) -> _Models:
    """A damaged file tells of no model, which `finish` warns of."""
    choices = []
    with suppress(ValueError, TypeError, AttributeError, RecursionError, InputError):
        document: Any = decode(stream.read(MAX_RECORD), object, file)
        if project(file) == _METADATA:
            for use in document.get("model_usage", ()):
                names = text(use, "model_id"), text(use, "model_provider_id")
                choices.append(_ModelInUse(epoch(use.get("ts")) or 0, *names))
        else:
            for message in document:
                # The agent's own details come last, after any file that has such a tag.
                details = encode(message).rpartition(b"<environment_details>")[2]
                if message.get("role") == "user" and (tag := _MODEL_TAG.search(details)):
                    choices.append(_ModelInUse(epoch(message.get("ts")) or 0, tag[1].decode()))
    return _Models(folder_of(file), project(file), sorted(choices))


def finish(found: Found) -> list[Call]:
    folders: dict[str, dict[str, list[_ModelInUse]]] = defaultdict(dict)
    for folder, file, choices in found.facts:
        folders[folder][file] = choices
    for call in found.calls:
        folder = folder_of(call.file)
        if not call.model:
            choice = _choice(call.time or 0, folder, folders[folder])
            call.model = intern(choice.model) if choice else "unknown"
            call.route = rerouted(call.route, provider=choice.provider if choice else "")
            if not choice:
                found.notes.warn(call.file, f"no model is named here, in {_METADATA} or {_HISTORY}")
        if (usage := call.usage) and usage.write and "deepseek" in call.model.lower():
            # DeepSeek has no writes. The agent logs its misses as such.
            call.usage = replace(usage, uncached=usage.uncached + usage.write, write=0)
    return _each_once(found)


def _each_once(found: Found) -> list[Call]:
    """A task is named by its folder, which its copy need not keep. Its times are in ms."""
    kept: dict[object, Call] = {}
    for call in found.calls:
        first = kept.setdefault((call.time or id(call), call.usage, *call.labels.values()), call)
        if first.file != call.file:
            found.notes.merge(first.file, call.file)
            first.model = call.model if first.model == "unknown" else first.model
        elif first is not call:
            kept[id(call)] = call
    return list(kept.values())


def _choice(time: float, folder: str, told: dict[str, list[_ModelInUse]]) -> _ModelInUse | None:
    """The metadata has each change of model. The history has each request's."""
    if changes := _choices(folder, _METADATA, told):
        return changes[max(bisect_right(changes, time, key=lambda each: each.time) - 1, 0)]
    requests = _choices(folder, _HISTORY, told)
    if requests and (requests[0].time or requests[0] == requests[-1]):
        return min(requests, key=lambda each: abs(each.time - time))
    return None


def _choices(folder: str, file: str, told: dict[str, list[_ModelInUse]]) -> list[_ModelInUse]:
    """Where the messages alone were given, the file is looked for beside them."""
    if file not in told:
        told[file] = []
        with suppress(OSError), Path(folder + file).open("rb") as stream:
            told[file] = _models(file, stream).choices
    return told[file]


_NAME = "Cline or Roo Code"
FORMAT = Format(
    name=_NAME,
    recognise=recognise,
    read=read,
    state=_Task,
    close=close,
    finish=finish,
    companions=(_METADATA, _HISTORY),
)
BESIDE = Format(name=_NAME, claims=_is_beside, load=_load_beside, finish=finish)
