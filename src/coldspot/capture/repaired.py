"""The exchange log as the fixed client would have sent it. It has no usage, since nobody did."""

from collections.abc import Sequence
from datetime import UTC, datetime

from coldspot.apis.bodies import as_bytes
from coldspot.capture.exchange import logged_body
from coldspot.capture.redact import Redactor
from coldspot.model.calls import Call, Sent


def repaired_line(
    call: Call,
    name: str,
    sent: Sent | None,
    delay: float,
    fixes: Sequence[str],
    redactor: Redactor | None,
) -> bytes:
    time = None if call.time is None else datetime.fromtimestamp(call.time + delay, UTC)
    is_hashed = redactor or (call.prompt and not call.prompt.quotable)
    entry = {
        "v": 1,
        "id": name,
        "timestamp": time and time.isoformat(),
        "url": sent and sent.url,
        "first_byte_ms": call.first_byte and round(call.first_byte * 1000, 3),
        "session": call.session,
        "scope": call.route.scope or None,
        "labels": dict(call.labels) or None,
        "origin": call.origin,
        "client": call.framework,
        "fixes": fixes or None,
        "headers": (sent and sent.headers) or None,
        "content": False if is_hashed else None,
    }
    head = bytes(as_bytes({key: value for key, value in entry.items() if value is not None}))
    if sent is None:
        return head + b"\n"
    return b'%b,"request":%b}\n' % (head[:-1], logged_body(sent.body, redactor))
