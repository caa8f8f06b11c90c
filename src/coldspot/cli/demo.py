"""coldspot demo"""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from coldspot.cli.demo_log import write_demo_log
from coldspot.cli.options import Logs
from coldspot.cli.output import warn
from coldspot.cli.report import Format, Output, publish

BANNER = "A generated log with three planted faults. For yours: coldspot report PATH"


def demo(format: Format = "text", output: Output = None) -> None:
    """Report on a generated agent log with a few faults.

    \b
    Examples:
      coldspot demo
      coldspot demo --format html --output demo.html
    """
    logs = Logs(["generated.jsonl"], jobs=1)
    # From inside the folder, the log has a short name and no coldspot.toml applies.
    with TemporaryDirectory() as folder, chdir(folder):
        write_demo_log(Path(logs.paths[0]))
        analysis = logs.analyze()
    if format in ("json", "csv"):
        warn([BANNER], "note")
    publish(analysis, logs.view(), format, output, BANNER)
