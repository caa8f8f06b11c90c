"""Where the work runs: in this process, on this machine's cores, or on a Dask cluster."""

import atexit
import gc
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from threading import Lock, Thread
from typing import Any, TypeVar

from coldspot.logs import Spread
from coldspot.logs.files import Paths, find_files
from coldspot.logs.found import Notes
from coldspot.logs.pieces import TABLE_PIECES
from coldspot.model.calls import InputError
from coldspot.scale.shuffle import AHEAD, Shuffle

BYTES_PER_JOB = 24 * 2**20
"""About what one process reads and judges in the time that it takes to start another."""
MOST_DEATHS = 2
"""Of local workers in one stage. After that, the work itself is likely to be what kills them."""

_WORK_PER_BYTE = {
    **dict.fromkeys((".csv", ".tsv"), TABLE_PIECES),
    **dict.fromkeys((".gz", ".zst", ".xz", ".bz2", ".parquet"), 8),
}
"""Beside plain JSON, by the end of a file's name."""

Result = TypeVar("Result")
Progress = Callable[[str, int, int], object]
"""Is told the name of a stage, how much of it is done, and how much there is: 0 if unknown."""


@dataclass(frozen=True)
class Workers:
    """Who does the work, and who is told of it. A task may run twice, if its worker dies."""

    map: Spread = map
    shuffle: Shuffle | None = None
    """That of a cluster. The processes of one machine shuffle on its disk."""
    progress: Progress | None = None
    rest: Callable[[], object] = lambda: None
    """Gives back the memory of this machine's other processes, until there is work again."""
    wake: Callable[[], object] = lambda: None
    """Has them start already, for work that is to come."""
    cores: int = 1
    """Of this machine, that may be used."""

    def counted(self, stage: str, results: Iterable[Result], total: int) -> Iterator[Result]:
        """The same results, each told as progress."""
        if total:
            self.tell(stage, 0, total)
        for done, result in enumerate(results, 1):
            self.tell(stage, done, total)
            yield result

    def tell(self, stage: str, done: int, total: int) -> None:
        if self.progress:
            self.progress(stage, done, total)


def open_workers(
    paths: Paths, jobs: int | None, scheduler: str | None
) -> AbstractContextManager[Workers]:
    """With no `jobs`, as many processes as there are cores and the input keeps busy."""
    if scheduler:
        return _cluster(scheduler)
    jobs = jobs or _jobs_for(paths)
    return _processes(jobs) if jobs > 1 else nullcontext(Workers())


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from coldspot.scale.cluster import DaskShuffle, connect
    except ImportError:
        raise InputError("To use --scheduler, run: pip install 'coldspot[cluster]'") from None

    with connect(address) as client:
        yield Workers(shuffle=DaskShuffle(client))


def _jobs_for(paths: Paths) -> int:
    size = sum(
        (file.size or 0) * _WORK_PER_BYTE.get(Path(file.name).suffix.lower(), 1)
        for file in find_files(paths, Notes())
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, size // BYTES_PER_JOB, 61)  # Windows allows no more.


@contextmanager
def _processes(jobs: int) -> Iterator[Workers]:
    """This process and `jobs - 1` others. A dead one breaks a whole pool, so a new pool goes on."""
    with ExitStack() as stack:

        @cache
        def pool() -> Executor:
            stack.callback(pool.cache_clear)
            return stack.enter_context(_pool(jobs - 1))

        def spread(task: Callable[[Any], Result], items: Sequence[Any]) -> Iterator[Result]:
            done = 0
            for _ in range(MOST_DEATHS + 1):
                try:
                    for result in _shared_with(pool(), jobs - 1, task, items[done:]):
                        done += 1
                        yield result
                    return
                except BrokenExecutor:
                    stack.close()
            raise InputError(
                "Worker processes keep dying, perhaps for lack of memory. Try again with --jobs 1."
            )

        def wake() -> None:
            for _ in range(jobs - 1):
                pool().submit(int)

        yield Workers(spread, rest=stack.close, wake=wake, cores=jobs)


def _shared_with(
    pool: Executor, others: int, task: Callable[[Any], Result], items: Sequence[Any]
) -> Iterator[Result]:
    """The results in order. This process takes an item whenever the others have enough to do."""
    begun: deque[Future[Result]] = deque()
    for position, item in enumerate(items, 1):
        left = len(items) - position
        enough = others * (AHEAD if left > others else 1)
        if left and sum(not each.done() for each in begun) < enough:
            begun.append(pool.submit(task, item))
        else:
            begun.append(_done_here(task, item))
        # Until its first result, another process may still be starting.
        most = (AHEAD * others + 1) * (2 if len(begun) == position else 1)
        while begun and (begun[0].done() or not left or len(begun) > most):
            yield begun.popleft().result()


def _done_here(task: Callable[[Any], Result], item: object) -> Future[Result]:
    """An error waits for its turn, as that of another process does."""
    future = Future[Result]()
    try:
        future.set_result(task(item))
    except Exception as error:
        future.set_exception(error)
    return future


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
    # A result arrives in small pieces, each of which must interrupt this process's own task.
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(usual_interval / 50)
    try:
        yield pool
    finally:
        sys.setswitchinterval(usual_interval)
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
