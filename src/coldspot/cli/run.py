"""`coldspot run`."""

import gc
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coldspot.capture.base_urls import VARIABLES
from coldspot.cli.options import Logs, config_file
from coldspot.cli.output import show_aside, warn, warning
from coldspot.cli.recording import open_fixes, open_log, records
from coldspot.model.calls import InputError
from coldspot.render.escape import shell_word

if TYPE_CHECKING:
    from coldspot.model.report import Report, Risk
    from coldspot.render.commands import Invocation

NOT_FOUND, NOT_RUNNABLE = 127, 126
"""The statuses that a shell gives."""

_WHAT_TO_TRY = (
    "Check that the program reached a model, and not a mock, a cache or an early exit.",
    "Python: -I, -E and -S switch recording off, and so does replacing PYTHONPATH.",
    "Node: a script that replaces NODE_OPTIONS switches recording off.",
    "Another language, or a native agent such as Claude Code: add --proxy anthropic, openai or "
    "gemini, which sets that vendor's base URL.",
    "A client that takes its address from a file: point it at `coldspot proxy`. For Codex, that is "
    "openai_base_url in ~/.codex/config.toml.",
    "A container, or a server that was already running, is out of reach: start `run` with it.",
)
_TRYING = """
To try the fixes before you change any code:
  coldspot fix {log} --output fixes.toml
  coldspot run{flags} --fix fixes.toml --log {after} -- COMMAND
  coldspot compare {log} {after}"""


@click.command(context_settings={"allow_interspersed_args": False})
@records
@click.option(
    "--proxy",
    "proxied",
    type=click.Choice(list(VARIABLES), case_sensitive=False),
    multiple=True,
    help="For a program that is not in Python or Node: start a proxy, and set this vendor's base "
    "URL to it. Can be repeated.",
)
@config_file
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
def run(
    command: tuple[str, ...],
    log: Path,
    labels: dict[str, str],
    no_content: bool,
    fixes: Path | None,
    risk: "Risk",
    proxied: tuple[str, ...],
    config: Path | None,
) -> None:
    """Run a program unchanged, record its calls, and report on them.

    The report goes to stderr. Stdin, stdout, signals and the exit status are the program's.

    \b
    Examples:
      coldspot run -- python app.py
      coldspot run --label release=1.4 --log after.jsonl -- npm start
      coldspot run --fix fixes.toml --log after.jsonl -- python app.py
      coldspot run --proxy anthropic -- ./agent
    """
    from coldspot.capture.own_lines import OwnLines
    from coldspot.capture.program import exit_like, run_program
    from coldspot.capture.recording import Recording
    from coldspot.capture.run import listening
    from coldspot.capture.safeguards import StaleFix
    from coldspot.providers.agents import agent_started_by
    from coldspot.render.figures import count

    logs = Logs([str(log.expanduser().absolute())], no_content=no_content, config=config)
    fixer = open_fixes(fixes, logs.settings, risk)  # A bad file fails before the program runs.
    is_new = not log.expanduser().exists()
    if agent := agent_started_by(command[0]):
        labels = {"client": agent} | labels  # Not every agent names itself in its requests.
    file = open_log(log, labels, no_content)
    if not file.path.is_file():
        raise InputError(f"The report is read from {log}, so that must be a file. Change --log.")
    own = OwnLines(file.path)
    warnings: list[str] = []  # They wait, since the program may be drawing on the terminal.

    def keep_or_warn(message: str) -> None:
        if isinstance(message, StaleFix):
            warn([message])
        else:
            warnings.append(message)

    recording = Recording(file, keep_or_warn, fixer=fixer, on_line=own.add)

    gc.set_threshold(10_000, 10, 10)  # Unlike the other commands, a server makes cycles.
    try:
        with listening(recording, proxied, _announce) as environment:
            try:
                status = run_program(command, environment)
            except OSError as error:
                warn([f"Cannot run {command[0]}: {error.strerror}."], "error")
                exit_like(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE)
    finally:
        if is_new and file.path.is_file() and not file.path.stat().st_size:
            file.path.unlink()

    try:
        warn(warnings)
        if recording.calls:
            warn(fixer.idle() if fixer else ())
            fixed = f", {recording.fixed_calls:,} of them with fixes" if fixer else ""
            _announce(f"{count(recording.calls, 'call')} recorded in {log}{fixed}.")
            with own.as_a_file() as path:
                report = _report(logs, path, is_copy=path != file.path)
            _show(report, logs.invocation()._replace(paths=[str(log)]), recording.has_gaps)
            if not (fixer or no_content):
                _suggest_fixes(report, log, proxied)
        else:
            hints = "".join(f"\n  - {hint}" for hint in _WHAT_TO_TRY if not recording.has_gaps)
            warn([f"No model call was recorded.{hints}"])
    except Exception as error:  # The status is the program's, whatever becomes of the report.
        reason = str(error) if isinstance(error, InputError) else repr(error)
        warn([f"There is no report: {reason}"])
    exit_like(status)


def _announce(message: str) -> None:
    warn([message], "coldspot")


def _report(logs: Logs, path: Path, *, is_copy: bool) -> "Report":
    """The report on this file. A copy is soon gone, so there a call is named by its number."""
    from msgspec.structs import replace

    from coldspot.views import totals
    from coldspot.views.tabulate import Question

    logs.paths = [str(path)]
    with logs.open(Question(replace(logs.view(), is_in_program=True))) as tables:
        report = totals.report(tables)
    if not is_copy:
        return report

    def renamed(text: str) -> str:
        numbered = re.sub(rf"{re.escape(str(path))}:(\d+)", r"call \1 of this run", text)
        return numbered.replace(str(path), "this run")

    findings = [
        replace(each, example=replace(each.example, source=renamed(each.example.source)))
        for each in report.findings
    ]
    warnings = list(map(renamed, report.warnings))
    notes = [*report.notes, "The log's other calls are left out."]
    return replace(report, findings=findings, warnings=warnings, notes=notes)


def _show(report: "Report", given: "Invocation", has_gaps: bool) -> None:
    from coldspot.render.text import report_text

    gap = "Some of the program's calls were not recorded, as the warnings say." if has_gaps else ""
    with warning(report.warnings, afterwards=report.totals.cost_usd is None):
        show_aside(report_text(report, gap=gap, given=given))


def _suggest_fixes(report: "Report", log: Path, proxied: tuple[str, ...]) -> None:
    if any(
        each.evidence == "content" and each.saves and each.quality_risk != "review"
        for each in report.findings
    ):
        after = "fixed.jsonl" if log.name == "after.jsonl" else "after.jsonl"
        flags = "".join(f" --proxy {vendor}" for vendor in proxied)
        show_aside(_TRYING.format(log=shell_word(str(log)), after=after, flags=flags))
