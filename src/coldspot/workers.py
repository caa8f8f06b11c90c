"""Where the work runs: in this process, on this machine's cores, or on a Dask cluster."""

import atexit
import gc
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from threading import Lock, Thread
from typing import Any, TypeVar

from coldspot.logs.files import Paths, find_files
from coldspot.logs.found import Notes
from coldspot.model.calls import InputError

BYTES_PER_JOB = 48 * 2**20
"""About what one process reads in the time that it takes to start another."""
CONNECT_SECONDS = 10
WORKER_SECONDS = 120

_COMPRESSED = (".gz", ".zst", ".xz", ".bz2")
_COMPRESSION_RATIO = 8

Result = TypeVar("Result")


def open_executor(
    paths: Paths, jobs: int | None, scheduler: str | None
) -> AbstractContextManager[Executor]:
    """With no `jobs`, as many processes as there are cores and the input keeps busy."""
    if scheduler:
        return _cluster(scheduler)
    jobs = jobs or _jobs_for(paths)
    return _processes(jobs) if jobs > 1 else _Inline()


def _jobs_for(paths: Paths) -> int:
    size = sum(
        (file.size or 0) * (_COMPRESSION_RATIO if file.name.lower().endswith(_COMPRESSED) else 1)
        for file in find_files(paths, Notes())
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, size // BYTES_PER_JOB, 61)  # Windows allows no more.


class _Inline(Executor):
    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        future: Future[Result] = Future()
        future.set_result(fn(*args, **kwargs))
        return future

    def map(
        self, fn: Callable[..., Result], *iterables: Iterable[Any], **_: Any
    ) -> Iterator[Result]:
        """Lazy, so that progress is shown as it is made."""
        return map(fn, *iterables)


@contextmanager
def _processes(jobs: int) -> Iterator[Executor]:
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
    except BrokenExecutor:
        raise InputError(
            "A worker process died, perhaps for lack of memory. Try again with --jobs 1."
        ) from None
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
def _cluster(address: str) -> Iterator[Executor]:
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
        try:
            yield client.get_executor(pure=False)
        except (dask.KilledWorker, CancelledError, dask.comm.CommClosedError) as error:
            raise InputError(
                f"The cluster at {address} did not finish ({type(error).__name__}). "
                "Check the logs of its scheduler and workers, and their memory limit."
            ) from None
