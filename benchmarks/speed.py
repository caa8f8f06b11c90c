"""How long `report` takes: beside a peer, beside a tenth of the input, and for each gigabyte."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import tools, workloads
from benchmarks.measure import Result, measure, megabytes
from benchmarks.workloads import prepare

SLOWDOWN = 1.2
"""The most that a change may cost, beside the checkout that `--against` names."""


@dataclass(frozen=True)
class Speed:
    generate: Callable
    size: int
    peer: Callable | None = None
    of_peer: float | None = None
    """The target, as a share of the peer's time."""
    tenth: float = 0.1
    """The share of `size` that gives a tenth of the bytes."""
    growth: float = 1.1
    """How much more each byte may cost in the full input than in a tenth of it."""
    memory_per_byte: float | None = None
    memory_per_call: float | None = None

    def __call__(self, options):
        full = prepare(self.generate, self.size * options.scale)
        small = prepare(self.generate, self.size * options.scale * self.tenth)
        rivals = []
        if self.peer:
            rivals.append((self.peer(full), self.of_peer))
        if options.against:
            rivals.append((tools.earlier_report(full, options.against), SLOWDOWN))
        jobs = [tools.report(full), tools.report(small), *(job for job, _ in rivals)]
        ours, ours_small, *others = measure(jobs, options)

        calls, peak = full.truth.calls, megabytes(ours.peak)
        yield Result("seconds", ours.seconds, None, f"{megabytes(full.bytes)}, {calls:,} calls")
        for (job, limit), theirs in zip(rivals, others, strict=True):
            working = f"it took {theirs.seconds:.2f} s and {megabytes(theirs.peak)}"
            yield Result(f"time / {job.name}", ours.seconds / theirs.seconds, limit, working)
        yield Result("memory / file size", ours.peak / full.bytes, self.memory_per_byte, peak)
        yield Result("memory / call", ours.peak / calls, self.memory_per_call, peak)
        times = full.bytes / small.bytes
        yield Result(
            f"time for {times:.1f}× the input",
            ours.seconds / ours_small.seconds,
            self.growth * times,
            f"{ours.seconds:.2f} s / {ours_small.seconds:.2f} s",
        )


def one_process(options):
    """The rates from which the needs of a larger log are worked out."""
    for generate, size in (
        (workloads.bodies, 210),
        (workloads.chats, 30_000),
        (workloads.transcripts, 32),
    ):
        workload = prepare(generate, size * options.scale)
        [(seconds, peak)] = measure([tools.report(workload, "--jobs", "1")], options)
        gigabytes, name = workload.bytes / 1e9, generate.__name__
        yield Result(f"{name}: s/GB", seconds / gigabytes, None, "")
        yield Result(f"{name}: peak MB", peak / 1e6, None, "")
