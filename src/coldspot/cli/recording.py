"""The options that `run` and `proxy` share."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coldspot.cli.output import warn
from coldspot.model.calls import InputError

if TYPE_CHECKING:
    from coldspot.capture.fixing import FileFixer
    from coldspot.capture.logfile import LogFile
    from coldspot.model.report import Risk
    from coldspot.providers import Config


def _labels(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in given:
        name, _equals, value = map(str.strip, text.partition("="))
        if not (name and value):
            raise click.BadParameter("Write it as in team=search.")
        if labels.setdefault(name, value) != value:
            raise click.BadParameter(f"A call has only one value of {name!r}.")
    return labels


_OPTIONS = (
    click.option(
        "--log",
        metavar="FILE",
        type=Path,
        default="coldspot.jsonl",
        show_default=True,
        help="The log to append to.",
    ),
    click.option(
        "--label",
        "labels",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_labels,
        help="Put this label on every call. Can be repeated.",
    ),
    click.option(
        "--no-content", is_flag=True, help="Log keyed hashes in place of the prompt's text."
    ),
    click.option(
        "--fix",
        "fixes",
        metavar="FILE",
        type=Path,
        help="Rewrite requests with this file from `coldspot fix --output`.",
    ),
    click.option(
        "--risk",
        type=click.Choice(["none", "low", "review"]),
        default="low",
        show_default=True,
        help="The highest quality risk that --fix applies.",
    ),
)


def records(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**given: Any) -> None:
        _protect(given["log"], given["fixes"], given["config"])
        command(**given)

    decorated: Callable[..., None] = run
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _protect(log: Path, fixes: Path | None, config: Path | None) -> None:
    """Calls that were added to the end of a fixes file or a config would ruin it."""
    from coldspot.providers.config import DEFAULT_PATH

    for path in filter(None, (fixes, config or DEFAULT_PATH)):
        with suppress(OSError):
            if log.expanduser().samefile(path.expanduser()):
                raise click.BadParameter(
                    f"That would overwrite {path}, which is being read. Name another file.",
                    param_hint="--log",
                )


def open_log(path: Path, labels: dict[str, str], no_content: bool) -> "LogFile":
    from coldspot.capture.logfile import LogFile

    file = LogFile(path, content=not no_content, labels=labels)
    try:
        file.append(b"")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --log.") from error
    return file


def open_fixes(path: Path | None, config: "Config", risk: "Risk") -> "FileFixer | None":
    """It names at once the fixes that will not be applied."""
    if path is None:
        return None
    from coldspot.capture.fixing import FileFixer
    from coldspot.fixes.file import read_fixes
    from coldspot.providers import Catalog

    fixer = FileFixer(read_fixes(path.expanduser()), Catalog(config), risk)
    warn(fixer.news())
    return fixer
