"""Memory that must not grow: with the length of a log, or from `report` to `explain`."""

from benchmarks import CHECKOUT, tools, workloads
from benchmarks.checkouts import importing_from
from benchmarks.measure import Result, measure, megabytes, peak_memory
from benchmarks.workloads import prepare

FLAT = 1.5
STREAMING = 1.1


def flat_memory(options):
    """Logs ten times as long, with as many conversations live at a time."""
    sizes = {workloads.chats: 30_000, workloads.bodies: 210, workloads.session_rows: 1_000_000}
    for generate, size in sizes.items():
        short, long = (prepare(generate, size * options.scale * share) for share in (0.1, 1))
        yield _growth(generate.__name__, short, long)


def transcript_memory(options):
    """The same calls in longer files."""
    copies = 3 * options.scale
    short, long = (prepare(workloads.transcripts, copies, padding) for padding in (0, 100_000))
    yield _growth("transcripts", short, long)


def _growth(name, short, long, *flags):
    """By default one process reads each, or only the longer log would pay for a pool."""
    flags = flags or ("--jobs", "1")
    before, after = (peak_memory(tools.report(each, *flags)) for each in (short, long))
    what = f"{name}, {long.bytes / short.bytes:.1f}× the bytes"
    return Result(what, after / before, FLAT, f"{megabytes(after)} / {megabytes(before)}")


def cluster(options):
    """A real cluster of two workers. They are not the client's children, so it is weighed alone."""
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    environment = importing_from(CHECKOUT)
    with LocalCluster(
        n_workers=2, env={"PYTHONPATH": environment["PYTHONPATH"]}, **settings
    ) as own:
        for generate, size in (workloads.chats, 30_000), (workloads.session_rows, 1_000_000):
            short, long = (prepare(generate, size * options.scale * share) for share in (0.1, 1))
            yield _growth(generate.__name__, short, long, "--scheduler", own.scheduler_address)


def explain(options):
    workload = prepare(workloads.session_rows, 1_000_000 * options.scale)
    jobs = {format: tools.explain(workload, format) for format in ("text", "json")}
    report, *explained = measure([tools.report(workload), *jobs.values()], options)
    for format, (seconds, peak) in zip(jobs, explained, strict=True):
        working = f"{seconds:.2f} s / {report.seconds:.2f} s"
        yield Result(f"{format}: time / report", seconds / report.seconds, None, working)
        working = f"{megabytes(peak)} / {megabytes(report.peak)}"
        yield Result(f"{format}: memory / report", peak / report.peak, STREAMING, working)
