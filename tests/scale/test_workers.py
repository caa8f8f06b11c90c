"""One process, many and a cluster give the same report, and none outlives the command."""

import contextlib
import gzip
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import BrokenExecutor

import fsspec
import psutil
import pytest
from distributed import Nanny, Scheduler, SchedulerPlugin, SpecCluster

from coldspot import scale
from coldspot.logs import pieces
from coldspot.model.calls import InputError
from coldspot.providers import Catalog
from coldspot.scale import workers
from coldspot.scale.workers import open_workers
from coldspot.views.analysis import open_tables
from coldspot.views.tabulate import Question
from tests.logs.samples import TEXTS, lines
from tests.support.command import coldspot_json
from tests.support.traffic import agent_loop, exchanges

CONVERSATIONS, TURNS = 4, 6


@pytest.fixture
def logs(tmp_path, monkeypatch):
    """Some formats, a file that is read in ranges, and an app that fills several batches."""
    monkeypatch.setattr(scale, "BATCH_BYTES", 300_000)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 2**19)
    monkeypatch.setattr("coldspot.logs.PIECE_BYTES", 2**19)
    records = [
        line | {"scope": f"workspace-{seed}"}
        for seed in range(CONVERSATIONS)
        for line in exchanges(agent_loop(TURNS, seed=seed, start=seed, timestamp="system"))
    ]
    (tmp_path / "agent.log").write_text(lines(records) + "noise\n")
    for name, text in list(TEXTS.items())[::4]:
        (tmp_path / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
    return tmp_path


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Each worker has a temporary folder of its own."""

    def worker(folder):
        own = {"local_directory": str(folder), "env": {"TMPDIR": str(folder)}}
        return {"cls": Nanny, "options": {"nthreads": 1, "host": "127.0.0.1", **own}}

    options = {"host": "127.0.0.1", "port": 0, "dashboard_address": "127.0.0.1:0"}
    with SpecCluster(
        workers={name: worker(tmp_path_factory.mktemp("worker")) for name in "ab"},
        scheduler={"cls": Scheduler, "options": options | {"dashboard": False}},
    ) as cluster:
        yield cluster


def test_many_processes_give_the_report_of_one(logs):
    alone = coldspot_json("report", logs, "--jobs", 1)

    assert coldspot_json("report", logs, "--jobs", 3) == alone
    assert alone["totals"]["skipped_records"] == 1
    assert alone["findings"][0]["cause"] == "volatile_text"
    assert alone["findings"][0]["calls"] >= CONVERSATIONS * (TURNS - 1)


@pytest.mark.parametrize("path", ["{}", pytest.param("file://{}/*", marks=pytest.mark.heavy)])
def test_a_cluster_gives_the_report_of_one_process(logs, cluster, path):
    alone = coldspot_json("report", path.format(logs), "--jobs", 1)

    spread = coldspot_json("report", path.format(logs), "--scheduler", cluster.scheduler_address)

    assert spread == alone


def test_an_unreadable_object_is_an_error_and_no_smaller_total(logs, cluster):
    """This process lists an object that the workers, with memory of their own, cannot open."""
    fsspec.filesystem("memory").pipe("/only-here/log.jsonl", TEXTS["exchange"].encode())
    paths = [logs, "memory://only-here/*"]
    at_work = open_workers(paths, None, cluster.scheduler_address)

    with (
        pytest.raises(InputError, match=r"only-here/log.jsonl: cannot be read"),
        open_tables(paths, Catalog(), Question(), at_work),
    ):
        pass


class KillsABusyWorker(SchedulerPlugin):
    def __init__(self, cluster, task):
        self.scheduler, self.task, self.killed = cluster.scheduler, task, []
        self.pids = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing" and self.task in str(key) and not self.killed:
            self.killed.append(self.pids[self.scheduler.tasks[key].processing_on.address])
            psutil.Process(self.killed[0]).kill()


@pytest.mark.heavy
@pytest.mark.parametrize("task", ["read_and_keep", "pack_frame", "shuffle", "on_parcels"])
def test_a_worker_killed_in_mid_run_changes_nothing(logs, cluster, task):
    cluster.wait_for_workers(2)
    alone, killer = coldspot_json("report", logs, "--jobs", 1), KillsABusyWorker(cluster, task)
    cluster.scheduler.add_plugin(killer, name=f"kill in {task}")

    spread = coldspot_json("report", logs, "--scheduler", cluster.scheduler_address)

    assert killer.killed
    assert spread == alone


class KillsAReceiver(KillsABusyWorker):
    """It first hangs, so that the other worker is still sending to it when it dies."""

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing" and "transfer" in str(key) and not self.killed:
            sender = self.scheduler.tasks[key].processing_on
            self.killed += [pid for address, pid in self.pids.items() if address != sender.address]
            receiver = psutil.Process(self.killed[0])
            receiver.suspend()
            threading.Timer(5, receiver.kill).start()


def test_a_shuffle_outlives_a_worker_that_it_sends_to(logs, cluster):
    cluster.wait_for_workers(2)
    alone, killer = coldspot_json("report", logs, "--jobs", 1), KillsAReceiver(cluster, None)
    cluster.scheduler.add_plugin(killer, name="kill a receiver")

    spread = coldspot_json("report", logs, "--scheduler", cluster.scheduler_address)

    assert killer.killed
    assert spread == alone


@pytest.mark.heavy
def test_the_workers_share_no_folder_with_the_client(logs, cluster, tmp_path_factory, monkeypatch):
    alone = coldspot_json("report", logs, "--jobs", 1)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("client") / "absent"))

    assert coldspot_json("report", logs, "--scheduler", cluster.scheduler_address) == alone


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("coldspot.scale.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"

        with (
            pytest.raises(InputError, match=f"No Dask scheduler answers at {address}"),
            open_workers([], None, address),
        ):
            pass


def test_only_a_large_input_starts_processes(logs, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    with open_workers([logs], None, None) as small:
        monkeypatch.setattr(workers, "BYTES_PER_JOB", 1000)
        with open_workers([logs], None, None) as large:
            assert small.map is map
            assert large.map is not map


@pytest.mark.skipif(sys.platform == "win32", reason="it has no shell")
@pytest.mark.parametrize("deaths", [2, 3])
def test_local_workers_are_replaced_twice_and_no_more(tmp_path, deaths):
    tries = tmp_path / "tries"
    fatal = f"echo >>'{tries}'; [ $(wc -l <'{tries}') -gt {deaths} ] || kill -9 $PPID; echo b"
    outcome = (
        pytest.raises(InputError, match="--jobs 1") if deaths > 2 else contextlib.nullcontext()
    )

    with outcome, open_workers([], 2, None) as at_work:
        assert list(at_work.map(subprocess.getoutput, [fatal, "echo c"])) == list("bc")


def test_leaving_the_pool_stops_a_task_and_survives_a_result_on_its_way():
    with workers._pool(2) as executor:
        endless = executor.submit(time.sleep, 3600)
        results = [executor.submit(bytes, 2**24) for _ in range(8)]
        results[0].result()

    assert isinstance(endless.exception(timeout=30), BrokenExecutor)


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
@pytest.mark.parametrize("ending", ["Ctrl-C", "Ctrl-C while workers start", "kill"])
def test_no_worker_outlives_the_command(tmp_path, ending):
    header = json.dumps({"type": "summary", "leafUuid": "a"}) + "\n"
    endless = gzip.compress(header.encode() * 100_000) * 2000
    for name in "ab":
        (tmp_path / f"{name}.gz").write_bytes(endless)
    arguments = ["-c", "from coldspot.cli import main; main()", "report", tmp_path, "--jobs", "2"]
    command = psutil.Popen(
        [sys.executable, *arguments], stderr=subprocess.PIPE, start_new_session=True
    )

    def is_reading(process):
        return any(file.path.endswith(".gz") for file in process.open_files())

    try:
        if "start" in ending:
            wait_for(lambda: len(command.children()) > 2)
            time.sleep(0.05)
        else:
            wait_for(lambda: sum(map(is_reading, [command, *command.children()])) == 2)
        children = command.children()
        if ending == "kill":
            command.kill()
        else:
            os.killpg(command.pid, signal.SIGINT)
        _, errors = command.communicate(timeout=30)
        wait_for(lambda: not any(map(is_running, children)))
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGKILL)

    if ending != "kill":
        assert (command.returncode, errors.strip()) == (130, b"")
