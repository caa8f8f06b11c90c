"""What is spilled is private, and gone however the command ends. A full disk is a clear error."""

import os
import signal
import stat
import subprocess
import sys
import tempfile

import pytest

import coldspot
from coldspot import scale
from tests.scale.test_cut import chats
from tests.scale.test_workers import wait_for
from tests.support.traffic import write_log

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no signals or limits")

PROGRAM = """
import coldspot.cli, coldspot.logs.pieces, coldspot.scale, resource
coldspot.scale.BATCH_BYTES, coldspot.logs.pieces.BYTES_HELD = 100_000, 0
{}
coldspot.cli.main()
"""


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log.jsonl", chats(20))


@pytest.fixture
def temporary(tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    return folder


def start(temporary, *arguments, first=""):
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM.format(first), *arguments],
        env=os.environ | {"TMPDIR": str(temporary)},
        start_new_session=True,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
    )


@pytest.mark.parametrize("ending", [None, "SIGINT", "SIGKILL"])
def test_the_spill_is_private_and_is_removed(log, temporary, ending):
    with start(temporary, "report", "-") as command:
        command.stdin.write(log.read_bytes() + b" " * 2**22)  # More than a reader looks ahead.
        command.stdin.flush()
        wait_for(lambda: any(temporary.glob("*/*.records")))
        [folder] = temporary.iterdir()
        modes = {stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.glob("*.records"))}
        if ending:
            os.killpg(command.pid, signal.Signals[ending])
        command.communicate(timeout=30)

    assert modes == {0o700, 0o600}
    assert command.returncode == {None: 0, "SIGINT": 130, "SIGKILL": -9}[ending]
    wait_for(lambda: not any(temporary.iterdir()))


def test_a_disk_with_no_room_is_a_clear_error(log, temporary):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000))"
    with start(temporary, "report", log, first=limit) as command:
        printed, said = command.communicate(timeout=30)

    assert (command.returncode, printed) == (2, b"")
    assert said.startswith(b"error: A log this large is sorted on disk, and that failed: ")
    assert said.endswith(b"set TMPDIR to a folder that has more.\n")
    assert not any(temporary.iterdir())


SORT = """
import pathlib, resource, sys
from coldspot.scale.database import database
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000))
with database(pathlib.Path(sys.argv[1])) as db:
    db.run("create temp table large as select hash(range) from range(30_000_000)")
"""


def test_a_database_with_no_room_is_the_same_error(temporary):
    said = subprocess.run([sys.executable, "-c", SORT, temporary], capture_output=True).stderr

    assert b"InputError: A log this large is sorted on disk, and that failed: " in said


def test_only_a_large_log_needs_a_temporary_folder(log, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert coldspot.analyze(log).totals.calls == 60

    monkeypatch.setattr(scale, "BATCH_BYTES", 100_000)
    with pytest.raises(coldspot.InputError, match=r"No such file or directory.*set TMPDIR"):
        coldspot.analyze(log)
