"""The exchange log as the fixed client would have sent it. It has no usage, since nobody did."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from coldspot.capture.exchange import Line, exchange_line, logged_body
from coldspot.capture.logfile import KEY_LENGTH
from coldspot.capture.redact import Redactor
from coldspot.model.calls import InputError
from coldspot.views.fixes import RepairedCall


def write_repaired(path: Path, calls: Iterable[RepairedCall], content: bool) -> list[str]:
    """Only its owner can read the file, as with any exchange log. Gives warnings."""
    redactor = None if content else Redactor(secrets.token_bytes(KEY_LENGTH))
    bare = 0
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            for each in calls:
                bare += each.request is None
                file.writelines(_line(each, redactor))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    return [f"{path} has no request for {bare:,} call(s), since the log has none."] if bare else []


def _line(repaired: RepairedCall, redactor: Redactor | None) -> Line:
    call, sent = repaired.call, repaired.request
    time = None if call.time is None else call.time + repaired.delay
    is_hashed = call.prompt is not None and not call.prompt.quotable
    entry = {
        "id": repaired.name,
        "url": sent and sent.url,
        "first_byte_ms": call.first_byte and round(call.first_byte * 1000, 3),
        "session": call.session,
        "scope": call.route.scope or None,
        "labels": dict(call.labels) or None,
        "origin": call.origin,
        "client": call.framework,
        "fixes": repaired.fixes or None,
        "headers": (sent and sent.headers) or None,
        "content": False if redactor or is_hashed else None,
    }
    return exchange_line(time, entry, logged_body(sent.body, redactor) if sent else None)
