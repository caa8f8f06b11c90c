"""The fixes file: for each finding, which requests to match and what to do to them."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from coldspot.fixes import history, markers, spelling
from coldspot.fixes.fix import Fix, Stage
from coldspot.fixes.keys import SortKeys
from coldspot.fixes.moving import MoveText
from coldspot.link.counts import OWNER_LABELS
from coldspot.link.heads import app_key, fits_key, has_text, head_of, only_quotes, same_app
from coldspot.link.layout import Layout
from coldspot.model.calls import Blocks, InputError
from coldspot.model.report import Risk, exceeds, highest

VERSION = 2
"""Version 1 is read too. It has the same actions, with fewer fields."""
LARGEST_FILE = 2**24
"""Bytes. That is room for the fixes of ten thousand apps."""

# Users store these names, and the fields of these classes. Add to them, and change none.
ACTIONS: dict[str, type[Fix]] = {
    "move_text": MoveText,
    "sort_keys": SortKeys,
    "strip_whitespace": spelling.StripWhitespace,
    "sort_items": spelling.SortItems,
    "sort_tools": spelling.SortTools,
    "sort_blocks": spelling.SortBlocks,
    "sort_results": spelling.SortResults,
    "drop_billing_line": spelling.DropBillingLine,
    "mark_last": markers.MarkLast,
    "mark_shared": markers.MarkShared,
    "mark_previous_end": markers.Bridge,
    "unmark_openings": markers.UnmarkOpenings,
    "stop_caching": markers.StopCaching,
    "set_lifetime": markers.SetLifetime,
    "keep_longer": markers.KeepLonger,
    "wait_for_first_byte": markers.WaitForFirstByte,
    "forward_markers": markers.ForwardMarkers,
}
_ONLY_NAMED: dict[str, type[Fix]] = {
    "keep_history": history.KeepHistory,
    "keep_spelling": history.KeepSpelling,
    "split_additions": history.SplitAdditions,
    "send_once": history.SendOnce,
    "offer_all_tools": history.OfferAllTools,
    "hold_setting": history.HoldSetting,
}
"""Their fields are tables of one log's conversations, which say nothing about later ones."""
_NAMES = {kind: name for name, kind in (ACTIONS | _ONLY_NAMED).items()}

HEADING = """\
# Made by `coldspot fix`. To try these fixes: coldspot run --fix FILE -- COMMAND
# To leave one out, delete its table, and those that name it in fix_with."""
_TABLE_START = re.compile(r"\s*\[\[\s*fixes\s*\]\]")


class Named(Fix, frozen=True):
    """A fix of which the file has only the name. It rewrites nothing."""

    stage: ClassVar[Stage] = Stage.RESTORE
    action: str
    is_withheld: bool = False
    """It is found by prompt text, which the file was not to hold."""

    @property
    def needs_history(self) -> bool:
        return self.action in _ONLY_NAMED

    @property
    def is_in_request(self) -> bool:
        return False


class Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One finding's fixes, and the app that they are for."""

    id: Annotated[str, Meta(min_length=1)]
    cause: str
    risk: Risk = "review"
    """It can only keep a fix back. What a rewrite risks is worked out for each request."""
    fix_with: tuple[str, ...] = ()
    app: str = ""
    """Its name, for the reader. Requests are matched by the key and the labels."""
    app_key: Annotated[str, Meta(pattern=r"^[0-9a-f]{8}(-([0-9a-f]{4})+)?$")]
    labels: Mapping[str, str] = {}
    opens: str = ""
    closes: str = ""
    """The first and the last words of the app's prompt. One that quotes it has others."""
    binds_thinking: bool = False
    """Version 1 notes that the app sent bound thinking. Each request now shows what it allows."""
    do: Annotated[Sequence[Mapping[str, Any]], Meta(min_length=1)]

    @property
    def fixes(self) -> tuple[Fix, ...]:
        return tuple(map(_fix, self.do))

    def why_not_live(self, limit: Risk, spelling: str = "--risk {}") -> str | None:
        """Why it is applied to no request on its way, at this risk."""
        fixes = self.fixes
        if any(fix.needs_history for fix in fixes):
            return "it needs more than the request in hand, so make it in your code"
        if not all(fix.knows_its_place for fix in fixes):
            return (
                "its risk is `review`, since this file of version 1 does not say where the text "
                "varied. Make the file again with `coldspot fix --output FILE`"
            )
        if exceeds(risk := highest((self.risk, *(fix.least_risk for fix in fixes))), limit):
            return f"its risk to the answers is `{risk}`, so it needs {spelling.format(risk)}"
        if any(isinstance(fix, Named) and fix.is_withheld for fix in fixes):
            return "it finds its place by the prompt's text, and the file was made without content"
        if not all(fix.is_in_request for fix in fixes):
            return "the change is not in the request, but on its way to the provider"
        if not has_text(self.app_key):
            return "its calls share no text by which to tell them from another app's"
        return None

    def matches(self, layout: Layout, labels: Mapping[str, str]) -> bool:
        owners = {name: value for name, value in labels.items() if name in OWNER_LABELS}
        is_owner = owners.items() <= self.labels.items() <= labels.items()
        is_app = is_owner and fits_key(layout, self.app_key)
        return is_app and not only_quotes(layout, self.opens, self.closes)

    def resembles(self, layout: Layout, labels: Mapping[str, str]) -> bool:
        """Whether a request that it does not match may be its app's, reworded or unlabelled."""
        if any(self.labels.get(name) != labels[name] for name in labels.keys() & OWNER_LABELS):
            return False
        own_key = _key_of(head_of(layout), *self.labels.items())
        return fits_key(layout, self.app_key) or same_app(own_key, self.app_key)


