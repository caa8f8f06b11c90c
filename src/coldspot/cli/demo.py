"""coldspot demo"""

from contextlib import chdir
from pathlib import Path

import click

from coldspot.cli.options import Logs, output_file
from coldspot.cli.output import show, warn
from coldspot.cli.report import any_format, choose_format, examined, publish

BANNER = "A generated log with three planted faults. For yours: coldspot report PATH"
NEXT_STEPS = """
Now on your own program: record it, try the fixes, and check the bill.
  coldspot run -- python app.py
  coldspot fix coldspot.jsonl --output fixes.toml
  coldspot run --fix fixes.toml --log after.jsonl -- python app.py
  coldspot compare coldspot.jsonl after.jsonl
"""


@click.command()
@any_format
@output_file
def demo(format: str | None, output: Path | None) -> None:
    """Report on a generated agent log with a few faults.

    \b
    Examples:
      coldspot demo
      coldspot demo --output demo.html
    """
    from tempfile import TemporaryDirectory

    from coldspot.cli.demo_log import write_demo_log
    from coldspot.render.commands import PIPED

    logs, chosen = Logs(["generated.jsonl"], jobs=1), choose_format(format, output)
    # From inside the folder, the log has a short name and no coldspot.toml applies.
    with TemporaryDirectory() as folder, chdir(folder):
        write_demo_log(Path(logs.paths[0]))
        result, charts = examined(logs, None, chosen)
    if chosen in ("json", "csv"):
        warn([BANNER], "note")
    publish(result, charts, None, chosen, output, PIPED, BANNER)
    if chosen == "text" and not output:
        show(NEXT_STEPS)
