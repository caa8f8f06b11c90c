"""A Dask cluster. Its workers share only the logs: Dask's own shuffle moves their records."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import dask.dataframe
import distributed
import pandas  # type: ignore[import-untyped]
import pyarrow  # type: ignore[import-untyped]

from coldspot.model.calls import InputError
from coldspot.scale.shuffle import Keep, Pack, in_order

CONNECT_SECONDS = 10
WORKER_SECONDS = 120

Result = TypeVar("Result")
_distributed: Any = distributed
_frames: Any = dask.dataframe


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client of a cluster that has a worker. Inside, a cluster that fails is an InputError."""
    try:
        client = _distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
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
            yield client
        except (
            _distributed.KilledWorker,
            _distributed.comm.CommClosedError,
            CancelledError,
        ) as error:
            raise InputError(
                f"The cluster at {address} did not finish ({type(error).__name__}). "
                "Check the logs of its scheduler and workers, and their memory limit."
            ) from None


class DaskShuffle:
    """What a task keeps is part of its result, so Dask makes it again if its worker dies."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._sources: dict[str, Any] = {}
        """By name: the future of the reading that kept it."""
        self._batches: list[Any] = []
        """The future of each one's parcels."""

    def read(self, task: Callable[[Keep, Any], Result], items: Sequence[Any]) -> Iterator[Result]:
        readings = [self._submit(read_and_keep, task, _Opaque(item)) for item in items]
        summaries = self._in_order(partial(self._submit, _without_data), readings)
        for reading, (result, names) in zip(readings, summaries, strict=True):
            self._sources |= dict.fromkeys(names, reading)
            yield result

    def keep(self, name: str, data: bytes) -> None:
        self._sources[name] = self._submit(_as_a_reading, name, data)

    def fetch(self, names: Sequence[str]) -> Iterator[bytes]:
        return self._in_order(lambda name: self._submit(_kept, self._sources[name], name), names)

    def deal(self, pack: Pack, jobs: Sequence[tuple[str, Any]], batches: int) -> Iterator[object]:
        packed = [
            self._submit(pack_frame, pack, self._sources[name], name, _Opaque(details))
            for name, details in jobs
        ]
        self._sources.clear()
        with dask.config.set({"dataframe.convert-string": False}):
            frame = _frames.from_delayed(packed, meta=_frame([]), verify_meta=False)
            divisions = [*range(batches), batches - 1]
            dealt = frame.set_index("batch", divisions=divisions, shuffle_method="p2p")
            futures = self._client.futures_of(self._client.persist(dealt))
        self._batches = sorted(futures, key=lambda future: future.key[1])
        while packed:  # Each is let go once it is done, so that its worker can drop it.
            yield packed.pop(0).exception()

    def map(
        self, task: Callable[[list[bytes], Any], Result], jobs: Sequence[tuple[int, Any]]
    ) -> Iterator[Result]:
        def submit(job: tuple[int, Any]) -> Any:
            return self._submit(on_parcels, task, self._batches[job[0]], _Opaque(job[1]))

        return self._in_order(submit, jobs)

    def _submit(self, task: Callable[..., object], *arguments: object) -> Any:
        return self._client.submit(task, *arguments, pure=False)

    def _in_order(self, submit: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        return in_order(submit, items, sum(self._client.nthreads().values()) or 1)


class _Opaque:
    """Dask would search a list or a tuple for futures, and rebuild it."""

    def __init__(self, value: Any) -> None:
        self.value = value


_Reading = tuple[Any, dict[str, bytes]]


def read_and_keep(task: Callable[[Keep, Any], object], item: _Opaque) -> _Reading:
    kept: dict[str, bytes] = {}
    return task(kept.__setitem__, item.value), kept


def _as_a_reading(name: str, data: bytes) -> _Reading:
    return None, {name: data}


def _without_data(reading: _Reading) -> tuple[Any, list[str]]:
    return reading[0], list(reading[1])


def _kept(reading: _Reading, name: str) -> bytes:
    return reading[1][name]


def pack_frame(pack: Pack, reading: _Reading, name: str, details: _Opaque) -> Any:
    return _frame(list(pack(_kept(reading, name), details.value)))


def _frame(parcels: list[tuple[int, bytes]]) -> Any:
    binary = pandas.ArrowDtype(pyarrow.large_binary())
    return pandas.DataFrame(
        {
            "batch": pandas.Series([batch for batch, _ in parcels], dtype="int64"),
            "parcel": pandas.Series([parcel for _, parcel in parcels], dtype=binary),
        }
    )


def on_parcels(task: Callable[[list[bytes], Any], Result], frame: Any, details: _Opaque) -> Result:
    return task(frame["parcel"].tolist(), details.value)