@lru_cache(maxsize=8)
def _key_of(head: Blocks, *labels: tuple[str, str]) -> str:
    """The key that an app with just this head would have. Each entry of a file asks for it."""
    return app_key(dict(labels), [head])


def is_rule(fix: Fix) -> bool:
    """Whether the file can hold all of it, so that it does the same in any request."""
    return _NAMES[type(fix)] in ACTIONS


def as_data(fix: Fix, *, quote: bool = True) -> dict[str, Any]:
    """Without `quote`, a fix that finds its place by prompt text is given only by its name."""
    action = {"action": _NAMES[type(fix)]}
    if action["action"] in _ONLY_NAMED:
        return action
    if fix.quotes and not (quote and all(map(_is_unicode, fix.quotes))):
        return action | {"withheld": True}
    fields: dict[str, Any] = msgspec.to_builtins(fix)
    return action | fields


def _fix(data: Mapping[str, Any]) -> Fix:
    fields = dict(data)
    action = fields.pop("action", None)
    if action not in _NAMES.values():
        raise ValueError(f"action = {action!r} is none of {', '.join(sorted(_NAMES.values()))}")
    if action in _ONLY_NAMED or fields == {"withheld": True}:
        return Named(action, action not in _ONLY_NAMED)
    return msgspec.convert(fields, ACTIONS[action])


def _is_unicode(text: str) -> bool:
    """JSON can hold half of a surrogate pair, and TOML cannot."""
    return not re.search("[\ud800-\udfff]", text)


def write_fixes(entries: Iterable[tuple[Entry, str]]) -> str:
    """Each entry comes with the comment that stands above it."""
    lines = [HEADING, f"version = {VERSION}"]
    for entry, comment in entries:
        lines += ["", f"# {_printable(comment)}", "[[fixes]]"]
        fields = msgspec.structs.asdict(entry)
        actions = fields.pop("do")
        lines += [f"{name} = {_toml(value)}" for name, value in fields.items() if value]
        lines += ["do = [", *(f"  {_toml(action)}," for action in actions), "]"]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        return f'"{_printable(escaped)}"'
    if isinstance(value, Mapping):
        pairs = (f"{_key(name)} = {_toml(item)}" for name, item in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, Sequence):
        return f"[{', '.join(map(_toml, value))}]"
    return str(value).lower()


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _printable(text: str) -> str:
    whole = text.encode("utf-8", "replace").decode()
    return "".join(each if each.isprintable() else f"\\U{ord(each):08X}" for each in whole)


def read_fixes(file: Path) -> list[Entry]:
    """Raises InputError, with the line, unless every entry is sound."""
    text = _read_text(file)
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        found = re.search(r"at line (\d+)", str(error))
        line = found[1] if found else text.rstrip().count("\n") + 1
        raise InputError(f"{file}:{line}: the fixes file is not valid TOML: {error}.") from None

    lines = text.split("\n")
    starts = [at for at, each in enumerate(lines) if _TABLE_START.match(each)]
    version, tables = document.pop("version", None), document.pop("fixes", [])
    if type(version) is not int or not 1 <= version <= VERSION:
        is_newer = isinstance(version, int) and version > VERSION
        advice = "Upgrade coldspot" if is_newer else "Make one with `coldspot fix --output FILE`"
        raise InputError(
            f"{file}:{_line_of('version', lines)}: this coldspot reads fixes files with "
            f"version = 1 or {VERSION}. {advice}."
        )
    if document or not isinstance(tables, list):
        key = next(iter(document), "fixes")
        raise InputError(
            f"{file}:{_line_of(key, lines)}: a fixes file has a version and [[fixes]] tables, "
            f"and no such {key!r}."
        )

    entries: dict[str, Entry] = {}
    for number, table in enumerate(tables):
        start, stop = [*starts[number : number + 2], len(lines), len(lines)][:2]
        own, start = (lines[start:stop], start) if number < len(starts) else (lines, 0)
        try:
            entry = _entry(table, own)
        except _Refusal as refusal:
            raise InputError(
                f"{file}:{start + refusal.line}: {refusal.complaint}. Correct it, or make the "
                "file again with `coldspot fix --output FILE`."
            ) from None
        if entries.setdefault(entry.id, entry) is not entry:
            raise InputError(f"{file}:{start + _line_of('id', own)}: this id is used twice.")
    return list(entries.values())


def _read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"{file}: a fixes file has at most 16 MiB. Check the path.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}. Check the fixes file's path.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{file}:{line}: the fixes file is not UTF-8. Save it as UTF-8.") from None


class _Refusal(Exception):
    def __init__(self, line: int, error: Exception) -> None:
        self.line, self.complaint = line, str(error).replace(" - at `$.", ", at `")


def _entry(table: object, lines: Sequence[str]) -> Entry:
    try:
        entry = msgspec.convert(table, Entry)
    except msgspec.ValidationError as error:
        key = re.search(r"(?:`\$\.|unknown field `)([\w-]+)", str(error))
        raise _Refusal(_line_of(key[1], lines) if key else 1, error) from None
    action_lines = [n for n, each in enumerate(lines, 1) if re.search(r"\baction\s*=", each)]
    for number, action in enumerate(entry.do):
        try:
            _fix(action)
        except ValueError as error:
            is_found = len(action_lines) == len(entry.do)
            line = action_lines[number] if is_found else _line_of("do", lines)
            raise _Refusal(line, error) from None
    return entry


def _line_of(key: str, lines: Sequence[str]) -> int:
    """Counted from 1. The first line stands in for a key that is missing."""
    pattern = re.compile(rf"[\s\[\"']*{re.escape(key)}\b")
    return next((n for n, line in enumerate(lines, 1) if pattern.match(line)), 1)
