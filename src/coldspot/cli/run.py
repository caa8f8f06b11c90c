"""`coldspot run`."""

import gc
import shlex
from pathlib import Path
from time import time
from typing import TYPE_CHECKING

import click

from coldspot.cli.options import Logs, config_file
from coldspot.cli.output import show_aside, warn
from coldspot.cli.recording import open_fixes, open_log, records
from coldspot.model.calls import InputError

if TYPE_CHECKING:
    from coldspot.capture.recording import Recording
    from coldspot.model.report import Risk

NOT_FOUND, NOT_RUNNABLE = 127, 126
"""The statuses that a shell gives."""

_WHAT_TO_TRY = (
    "Check that the program reached a model, and not a mock, a cache or an early exit.",
    "Python: -I, -E and -S switch recording off, and so does replacing PYTHONPATH.",
    "Another language: its client must take the base URL from ANTHROPIC_BASE_URL, OPENAI_BASE_URL "
    "or GOOGLE_GEMINI_BASE_URL. If the URL is set elsewhere, point it at `coldspot proxy`.",
    "A container, or a server that was already running, is out of reach: start `run` with it.",
)
_TRYING = """
To try the fixes before you change any code:
  coldspot fix {log} --output fixes.toml
  coldspot run --fix fixes.toml --log {after} -- COMMAND
  coldspot compare {log} {after}"""


@click.command(context_settings={"allow_interspersed_args": False})
@records
@config_file
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
def run(
    command: tuple[str, ...],
    log: Path,
    labels: dict[str, str],
    no_content: bool,
    fixes: Path | None,
    risk: "Risk",
    config: Path | None,
) -> None:
    """Run a program unchanged, record its calls, and report on them.

    The report goes to stderr. Stdin, stdout, signals and the exit status are the program's.

    \b
    Examples:
      coldspot run -- python app.py
      coldspot run --label release=1.4 --log after.jsonl -- npm start
      coldspot run --fix fixes.toml --log after.jsonl -- python app.py
    """
    from coldspot.capture.program import exit_like, run_program
    from coldspot.capture.recording import Recording
    from coldspot.capture.run import listening
    from coldspot.providers.agents import agent_started_by

    logs = Logs([str(log.expanduser().absolute())], no_content=no_content, config=config)
    fixer = open_fixes(fixes, logs.settings, risk)  # A bad file fails before the program runs.
    is_new = not log.expanduser().exists()
    if agent := agent_started_by(command[0]):
        labels = {"client": agent} | labels  # Not every agent names itself in its requests.
    file = open_log(log, labels, no_content)
    if not file.path.is_file():
        raise InputError(f"The report is read from {log}, so that must be a file. Change --log.")
    if file.path.stat().st_size:
        logs.since = time()
    warnings: list[str] = []  # They wait, since the program may be drawing on the terminal.
    recording = Recording(file, warnings.append, fixer=fixer)

    gc.set_threshold(10_000, 10, 10)  # Unlike the other commands, a server makes cycles.
    try:
        with listening(recording) as setup:
            try:
                status = run_program(command, setup.environment)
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
            _report(logs, recording, log)
        else:
            hints = "".join(f"\n  - {hint}" for hint in (*setup.gaps, *_WHAT_TO_TRY))
            warn([f"No model call was recorded.{hints}"])
    except Exception as error:  # The status is the program's, whatever becomes of the report.
        reason = str(error) if isinstance(error, InputError) else repr(error)
        warn([f"There is no report: {reason}"])
    exit_like(status)


def _report(logs: Logs, recording: "Recording", log: Path) -> None:
    from msgspec.structs import replace

    from coldspot.render.figures import count
    from coldspot.render.text import report_text

    earlier = " The report leaves out the calls that were there before." if logs.since else ""
    fixed = f", {recording.fixed_calls:,} of them with fixes" if recording.fixer else ""
    warn([f"{count(recording.calls, 'call')} recorded in {log}{fixed}.{earlier}"], "coldspot")
    with logs.open() as judged:
        report = judged.report(replace(logs.view(), is_in_program=True))
    warn(report.warnings)
    show_aside(report_text(report, None, ""))
    can_try = any(
        each.evidence == "content" and each.saving_usd > 0 and each.quality_risk != "review"
        for each in report.findings
    )
    if can_try and not (recording.fixer or logs.no_content):
        after = "fixed.jsonl" if log.name == "after.jsonl" else "after.jsonl"
        show_aside(_TRYING.format(log=shlex.quote(str(log)), after=after))
