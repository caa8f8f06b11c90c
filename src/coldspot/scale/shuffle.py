"""Where a log's records lie between reading and judging, and how they reach their batches."""

from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

from coldspot.logs import Spread
from coldspot.scale.spill import save

AHEAD = 2
"""Tasks that are sent for each worker before the client has used their results."""

Result = TypeVar("Result")
Keep = Callable[[str, bytes], object]
"""Stores data under a name."""
Pack = Callable[[bytes, Any], Iterable[tuple[int, bytes]]]
"""From stored data and a job, makes parcels, each with the number of its batch."""


class Shuffle(Protocol):
    """A task may run twice, if its worker dies. Results come in the order of the items."""

    def read(self, task: Callable[[Keep, Any], Result], items: Sequence[Any]) -> Iterator[Result]:
        """The task's result for each item. What it keeps stays where the workers can reach it."""

    def keep(self, name: str, data: bytes) -> None:
        """Keeps data that this process holds."""

    def fetch(self, names: Sequence[str]) -> Iterator[bytes]:
        """What was kept under each name."""

    def deal(self, pack: Pack, jobs: Sequence[tuple[str, Any]], batches: int) -> Iterator[object]:
        """Packs what was kept under each job's name, and yields once for each job."""

    def map(
        self, task: Callable[[list[bytes], Any], Result], jobs: Sequence[tuple[int, Any]]
    ) -> Iterator[Result]:
        """The task's result for the parcels of each job's batch, which come in any order."""


def in_order(submit: Callable[[Any], Any], items: Iterable[Any], workers: int) -> Iterator[Any]:
    """The results of the futures that `submit` makes of the items. They do not pile up."""
    sent: deque[Any] = deque()
    for item in items:
        sent.append(submit(item))
        if len(sent) > AHEAD * workers:
            yield sent.popleft().result()
    while sent:
        yield sent.popleft().result()


class DiskShuffle:
    """For the processes of one machine, which share the private folder."""

    def __init__(self, folder: Path, spread: Spread) -> None:
        self._folder, self._spread = folder, spread
        self._spots: list[array[int]] = []
        """For each batch, three numbers for each parcel: its file, its offset and its size."""

    def read(self, task: Callable[[Keep, Any], Result], items: Sequence[Any]) -> Iterator[Result]:
        return self._spread(partial(task, partial(save, self._folder)), items)

    def keep(self, name: str, data: bytes) -> None:
        save(self._folder, name, data)

    def fetch(self, names: Sequence[str]) -> Iterator[bytes]:
        return ((self._folder / name).read_bytes() for name in names)

    def deal(self, pack: Pack, jobs: Sequence[tuple[str, Any]], batches: int) -> Iterator[object]:
        self._spots = [array("q") for _ in range(batches)]
        task = partial(_deal, self._folder, pack)
        for number, spots in enumerate(self._spread(task, list(enumerate(jobs)))):
            for batch, offset, size in spots:
                self._spots[batch].extend((number, offset, size))
            yield None
        for name, _ in jobs:
            (self._folder / name).unlink()

    def map(
        self, task: Callable[[list[bytes], Any], Result], jobs: Sequence[tuple[int, Any]]
    ) -> Iterator[Result]:
        items = [(self._spots[batch], details) for batch, details in jobs]
        return self._spread(partial(_on_parcels, self._folder, task), items)


def _deal(folder: Path, pack: Pack, job: tuple[int, tuple[str, Any]]) -> list[tuple[int, int, int]]:
    """Saves a job's parcels as one file. Gives the batch, the offset and the size of each."""
    number, (name, details) = job
    spots, parcels, offset = [], [], 0
    for batch, parcel in pack((folder / name).read_bytes(), details):
        spots.append((batch, offset, len(parcel)))
        parcels.append(parcel)
        offset += len(parcel)
    save(folder, f"{number}.parcels", *parcels)
    return spots


def _on_parcels(
    folder: Path, task: Callable[[list[bytes], Any], Result], job: tuple[Sequence[int], Any]
) -> Result:
    spots, details = job
    parcels = []
    for number, offset, size in zip(spots[::3], spots[1::3], spots[2::3], strict=True):
        with (folder / f"{number}.parcels").open("rb") as file:
            file.seek(offset)
            parcels.append(file.read(size))
    return task(parcels, details)
