"""What a tapped program and `coldspot run` say to each other, over loopback.

A message is one line of JSON, and then the bodies whose sizes it gives.
"""

from __future__ import annotations

import json
from typing import Any

VARIABLE = "COLDSPOT_RUN"
"""In the program's environment, as JSON: where `run` listens, and what it has changed."""
LONGEST_LINE = 1 << 20


def encode(fields: dict[str, Any], *bodies: bytes) -> bytes:
    line = json.dumps({**fields, "sizes": [len(body) for body in bodies]})
    return b"".join([line.encode(), b"\n", *bodies])


def read_fields(file: Any) -> dict[str, Any]:
    return dict(json.loads(file.readline(LONGEST_LINE)))


def read_bodies(file: Any, fields: dict[str, Any]) -> list[bytes]:
    bodies = [file.read(size) for size in fields["sizes"]]
    if [len(body) for body in bodies] != fields["sizes"]:
        raise EOFError("the message was cut off")
    return bodies
