"""The command line. A command is a function in its own file, and one line here.

Commands import the engine inside their function, so that `--help` starts at once.
"""

import gc
import os
import sys
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperGroup

from coldspot.calls import InputError
from coldspot.cli.check import check
from coldspot.cli.demo import demo
from coldspot.cli.diff import diff
from coldspot.cli.explain import explain
from coldspot.cli.output import show, warn
from coldspot.cli.plan import plan
from coldspot.cli.proxy import proxy
from coldspot.cli.report import report
from coldspot.cli.rules import rules


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            warn([str(error)], "error")
            raise Exit(2) from error


app = Typer(
    name="coldspot",
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(report)
app.command()(demo)
app.command()(explain)
app.command()(diff)
app.command()(plan)
app.command()(check)
app.command(short_help="Record any client's calls, and print each miss as it happens.")(proxy)
app.command()(rules)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"coldspot {version('coldspot')}")
        raise Exit


@app.callback()
def _coldspot(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find where an LLM prompt cache missed, why, what it cost, and what the fix saves.

    \b
    Examples:
      coldspot demo
      coldspot report agent.jsonl
    """


def main() -> None:
    # A log makes millions of objects and no cycles, so collecting often only costs time.
    gc.set_threshold(1_000_000, 100, 100)
    for name in "stdout", "stderr":  # None, where the caller has closed it
        setattr(sys, name, getattr(sys, name) or open(os.devnull, "w"))  # noqa: SIM115, PTH123
    try:
        app()
    finally:
        gc.freeze()  # spares the last collection, at exit
