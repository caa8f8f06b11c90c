"""What a tapped program and `coldspot run` say to each other, over loopback.

A message is one line of JSON, and then the bodies whose sizes it gives. `node/` speaks it too.

| `kind`    | Says | Bodies |
|-----------|------|--------|
| `rewrite` | A request is about to be sent. The answer has a body if it is to change | request |
| `refused` | A rewritten request was refused, and its original succeeded | original |
| `call`    | A call is over | request, response |
| `unseen`  | Something went to an address past the tap | |
| `lost`    | A call was dropped, since too many were waiting for `run` | |

The first two are questions. Each has a `number`, which its answer repeats.
"""

from __future__ import annotations

import json
from typing import Any, NamedTuple

VARIABLE = "COLDSPOT_RUN"
"""In the program's environment, as JSON: where `run` listens, and what it wants to hear of."""
LONGEST_LINE = 1 << 20


class TapMessage(NamedTuple):
    fields: dict[str, Any]
    bodies: list[bytes]


def encode(fields: dict[str, Any], *bodies: bytes) -> bytes:
    line = json.dumps({**fields, "sizes": [len(body) for body in bodies]})
    return b"".join([line.encode(), b"\n", *bodies])


def decode(data: bytes) -> tuple[TapMessage | None, bytes]:
    """The message that this data starts with, or None until it is whole, and what is left."""
    start = data.find(b"\n") + 1
    if not start:
        return None, data
    fields, bodies = json.loads(data[:start]), []
    if len(data) < start + sum(fields["sizes"]):
        return None, data
    for size in fields["sizes"]:
        bodies.append(data[start : start + size])
        start += size
    return TapMessage(fields, bodies), data[start:]
