"""The command line. A command is a function in its own file, and one name here.

Commands import the engine inside their function, so that `--help` starts at once.
"""

import gc
import os
import sys
from typing import Any

import click

from coldspot.cli.check import check
from coldspot.cli.compare import compare
from coldspot.cli.demo import demo
from coldspot.cli.diff import diff
from coldspot.cli.explain import explain
from coldspot.cli.fix import fix
from coldspot.cli.output import warn
from coldspot.cli.plan import plan
from coldspot.cli.proxy import proxy
from coldspot.cli.report import report
from coldspot.cli.rules import rules
from coldspot.cli.run import run
from coldspot.model.calls import InputError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            warn([str(error)], "error")
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "coldspot",
    cls=_Commands,
    commands=[report, fix, compare, demo, explain, diff, plan, check, run, proxy, rules],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="coldspot", message="coldspot %(version)s")
def app() -> None:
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
