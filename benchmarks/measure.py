"""Wall time and peak memory of whole processes."""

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


def measure(jobs, runs):
    """Each job's median time over runs that take turns, and its peak memory.

    Watching memory takes CPU time, so it has a run of its own, which also warms the file cache.
    """
    peaks = [_run(job, _watch_memory) for job in jobs]
    rounds = [[_run(job, _watch_clock) for job in jobs] for _ in range(runs)]
    return list(map(Measured, map(median, zip(*rounds, strict=True)), peaks))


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


def _watch_memory(process, started):
    """Resident bytes of the process and its descendants. Pages that they share count each time."""
    root, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            tree = [root, *root.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in tree))
        time.sleep(0.005)
    return peak
