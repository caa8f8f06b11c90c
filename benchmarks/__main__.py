"""Run coldspot beside its peers, and hold each figure against its target.

Workloads and peers are kept in benchmarks/.work/ (7 GB at full scale); delete it to start afresh.
Exits 1 if a tool did not do the whole job, or if a target is missed at full scale.
"""

import argparse
import os
import platform

from benchmarks import WORK, memory, tools, workloads
from benchmarks.checkouts import find_checkout
from benchmarks.overhead import overhead
from benchmarks.speed import Speed

BENCHMARKS = {
    "bodies": Speed(workloads.bodies, 210, tools.json_loop, 1.3),
    "chats": Speed(workloads.chats, 30_000, tools.json_loop, 6),
    "stamped-chats": Speed(workloads.stamped_chats, 30_000, tools.json_loop, 15),
    "transcripts": Speed(workloads.transcripts, 32, tools.ccusage, 1.5),
    "spans": Speed(workloads.spans, 60_000, tools.wattage, 0.25),
    "csv-sessions": Speed(workloads.session_rows, 500_000, tools.csv_loop, 2.5),
    "csv": Speed(workloads.usage_rows, 2_000_000, tools.csv_loop, 5),
    "tenants": Speed(workloads.tenants, 3000, growth=1.2),
    "one-conversation": Speed(workloads.one_conversation, 2000, tenth=0.29),
    "short-conversations": Speed(workloads.short_conversations, 100_000),
    "small-files": Speed(workloads.small_files, 10_000),
    "memory": memory.every_command,
    "transcript-memory": memory.transcript_memory,
    "cluster": memory.cluster,
    "explain": memory.explain,
    "overhead": overhead,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"default: {', '.join(BENCHMARKS)}"
    )
    parser.add_argument("--scale", type=float, default=1, help="times the full size (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each tool (default: 3)")
    parser.add_argument(
        "--cpu", action="store_true", help="count CPU time, which a busy machine disturbs less"
    )
    parser.add_argument(
        "--against",
        type=find_checkout,
        metavar="OTHER",
        help="also time this checkout or git revision",
    )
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
            for what, value, limit, working in BENCHMARKS[name](options):
                missed = limit is not None and value > limit
                failed |= missed and options.scale >= 1
                target = "" if limit is None else f"{'MISSED' if missed else 'met':6} ≤ {limit:.3g}"
                print(f"  {what:32}{value:12,.3f}  {target:16}{working}", flush=True)
        except (RuntimeError, FileNotFoundError) as error:
            failed = True
            print(f"  FAILED: {error}", flush=True)
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
