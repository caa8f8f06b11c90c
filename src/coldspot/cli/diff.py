"""coldspot diff"""

import json
from typing import Annotated, Any

from typer import Argument, Exit, Option

from coldspot.calls import InputError
from coldspot.cli.output import show
from coldspot.render.text import break_text


def diff(
    previous: Annotated[str, Argument(metavar="A", help="The earlier request, or - for stdin.")],
    following: Annotated[str, Argument(metavar="B", help="The later request.")],
    strict: Annotated[
        bool, Option("--strict", help="Also count a change behind A's last marker.")
    ] = False,
) -> None:
    """Find the first break between two request bodies.

    Each file holds one body as JSON, or one line of an exchange log. Exits 1 on a break.

    \b
    Example:
      coldspot diff turn-1.json turn-2.json
    """
    from coldspot.compare import first_break

    found = first_break(_request(previous), _request(following), strict=strict)
    show(break_text(found, strict))
    if found:
        raise Exit(1)


def _request(path: str) -> Any:
    from xopen import xopen

    try:
        with xopen(path, "rb", threads=0) as file:
            body = json.load(file)
    except (OSError, EOFError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}. Name a file with one request.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not one JSON request ({error}). For a whole log, use coldspot explain."
        ) from error
    return body.get("request", body) if isinstance(body, dict) else body
