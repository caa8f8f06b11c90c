"""The arguments that every command which reads logs shares."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from functools import cached_property, wraps
from os.path import isfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import BadParameter

from coldspot.cli.output import progress_bar

if TYPE_CHECKING:
    from coldspot.providers import Catalog, Config
    from coldspot.render.commands import Invocation
    from coldspot.scale.workers import Workers
    from coldspot.views.tables import Tables
    from coldspot.views.tabulate import Question
    from coldspot.views.view import View

FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
text_or_json = click.option(
    "--format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="What to print.",
)
config_file = click.option(
    "--config", type=FILE, help="Your prices, aliases and exemptions. Default: coldspot.toml."
)


def in_a_folder(_: click.Context, __: click.Parameter, output: Path | None) -> Path | None:
    """Checked before a long read, not after it."""
    if output and not output.parent.is_dir():
        raise BadParameter(f"There is no folder {str(output.parent)!r}. Create it first.")
    return output


output_file = click.option(
    "--output", type=FILE, callback=in_a_folder, help="Write to this file in place of stdout."
)


def _period(text: str) -> tuple[datetime, datetime]:
    """The month, day or instant that the text names, from its start to just past its end."""
    from dateutil.parser import parse
    from dateutil.relativedelta import relativedelta

    advice = f"Write it as 2026-11-03 or 2026-11-03T09:30Z, not {text!r}."
    year = datetime.now(UTC).year
    first, last = datetime(year, 1, 1, tzinfo=UTC), datetime(year, 12, 28, 23, tzinfo=UTC)
    try:
        with warnings.catch_warnings(action="error"):  # an unknown time zone only warns
            # A field that the text leaves out is one that follows the default.
            start, other = parse(text, default=first), parse(text, default=last)
            swapped = parse(text, default=first, dayfirst=True)
        if start.month != other.month:
            raise BadParameter(f"It names no month. {advice}")
        if re.match(r"\s*\d{4}\D(1[3-9]|[2-9]\d)", text):  # dateutil would take it for the day
            raise BadParameter(f"There is no such month. {advice}")
        if swapped != start and not re.match(r"\s*\d{4}", text):
            raise BadParameter(f"Either number could be the month. {advice}")
        if start.day != other.day:
            return start, start + relativedelta(months=1)
        if start.hour != other.hour:
            return start, start + relativedelta(days=1)
        return start, start + relativedelta(microseconds=1)
    except (ValueError, OverflowError, Warning) as error:
        raise BadParameter(advice) from error


@dataclass
class Logs:
    """Which logs to read, how, and which of their calls to report on."""

    paths: Sequence[str]
    since: float | None = None
    until: float | None = None
    where: Sequence[str] = ()
    no_content: bool = False
    config: Path | None = None
    jobs: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise BadParameter("It is later than --until. Swap the two.", param_hint="--since")
        self.labels: dict[str, str] = {}
        for condition in self.where:
            label, equals, value = map(str.strip, condition.partition("="))
            if not (label and equals):
                raise BadParameter("Write it as in team=search.", param_hint="--where")
            if self.labels.setdefault(label, value) != value:
                raise BadParameter(
                    f"No call has two values of {label!r}. To compare them, use report --by.",
                    param_hint="--where",
                )

    def protect(self, output: Path | None, flag: str) -> None:
        """Refuse an output that would overwrite a file which the command reads."""
        from coldspot.logs.inputs import is_input, is_same_file
        from coldspot.providers.config import DEFAULT_PATH

        if output is None or str(output) == "-" or not isfile(output):  # noqa: PTH113
            return
        is_config = is_same_file(output, self.config or DEFAULT_PATH)
        if is_config or is_input(output, self.paths):
            what = "config" if is_config else "log"
            raise BadParameter(
                f"That would overwrite the {what}, which is being read. Name another file.",
                param_hint=flag,
            )

    @cached_property
    def catalog(self) -> "Catalog":
        from coldspot.providers import Catalog

        return Catalog(self.settings)

    @cached_property
    def settings(self) -> "Config":
        from coldspot.providers import load_config

        return load_config(self.config)

    def view(self, by: str | None = None) -> "View":
        from coldspot.views.view import View

        return View(self.since, self.until, self.labels, by, quote=not self.no_content)

    def invocation(self, are_found: bool = False) -> "Invocation":
        from coldspot.render.commands import Invocation

        config = str(self.config) if self.config else None
        return Invocation(list(map(str, self.paths)), are_found, self.no_content, config)

    def open(
        self, question: "Question", *, each_cassette: bool = False
    ) -> AbstractContextManager["Tables"]:
        """The tables of the logs, in bounded memory however large those are."""
        from coldspot.views.analysis import open_tables

        catalog = self.catalog  # a bad config should fail before a long read
        return open_tables(
            self.paths, catalog, question, self._workers(), each_cassette=each_cassette
        )

    @contextmanager
    def _workers(self) -> Iterator["Workers"]:
        from coldspot.scale.workers import open_workers

        with open_workers(self.paths, self.jobs, self.scheduler) as workers, progress_bar() as bar:
            yield replace(workers, progress=bar)


_SHARED = (
    click.option(
        "--since",
        metavar="DATE",
        type=lambda text: _period(text)[0].timestamp(),
        help="Only calls from this date or time on. UTC unless it says otherwise.",
    ),
    click.option(
        "--until",
        metavar="DATE",
        type=lambda text: _period(text)[1].timestamp(),
        help="Only calls up to and including this date or time.",
    ),
    click.option(
        "--where",
        metavar="LABEL=VALUE",
        multiple=True,
        help="Only calls with this label. Can be repeated.",
    ),
    click.option("--no-content", is_flag=True, help="Quote no prompt text."),
    config_file,
    click.option(
        "--jobs",
        metavar="N",
        type=click.IntRange(1),
        help="Processes to use. Default: all cores for a large log.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
)


def reads_logs(command: Callable[..., None], *, needs_path: bool = True) -> Callable[..., None]:
    """Give a command the shared arguments, gathered into its first parameter."""

    @wraps(command)
    def run(**given: Any) -> None:
        command(Logs(**{field.name: given.pop(field.name) for field in fields(Logs)}), **given)

    metavar = "PATH..." if needs_path else "[PATH]..."
    paths = click.argument("paths", metavar=metavar, nargs=-1, required=needs_path)
    decorated: Callable[..., None] = run
    for parameter in reversed((paths, *_SHARED)):
        decorated = parameter(decorated)
    return decorated


def may_read_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Like `reads_logs`, for a command that knows what to do with no path."""
    return reads_logs(command, needs_path=False)
