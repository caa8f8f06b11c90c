"""The two ways in which a fix reaches a request. Nothing else here calls coldspot."""

import json
from pathlib import Path
from typing import NamedTuple

from coldspot.capture.fixing import FileFixer
from coldspot.fixes.file import read_fixes
from coldspot.providers import Catalog
from tests.support.command import coldspot_json
from tests.support.traffic import exchanges, write_lines
from tests.support.wire import url

CATALOG = Catalog()


class Learnt(NamedTuple):
    promise: dict
    """What `fix` prints."""
    file: Path
    repaired: list[dict]
    """Each call's body, as `--requests` writes it."""


def write_log(folder, calls):
    """The log of calls that are in order of time, billed by the tests' own provider."""
    lines = list(exchanges([call.request for call in calls]))
    for line, call in zip(lines, calls, strict=True):
        line["request"] = call.body
        line["response"]["id"] = call.id
    return write_lines(folder / "log.jsonl", lines)


def learn(log, risk):
    file, requests = log.with_name(f"{risk}.toml"), log.with_name(f"{risk}.jsonl")
    promise = coldspot_json("fix", log, "--risk", risk, "--output", file, "--requests", requests)
    with requests.open(encoding="utf-8") as lines:
        return Learnt(promise, file, [json.loads(line)["request"] for line in lines])


def send_live(file, risk, calls):
    """Each call's body, as the provider gets it under `run --fix`."""
    fixer = FileFixer(read_fixes(file), CATALOG, risk)
    bodies = []
    for call in calls:
        headers, body = {"content-type": "application/json"}, json.dumps(call.body).encode()
        rewritten = fixer.rewrite(url(call.request), headers, body, {})
        bodies.append(json.loads(rewritten.body if rewritten else body))
    return bodies
