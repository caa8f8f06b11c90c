"""How long `report` takes: beside a peer, and beside a tenth of the input."""

from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import tools
from benchmarks.measure import Result, measure, megabytes
from benchmarks.memory import MOST_MEGABYTES
from benchmarks.workloads import prepare

SLOWDOWN = 1.1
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

        calls = full.truth.calls
        yield Result("seconds", ours.seconds, None, f"{megabytes(full.bytes)}, {calls:,} calls")
        for (job, limit), theirs in zip(rivals, others, strict=True):
            working = f"it took {theirs.seconds:.2f} s and {megabytes(theirs.peak)}"
            yield Result(f"time / {job.name}", ours.seconds / theirs.seconds, limit, working)
        yield Result("peak MB", ours.peak / 1e6, MOST_MEGABYTES, "")
        times = full.bytes / small.bytes
        yield Result(
            f"time for {times:.1f}× the input",
            ours.seconds / ours_small.seconds,
            self.growth * times,
            f"{ours.seconds:.2f} s / {ours_small.seconds:.2f} s",
        )
