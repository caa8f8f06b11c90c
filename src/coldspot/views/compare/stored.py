"""Read a JSON report of any version, as one side of a comparison."""

import json
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace
from xopen import xopen

from coldspot.model.calls import InputError
from coldspot.model.report import Example, Report

_HEAD_BYTES = 256
_FIRST_KEY = re.compile(rb'[^{"]*\{\s*"(\w+)"')
_OF_A_REPORT = ("schema", "app_keys", "apps", "findings")
"""Its first key, as it is written and once its keys are sorted."""


def stored_report(path: Path, *, quote: bool) -> Report | None:
    """None for anything else, which is then read as a log."""
    data = None
    with suppress(OSError, EOFError), xopen(path, "rb", threads=0) as file:
        head = file.read(_HEAD_BYTES)
        first = _FIRST_KEY.match(head.replace(b"\0", b""))  # PowerShell's `>` writes UTF-16.
        if first and first[1].decode() in _OF_A_REPORT:
            data = head + file.read()
    if data is None:
        return None
    advice = "Give a log, or the output of: coldspot report PATH --format json"
    try:
        report = msgspec.convert(json.loads(data), Report)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # One object on each line.
            return None
        raise InputError(f"{path}:{error.lineno}: the report is not valid JSON. {advice}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a JSON report ({error}). {advice}") from None
    if report.schema != 1:
        raise InputError(f"{path} is a report of schema {report.schema}. Upgrade coldspot.")
    return report if quote else _without_quotes(report)


def _without_quotes(report: Report) -> Report:
    """An app can be named by the start of its prompt, and a warning can name an app."""
    findings = [
        replace(each, app="", example=Example(each.example.source)) for each in report.findings
    ]
    said = "Its warnings are left out, since they can quote a prompt."
    return replace(report, findings=findings, warnings=[said] if report.warnings else [])
