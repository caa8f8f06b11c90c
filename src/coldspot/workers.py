"""Where the work runs: in this process, on this machine's cores, or on a Dask cluster."""

import atexit
import gc
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock, Thread
from typing import Any, TypeVar

from coldspot.logs import Spread
from coldspot.logs.files import Paths, find_files
from coldspot.logs.found import Notes
from coldspot.logs.pieces import TABLE_PIECES
from coldspot.model.calls import InputError

BYTES_PER_JOB = 24 * 2**20
"""About what one process reads and judges in the time that it takes to start another."""
CONNECT_SECONDS = 10
WORKER_SECONDS = 120
MOST_DEATHS = 2
"""Of local workers in one stage. After that, the work itself is likely to be what kills them."""
AHEAD = 4
"""Tasks that are sent for each worker before the client has used their results."""

_WORK_PER_BYTE = {
    **dict.fromkeys((".csv", ".tsv"), TABLE_PIECES),
    **dict.fromkeys((".gz", ".zst", ".xz", ".bz2", ".parquet"), 8),
}
"""Beside plain JSON, by the end of a file's name."""

Result = TypeVar("Result")
Progress = Callable[[str, int, int], object]
"""Is told the name of a stage, how much of it is done, and how much there is: 0 if unknown."""


@dataclass(frozen=True)
class Crew:
    """Who does the work, and who is told of it. A task may run twice, if its worker dies."""

    map: Spread = map
    progress: Progress | None = None
    can_write_to: Callable[[Path], bool] = lambda _: True
    """Whether every worker can, under the same path."""

    def run(
        self, stage: str, task: Callable[[Any], Result], items: Sequence[Any]
    ) -> Iterator[Result]:
        """In the order of the items."""
        if items:
            self.tell(stage, 0, len(items))
        for done, result in enumerate(self.map(task, items), 1):
            self.tell(stage, done, len(items))
            yield result

    def tell(self, stage: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(stage, done, total)


def open_crew(
    paths: Paths, jobs: int | None, scheduler: str | None
) -> AbstractContextManager[Crew]:
    """With no `jobs`, as many processes as there are cores and the input keeps busy."""
    if scheduler:
        return _cluster(scheduler)
    jobs = jobs or _jobs_for(paths)
    return _processes(jobs) if jobs > 1 else nullcontext(Crew())


def _jobs_for(paths: Paths) -> int:
    size = sum(
        (file.size or 0) * _WORK_PER_BYTE.get(Path(file.name).suffix.lower(), 1)
        for file in find_files(paths, Notes())
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, size // BYTES_PER_JOB, 61)  # Windows allows no more.


def _in_order(
    executor: Executor, workers: int, task: Callable[[Any], Result], items: Iterable[Any]
) -> Iterator[Result]:
    """As `executor.map`, but results do not pile up in the client."""
    sent: deque[Future[Result]] = deque()
    for item in items:
        sent.append(executor.submit(task, item))
        if len(sent) > AHEAD * workers:
            yield sent.popleft().result()
    while sent:
        yield sent.popleft().result()


@contextmanager
def _processes(jobs: int) -> Iterator[Crew]:
    """One dead worker breaks a whole pool, so a new pool takes up the tasks that are left."""
    with ExitStack() as stack:
        pool = stack.enter_context(_pool(jobs))

        def spread(task: Callable[[Any], Result], items: Sequence[Any]) -> Iterator[Result]:
            nonlocal pool
            done = 0
            for _ in range(MOST_DEATHS + 1):
                try:
                    for result in _in_order(pool, jobs, task, items[done:]):
                        done += 1
                        yield result
                    return
                except BrokenExecutor:
                    stack.close()
                    pool = stack.enter_context(_pool(jobs))
            raise InputError(
                "Worker processes keep dying, perhaps for lack of memory. Try again with --jobs 1."
            )

        yield Crew(spread)


@contextmanager
def _pool(jobs: int) -> Iterator[Executor]:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    class Pool(ProcessPoolExecutor):
        def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
            """A worker starts here and inherits the mask, so Ctrl-C cannot break its imports."""
            with ExitStack() as stack:
                if hasattr(signal, "pthread_sigmask"):
                    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
                    stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
                return super().submit(_stoppable, partial(fn, *args, **kwargs))

    # A fork would copy the progress bar's locks in whatever state its thread has them.
    context = get_context("spawn")
    stop_signal, stop = context.Pipe(duplex=False)
    pool = Pool(jobs, context, initializer=_serve_parent, initargs=(stop_signal,))
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop.close()  # The pool has no way to stop a task, and would wait for each at exit.
        stop_signal.close()


_between_tasks = Lock()
"""Held by a worker that must not be stopped: the pool would wait for ever for half a result."""


def _stoppable(task: Callable[[], Result]) -> Result:
    _between_tasks.release()
    try:
        return task()
    finally:
        _between_tasks.acquire()


def _serve_parent(stop_signal: Any) -> None:
    """Leave Ctrl-C to the parent, give up a task at its signal, and end with it however it ends."""
    from multiprocessing import parent_process
    from multiprocessing.connection import wait

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    def end_at_signal() -> None:
        wait([stop_signal])
        with _between_tasks:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(1_000_000, 100, 100)  # Reading makes many objects and few cycles.
    atexit.register(gc.freeze)  # Spares the last collection.
    _between_tasks.acquire()
    Thread(target=end_with_parent, daemon=True).start()
    Thread(target=end_at_signal, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Crew]:
    try:
        import distributed
    except ImportError:
        raise InputError("To use --scheduler, run: pip install 'coldspot[cluster]'") from None

    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Use the one that `dask scheduler` prints."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(f"The cluster has no workers. Run: dask worker {address}") from None
        executor = client.get_executor(pure=False)

        def spread(task: Callable[[Any], Result], items: Sequence[Any]) -> Iterator[Result]:
            return _in_order(executor, sum(client.nthreads().values()) or 1, task, items)

        def can_write_to(folder: Path) -> bool:
            return all(client.run(os.access, folder, os.W_OK, on_error="ignore").values())

        try:
            yield Crew(spread, can_write_to=can_write_to)
        except (dask.KilledWorker, CancelledError, dask.comm.CommClosedError) as error:
            raise InputError(
                f"The cluster at {address} did not finish ({type(error).__name__}). "
                "Check the logs of its scheduler and workers, and their memory limit."
            ) from None
