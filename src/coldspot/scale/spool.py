"""Records that come batch by batch, and are needed in the order of the whole log."""

import pickle
from array import array
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import Generic, Self, TypeVar

import numpy as np

IN_MEMORY = 16 * 2**20
"""Bytes. More wait for their turn in a private file that has no name."""

Record = TypeVar("Record")
SortKey = tuple[float, ...]
"""Those of one spool are equally long."""


class Spool(Generic[Record]):
    """Gives its records back by their keys, lowest first. Only the keys stay in memory."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._keys, self._offsets = array("d"), array("q")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, records: Iterable[tuple[SortKey, Record]]) -> None:
        for key, record in records:
            self._keys.extend(key)
            self._offsets.append(self._file.tell())
            pickle.dump(record, self._file)

    def __iter__(self) -> Iterator[Record]:
        if not self._offsets:
            return
        for at in np.lexsort(np.reshape(self._keys, (len(self._offsets), -1)).T[::-1]):
            self._file.seek(self._offsets[at])
            yield pickle.load(self._file)
