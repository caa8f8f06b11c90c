"""Run a program so that it cannot tell: its streams, signals and exit status are its own."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from queue import Empty, SimpleQueue
from typing import NoReturn

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
POLL_SECONDS = 0.05
MOST_FILES = 10_240
"""Open at once, which is all that macOS allows. Its default of 256 serves 128 proxied calls."""


def run_program(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, or minus the signal that ended it. OSError if it cannot be started."""
    received: SimpleQueue[int] = SimpleQueue()
    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # One that is ignored, as under nohup, stays so for the program too.
    handled = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {each: signal.signal(each, lambda number, _: received.put(number)) for each in handled}
    try:
        program = subprocess.Popen(_runnable(command), env=environment, close_fds=False)
        _allow_many_connections()
        with closing(_Witness()) as witness:
            while (status := program.poll()) is None:
                with suppress(Empty):
                    number = received.get(timeout=POLL_SECONDS)
                    if not witness.saw(number):
                        program.send_signal(number)
        return status
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _runnable(command: Sequence[str]) -> Sequence[str]:
    """By itself, Windows finds only `.exe` files, and so not `npm.cmd`."""
    found = shutil.which(command[0]) if sys.platform == "win32" else None
    return [found, *command[1:]] if found else command


def _allow_many_connections() -> None:
    """Only now, so that the program keeps the limit that it would have had."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, MOST_FILES)
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def exit_like(status: int) -> NoReturn:
    """A shell tells a program that a signal has killed from one that has chosen its status."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The program's own dump is to stay.
        with suppress(OSError):  # SIGKILL has no handler.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


class _Witness:
    """A process that does nothing, in the same process group as `run` and the program.

    Ctrl-C signals the whole group, and passing that on would make it two. `kill` signals `run`
    alone. A handler cannot tell which it was, but only the first kills the witness.
    """

    def __init__(self) -> None:
        self._process = self._start()
        self._seen: set[int] = set()

    def _start(self) -> subprocess.Popen[bytes] | None:
        with suppress(OSError):
            pipe = subprocess.PIPE
            return subprocess.Popen(["cat"], bufsize=0, stdin=pipe, stdout=pipe, cwd=os.sep)
        return None

    def saw(self, number: int) -> bool:
        if sys.platform == "win32":  # There, Ctrl-C always reaches the whole console.
            return True
        if self._process and not _echoes(self._process):
            self._seen.add(-self._process.wait())
            self.close()
            self._process = self._start()
        was_seen = number in self._seen
        self._seen.discard(number)
        return was_seen

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def _echoes(cat: subprocess.Popen[bytes]) -> bool:
    """A process with a fatal signal waiting for it cannot, however busy the machine is."""
    with suppress(OSError):
        return bool(cat.stdin and cat.stdout and cat.stdin.write(b"\n") and cat.stdout.read(1))
    return False
