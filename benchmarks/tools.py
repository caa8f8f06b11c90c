"""coldspot and its peers: how each is run, and how to tell that it did the whole job."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

from benchmarks import CHECKOUT, WORK
from benchmarks.checkouts import importing_from

COLDSPOT = [sys.executable, "-c", "from coldspot.cli import main; main()"]
JSON_LOOP = """import json, sys
print(sum(1 for line in open(sys.argv[1], "rb") if json.loads(line)))"""
CSV_LOOP = """import csv, sys
print(sum(1 for row in csv.DictReader(open(sys.argv[1], newline=""))))"""
EXPLAINED_CALL = {"text": rb"(?m)^ *\d+ \d\d:\d\d:\d\d ", "json": rb'"source": ?"'}
"""What `explain` prints once for each call."""


class Job(NamedTuple):
    name: str
    command: list
    counted: Callable
    """From the tool's output to a value that must equal `expected`."""
    expected: object
    environment: dict | None = None


def report(workload, *flags):
    truth = workload.truth

    def counted(output):
        report = json.loads(output)
        totals, named = report["totals"], {finding["cause"] for finding in report["findings"]}
        counts = [totals[key] for key in ("calls", "cache_read", "output")]
        found = [cause for cause in truth.causes if cause in named]
        return (*counts, found, totals["saving_usd"] > 0 or not truth.causes)

    command = [*COLDSPOT, "report", workload.path, "--format", "json", *flags]
    return Job("coldspot", command, counted, (*truth, True), importing_from(CHECKOUT))


def earlier_report(workload, checkout):
    """Another checkout's report. It must count the same calls, but may name other causes."""
    return report(workload)._replace(
        name="the other checkout",
        counted=lambda output: json.loads(output)["totals"]["calls"],
        expected=workload.truth.calls,
        environment=importing_from(checkout),
    )


def explain(workload, format):
    return Job(
        f"explain as {format}",
        [*COLDSPOT, "explain", workload.path, "--format", format],
        lambda output: len(re.findall(EXPLAINED_CALL[format], output)),
        workload.truth.calls,
        importing_from(CHECKOUT),
    )


def every_command(workload):
    """Each command that reads a log, with what shows that it has read all of this one."""
    path, calls = workload.path, workload.truth.calls

    def job(name, *arguments, counted, expected):
        command = [*COLDSPOT, name, path, *arguments]
        return Job(name, command, counted, expected, importing_from(CHECKOUT))

    def has(key):
        return {"counted": lambda output: json.loads(output)[key] > 0, "expected": True}

    def calls_after(output):
        return json.loads(output)["after"]["calls"]

    return [
        report(workload)._replace(name="report"),
        explain(workload, "json")._replace(name="explain"),
        job("check", "--max-waste", "100", counted=lambda out: b"waste is" in out, expected=True),
        job("compare", path, "--format", "json", counted=calls_after, expected=calls),
        job("fix", "--format", "json", **has("cost_usd")),
        job("plan", "--format", "json", **has("current_usd")),
    ]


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
        _figures("totals", "cacheReadTokens", "outputTokens"),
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
        _figures("token_breakdown", "cache_read", "output"),
        (workload.truth.cache_read, workload.truth.output),
        _away_from_home(workload),
    )


def verify(job, output):
    counted = job.counted(output)
    if counted != job.expected:
        raise RuntimeError(f"{job.name} did not do the whole job: {counted}, not {job.expected}")


def _figures(section, *keys):
    return lambda output: itemgetter(*keys)(json.loads(output)[section])


def _install(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)


def _away_from_home(workload):
    """Both peers look for the user's own transcripts. Let them see the generated ones only."""
    folder = WORK / workload.path.relative_to(WORK).parts[0]
    return {"PATH": os.environ["PATH"], "HOME": str(folder), "CLAUDE_CONFIG_DIR": str(folder)}
