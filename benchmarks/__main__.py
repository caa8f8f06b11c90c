"""Run coldspot beside its peers, and hold each figure against its target.

Workloads and peers are kept in benchmarks/.work/ (6 GB at full scale); delete it to start afresh.
Exits 1 if a tool did not do the whole job, or if a target is missed at full scale.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
from functools import partial
from statistics import median

from benchmarks import WORK, tools, workloads
from benchmarks.measure import Result, measure
from benchmarks.overhead import overhead
from benchmarks.workloads import prepare


def megabytes(count):
    return f"{count / 1e6:,.0f} MB"


def side_by_side(generate, size, scale, runs, *, tenth=0.1, peer=None, ratio=None, memory=None):
    """`tenth` is the share of `size` that gives a tenth of the bytes."""
    full, small = prepare(generate, size * scale), prepare(generate, size * scale * tenth)
    jobs = [tools.coldspot(full), tools.coldspot(small), *([peer(full)] if peer else [])]
    ours, ours_small, *peers = measure(jobs, runs)

    calls = full.truth.calls
    yield Result("seconds", ours.seconds, None, f"{megabytes(full.bytes)}, {calls:,} calls")
    for theirs in peers:
        working = f"it took {theirs.seconds:.2f} s and {megabytes(theirs.peak)}"
        yield Result(f"time / {jobs[-1].name}", ours.seconds / theirs.seconds, ratio, working)
    for what, unit in {"memory / file size": full.bytes, "memory / call": calls}.items():
        yield Result(what, ours.peak / unit, (memory or {}).get(what), megabytes(ours.peak))
    growth = full.bytes / small.bytes
    working = f"{ours.seconds:.2f} s / {ours_small.seconds:.2f} s"
    yield Result(
        f"time for {growth:.1f}× the input",
        ours.seconds / ours_small.seconds,
        1.1 * growth,
        working,
    )


def transcript_memory(scale, runs):
    """The same calls in longer files, read by one process."""
    short, long = (prepare(workloads.transcripts, 3 * scale, padding) for padding in (0, 100_000))
    before, after = measure([tools.coldspot(each, "--jobs", "1") for each in (short, long)], 1)
    what = f"memory for {long.bytes / short.bytes:.1f}× the bytes"
    yield Result(
        what, after.peak / before.peak, 1.5, f"{megabytes(after.peak)} / {megabytes(before.peak)}"
    )


def stages(scale, runs):
    """In one process: the reading, which workers share, and the analysis, which they may not."""
    for generate, size in (workloads.bodies, 210), (workloads.transcripts, 32):
        workload = prepare(generate, size * scale)
        command = [sys.executable, "-c", tools.STAGES, workload.path]
        rounds = [json.loads(subprocess.check_output(command)) for _ in range(runs)]
        reading, analysis = map(median, zip(*rounds, strict=True))
        [(_, peak)] = measure([tools.coldspot(workload, "--jobs", "1")], 1)
        gigabytes, name = workload.bytes / 1e9, generate.__name__
        yield Result(f"{name}: read s/GB", reading / gigabytes, None, "")
        yield Result(f"{name}: analyse s/GB", analysis / gigabytes, None, "")
        yield Result(f"{name}: peak MB/GB", peak / 1e6 / gigabytes, None, "")


def bench(generate, size, **targets):
    return partial(side_by_side, generate, size, **targets)


BENCHMARKS = {
    "bodies": bench(
        workloads.bodies, 210, peer=tools.json_loop, ratio=1, memory={"memory / file size": 1 / 3}
    ),
    "transcripts": bench(workloads.transcripts, 32, peer=tools.ccusage, ratio=1),
    "transcript-memory": transcript_memory,
    "spans": bench(workloads.spans, 60_000, peer=tools.wattage, ratio=1 / 8),
    "spans-100k": bench(workloads.spans, 100_000, peer=tools.wattage, ratio=1 / 5),
    "csv": bench(
        workloads.usage_rows,
        2_000_000,
        peer=tools.csv_loop,
        ratio=10,
        memory={"memory / call": 500},
    ),
    "one-conversation": bench(workloads.one_conversation, 2000, tenth=0.29),
    "short-conversations": bench(workloads.short_conversations, 100_000),
    "small-files": bench(workloads.small_files, 10_000),
    "stages": stages,
    "overhead": overhead,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"default: {', '.join(BENCHMARKS)}"
    )
    parser.add_argument("--scale", type=float, default=1, help="times the full size (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each tool (default: 3)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    if options.scale <= 0 or options.runs < 1:
        parser.error("--scale and --runs must be positive")

    WORK.mkdir(exist_ok=True)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    failed = False
    for name in options.names or BENCHMARKS:
        print(f"\n{name}", flush=True)
        try:
            for what, value, limit, working in BENCHMARKS[name](options.scale, options.runs):
                missed = limit is not None and value > limit
                failed |= missed and options.scale >= 1
                target = "" if limit is None else f"{'MISSED' if missed else 'met':6} ≤ {limit:.3g}"
                print(f"  {what:28}{value:12,.3f}  {target:16}{working}", flush=True)
        except (RuntimeError, FileNotFoundError) as error:
            failed = True
            print(f"  FAILED: {error}", flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
