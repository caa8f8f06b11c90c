"""coldspot diff"""

import json
import sys

import click

from coldspot.cli.output import show
from coldspot.model.calls import Call, InputError

_ADVICE = "Give a file with one request, or for a whole log use coldspot explain."


@click.command()
@click.argument("previous", metavar="A")
@click.argument("following", metavar="B")
@click.option("--strict", is_flag=True, help="Also count a change behind A's last marker.")
def diff(previous: str, following: str, strict: bool) -> None:
    """Find the first break between two request bodies.

    A is the earlier one. Each file holds one body as JSON, or one line of an exchange log.
    One can be - for stdin. Exits 1 on a break.

    \b
    Example:
      coldspot diff turn-1.json turn-2.json
    """
    from coldspot.causes.shared.breaks import locate
    from coldspot.engine import judge
    from coldspot.providers import Catalog
    from coldspot.render.text import break_text

    if previous == following == "-":
        raise InputError("Only one side can come from stdin. Give a file for the other.")
    before, after, catalog = _call(previous), _call(following), Catalog()
    found = locate(before, after, catalog, strict)
    advice = {
        fault.cause: fault.advice_at(fault.breaks[0])
        for fault in judge([before, after], catalog).faults
        if fault.breaks
    }
    show(break_text(found, strict, advice.get(found.cause, "") if found else ""))
    if found:
        raise SystemExit(1)


def _call(path: str) -> Call:
    from coldspot.apis import exchange_call

    match _load(path):
        case {"request": request, "url": str(url)}:
            pass
        case {"request": request} | request:
            url = ""
    try:
        call = exchange_call(request, None, url=url) if isinstance(request, dict | str) else None
    except InputError as error:
        raise InputError(f"{path}: {error}. {_ADVICE}") from error
    if call is None or call.prompt is None:
        raise InputError(f"{path} holds no request body. {_ADVICE}")
    return call


def _load(path: str) -> object:
    from xopen import xopen

    from coldspot.logs.files import unreadable
    from coldspot.logs.records import MAX_RECORD

    try:
        with xopen(sys.stdin.buffer if path == "-" else path, "rb", threads=0) as file:
            data = file.read(MAX_RECORD + 1)
    except Exception as error:  # each codec has errors of its own
        raise unreadable(path, error) from error
    if len(data) > MAX_RECORD:
        raise InputError(f"{path} is over {MAX_RECORD // 2**20} MB. {_ADVICE}")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not one JSON document ({error}). {_ADVICE}") from error
