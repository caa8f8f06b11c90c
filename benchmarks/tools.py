"""coldspot and its peers: how each is run, and how to tell that it did the whole job."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import WORK

COLDSPOT = [sys.executable, "-c", "from coldspot.cli import main; main()"]
JSON_LOOP = """import json, sys
print(sum(1 for line in open(sys.argv[1], "rb") if json.loads(line)))"""
CSV_LOOP = """import csv, sys
print(sum(1 for row in csv.DictReader(open(sys.argv[1], newline=""))))"""
STAGES = """import gc, sys, time
from coldspot.views import examine
from coldspot.logs import read
from coldspot.providers import Catalog
gc.disable()
started = time.perf_counter()
log = read(sys.argv[1:])
between = time.perf_counter()
examine(log, Catalog()).report()
print([between - started, time.perf_counter() - between])"""


class Job(NamedTuple):
    name: str
    command: list
    counted: Callable
    """From the tool's JSON output to a value that must equal `expected`."""
    expected: object
    environment: dict | None = None


def coldspot(workload, *flags):
    truth = workload.truth

    def counted(report):
        totals, named = report["totals"], {finding["cause"] for finding in report["findings"]}
        counts = [totals[key] for key in ("calls", "cache_read", "output")]
        return (
            *counts,
            [cause for cause in truth.causes if cause in named],
            totals["saving_usd"] > 0,
        )

    command = [*COLDSPOT, "report", workload.path, "--format", "json", *flags]
    return Job("coldspot", command, counted, (*truth, True))


def json_loop(workload):
    command = [sys.executable, "-c", JSON_LOOP, workload.path]
    return Job("json.loads loop", command, int, workload.truth.calls)


def csv_loop(workload):
    command = [sys.executable, "-c", CSV_LOOP, workload.path]
    return Job("csv.DictReader loop", command, int, workload.truth.calls)


def ccusage(workload):
    home = WORK / "ccusage"
    program = home / "node_modules/.bin/ccusage"
    if not program.exists():
        _install("npm", "install", "--prefix", home, "--no-audit", "--no-fund", "ccusage@20.0.24")
    return Job(
        "ccusage 20.0.24",
        [program, "claude", "daily", "--offline", "--json"],
        lambda report: (report["totals"]["cacheReadTokens"], report["totals"]["outputTokens"]),
        (workload.truth.cache_read, workload.truth.output),
        _away_from_home(workload),
    )


def wattage(workload):
    home = WORK / "wattage"
    program = home / "bin/wattage"
    if not program.exists():
        _install(sys.executable, "-m", "venv", home)
        _install(home / "bin/pip", "install", "--quiet", "wattage==0.2.0")
    return Job(
        "wattage 0.2.0",
        [program, "report", workload.path, "--json"],
        lambda report: tuple(report["token_breakdown"][key] for key in ("cache_read", "output")),
        (workload.truth.cache_read, workload.truth.output),
        _away_from_home(workload),
    )


def verify(job, output):
    counted = job.counted(json.loads(output))
    if counted != job.expected:
        raise RuntimeError(f"{job.name} did not do the whole job: {counted}, not {job.expected}")


def _install(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)


def _away_from_home(workload):
    """Both peers look for the user's own transcripts. Let them see the generated ones only."""
    folder = WORK / workload.path.relative_to(WORK).parts[0]
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "CLAUDE_CONFIG_DIR": str(folder)}
