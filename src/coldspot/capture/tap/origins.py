"""Which line of the user's own code makes a call, and through which packages."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from functools import lru_cache, wraps
from threading import current_thread
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

_OURS = ("coldspot", __name__.partition(".")[0])
_INSTALLED = ("site-packages", "dist-packages")
_LIBRARY_FOLDERS = (
    os.path.dirname(os.__file__) + os.sep,
    os.path.join(sys.prefix, "Scripts" if os.name == "nt" else "bin", ""),
)


class Caller(NamedTuple):
    origin: str | None
    """The absolute path and the line."""
    packages: tuple[str, ...]
    """Those that stand between that line and the wire."""


_starters: WeakKeyDictionary[object, Caller] = WeakKeyDictionary()
"""The stack of a task or a pool's thread does not lead to the code that gave it its work."""


def caller() -> Caller:
    packages: set[str] = set()
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file, module = frame.f_code.co_filename, str(frame.f_globals.get("__name__"))
        package = module.partition(".")[0]
        if package not in _OURS and _is_the_users(file):
            return Caller(f"{os.path.abspath(file)}:{frame.f_lineno}", tuple(packages))
        if starter := _starter(module):
            return Caller(starter.origin, tuple(packages.union(starter.packages)))
        packages.add(package)
        frame = frame.f_back
    return Caller(None, tuple(packages))


@lru_cache(maxsize=4096)
def _is_the_users(file: str) -> bool:
    is_installed = any(folder in _INSTALLED for folder in file.split(os.sep))
    is_compiled = file.endswith((".pyx", ".pxi"))
    return not (is_installed or is_compiled or file.startswith(("<", *_LIBRARY_FOLDERS)))


def _starter(module: str) -> Caller | None:
    """Where this module's frame is the bottom of a task or of a pool's job: who started that."""
    if module == "concurrent.futures.thread":
        return _starters.get(current_thread())
    if module == "asyncio.events":
        with suppress(RuntimeError, TypeError):  # There is no loop, or no task.
            return _starters.get(sys.modules["asyncio"].current_task())
    return None


def noting_tasks(create_task: Any) -> Any:
    @wraps(create_task)
    def create(*args: Any, **kwargs: Any) -> Any:
        task = create_task(*args, **kwargs)
        with suppress(Exception):
            _starters[task] = caller()
        return task

    return create


def noting_jobs(submit: Any) -> Any:
    @wraps(submit)
    def noting(pool: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A pool of interpreters pickles its jobs.
        if type(pool).__module__ == "concurrent.futures.interpreter":
            return submit(pool, job, *args, **kwargs)
        starter = caller()

        def run(*args: Any, **kwargs: Any) -> Any:
            _starters[current_thread()] = starter
            return job(*args, **kwargs)

        return submit(pool, run, *args, **kwargs)

    return noting
