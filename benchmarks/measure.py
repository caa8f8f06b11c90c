"""Time and peak memory of whole processes."""

import os
import subprocess
import time
from contextlib import suppress
from statistics import median
from tempfile import TemporaryFile
from typing import NamedTuple

import psutil

from benchmarks import WORK
from benchmarks.tools import verify


class Measured(NamedTuple):
    seconds: float
    peak: int


class Result(NamedTuple):
    """A figure, and the most that it may be."""

    what: str
    value: float
    limit: float | None
    working: str


def megabytes(count):
    return f"{count / 1e6:,.0f} MB"


def measure(jobs, options):
    """Each job's median time over runs that take turns, and its peak memory.

    Watching memory takes CPU time, so it has a run of its own, which also warms the file cache.
    """
    peaks = [peak_memory(job) for job in jobs]
    watch = _watch_cpu if options.cpu else _watch_clock
    rounds = [[_run(job, watch) for job in jobs] for _ in range(options.runs)]
    return list(map(Measured, map(median, zip(*rounds, strict=True)), peaks))


def peak_memory(job):
    return _run(job, _watch_memory)


def _run(job, watch):
    with TemporaryFile() as output, TemporaryFile() as errors:
        started = time.perf_counter()
        options = {"cwd": WORK, "env": job.environment, "stdout": output, "stderr": errors}
        with subprocess.Popen(job.command, stdin=subprocess.DEVNULL, **options) as process:
            figure = watch(process, started)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{job.name} failed:\n{errors.read().decode()}")
        verify(job, output.read())
    return figure


def _watch_clock(process, started):
    process.wait()
    return time.perf_counter() - started


def _watch_cpu(process, started):
    """Seconds on all cores together, of the process and the descendants that it waited for."""
    before = os.times()
    process.wait()
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def _watch_memory(process, started):
    """Resident bytes of the process and its descendants. Pages that they share count each time."""
    root, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            tree = [root, *root.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in tree))
        time.sleep(0.005)
    return peak
