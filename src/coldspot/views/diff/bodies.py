"""The changes between a request as it was sent and as it was rewritten."""

import json
from typing import Any
from urllib.parse import unquote

from msgspec import Raw

from coldspot.apis.bodies import decode
from coldspot.apis.credentials import safe_fields, safe_url
from coldspot.apis.prompts import HEADER_SETTINGS
from coldspot.model.calls import Sent
from coldspot.model.report import DiffLine
from coldspot.views.diff.changes import changes
from coldspot.views.diff.lines import MOST_CHANGES, diff_lines, sides


def diff(
    before: Sent, after: Sent, *, content: bool = True, most: int = MOST_CHANGES
) -> list[DiffLine]:
    """Without `content`, prompt text is given only by its length."""
    old_url, new_url = (unquote(safe_url(sent.url)) for sent in (before, after))
    lines = [] if old_url == new_url else [DiffLine("path", "URL"), *sides(old_url, new_url)]
    found = [
        *changes(_settings(before), _settings(after), ("headers",)),
        *changes(_safe_body(before), _safe_body(after)),
    ]
    lines += diff_lines(found, content=content, most=most)
    if not lines and before.body != after.body:
        return [DiffLine("note", "only a credential, or the spelling of the JSON, differs")]
    return lines


def _settings(sent: Sent) -> dict[str, str]:
    named = {name.lower(): value for name, value in sent.headers.items()}
    return {name: named[name] for name in HEADER_SETTINGS if name in named}


def _safe_body(sent: Sent) -> dict[str, Any]:
    fields = safe_fields(decode(sent.body, dict[str, Raw], "the request"))
    return {name: json.loads(bytes(raw)) for name, raw in fields.items()}
