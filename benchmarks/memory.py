"""The peak memory of all processes together, which has a cap however long the log is."""

from benchmarks import CHECKOUT, tools, workloads
from benchmarks.checkouts import importing_from
from benchmarks.measure import Result, measure, megabytes, peak_memory
from benchmarks.workloads import prepare

MOST_MEGABYTES = 400
"""On two cores."""


def every_command(options):
    """Use `--scale 10` for logs ten times as long, with as many conversations live at a time."""
    sizes = {workloads.chats: 30_000, workloads.bodies: 210, workloads.session_rows: 500_000}
    for generate, size in sizes.items():
        workload = prepare(generate, size * options.scale)
        for job in tools.every_command(workload):
            yield _peak(f"{generate.__name__}: {job.name}", job, workload)


def transcript_memory(options):
    """Few calls in long files."""
    workload = prepare(workloads.transcripts, 3 * options.scale, 100_000)
    yield _peak("transcripts", tools.report(workload), workload)


def _peak(what, job, workload):
    return Result(
        what, peak_memory(job) / 1e6, MOST_MEGABYTES, f"MB, on {megabytes(workload.bytes)}"
    )


def cluster(options):
    """A real cluster of two workers. They are not the client's children, so it is weighed alone."""
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    environment = importing_from(CHECKOUT)
    with LocalCluster(
        n_workers=2, env={"PYTHONPATH": environment["PYTHONPATH"]}, **settings
    ) as own:
        for generate, size in (workloads.chats, 30_000), (workloads.session_rows, 1_000_000):
            workload = prepare(generate, size * options.scale)
            job = tools.report(workload, "--scheduler", own.scheduler_address)
            yield _peak(generate.__name__, job, workload)


def explain(options):
    workload = prepare(workloads.session_rows, 1_000_000 * options.scale)
    jobs = {format: tools.explain(workload, format) for format in ("text", "json")}
    report, *explained = measure([tools.report(workload), *jobs.values()], options)
    for format, (seconds, peak) in zip(jobs, explained, strict=True):
        working = f"{seconds:.2f} s / {report.seconds:.2f} s"
        yield Result(f"{format}: time / report", seconds / report.seconds, None, working)
        yield Result(f"{format}: peak MB", peak / 1e6, MOST_MEGABYTES, "")
