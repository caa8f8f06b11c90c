"""`coldspot.use_fixes`, with real clients against the stand-in provider."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tracemalloc
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event, Thread

import pytest

import coldspot
from coldspot.capture.fixing import FileFixer
from coldspot.fixes.file import read_fixes
from tests.capture.clients import arguments, connect, lines
from tests.capture.commands import COLDSPOT
from tests.capture.test_fixing import FIXES, LATER, SEND, STAMPED, learn, received, reworded
from tests.support.provider import bill
from tests.support.traffic import agent_loop
from tests.support.wire import url
from tests.test_docs import examples

pytestmark = pytest.mark.usefixtures("aimed_at_upstream")


@pytest.fixture
def fix(aimed_at_upstream):
    """The id of the one fix in the file."""
    learn(STAMPED)
    return read_fixes(FIXES)[0].id


@pytest.fixture
def client(upstream):
    return connect("anthropic", upstream.url)


def send(client, traffic):
    for request in traffic:
        client.messages.create(**arguments(request.body))


def are_fixed(upstream):
    return ["Current time" not in str(each.body["system"]) for each in received(upstream)]


def test_it_lowers_the_bill_of_a_client_made_before_it_until_the_block_ends(upstream, client, fix):
    with coldspot.use_fixes(FIXES) as fixes:
        send(client, LATER)
    assert bill(received(upstream)) <= 1.02 * bill(agent_loop(5, timestamp="last", seed=1))

    send(client, LATER[:1])

    assert are_fixed(upstream) == [True] * 5 + [False]
    assert fixes.counts == {fix: (5, 0)}


def test_threads_and_tasks_lose_no_call_and_no_count(upstream, client, fix):
    async def burst():
        async with connect("anthropic", upstream.url, asynchronous=True) as other:
            await asyncio.gather(*(other.messages.create(**arguments(r.body)) for r in LATER))

    with coldspot.use_fixes(FIXES) as fixes, ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(send, client, LATER) for _ in range(4)]
        asyncio.run(burst())
        for job in jobs:
            job.result()

    assert (are_fixed(upstream), fixes.counts) == ([True] * 25, {fix: (25, 0)})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_rewrite_can_rewrite(upstream, client, fix, monkeypatch):
    rewrite, is_under_way = FileFixer.rewrite, Event()

    def slow(*request):
        is_under_way.set()
        Event().wait(0.2)
        return rewrite(*request)

    monkeypatch.setattr(FileFixer, "rewrite", slow)
    own = connect("anthropic", upstream.url)
    send(client, agent_loop(1))  # Or the thread would hold the lock of an import.
    upstream.reset()
    with coldspot.use_fixes(FIXES):
        thread = Thread(target=send, args=(client, LATER[:1]))
        thread.start()
        is_under_way.wait()
        if not (child := os.fork()):
            signal.alarm(20)
            try:
                send(own, LATER[1:2])
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        thread.join()

    assert are_fixed(upstream) == [True, True]


def test_a_second_call_with_the_same_file_takes_the_firsts_place(client, fix):
    with coldspot.use_fixes(FIXES) as first, coldspot.use_fixes(FIXES) as second:
        send(client, LATER[:1])

    assert (first.counts, second.counts) == ({fix: (0, 0)}, {fix: (1, 0)})


def test_two_files_each_fix_their_own_app(upstream, client, fix):
    other = agent_loop(5, timestamp="system", app=1)
    FIXES.rename("first.toml")
    learn(other)

    with coldspot.use_fixes("first.toml"), coldspot.use_fixes(FIXES):
        send(client, [LATER[0], other[0]])

    assert are_fixed(upstream) == [True, True]


def test_the_recorder_logs_what_was_sent(upstream, client, fix):
    with coldspot.use_fixes(FIXES) as fixes:
        send(coldspot.record(client, "log.jsonl"), LATER[:1])

    [line] = lines(Path("log.jsonl"))
    assert (line["request"], line["fixes"]) == (received(upstream)[0].body, [fix])
    assert fixes.counts == {fix: (1, 0)}


def test_the_fixture_judges_what_was_sent(client, fix, prompt_cache):
    with coldspot.use_fixes(FIXES) as fixes:
        prompt_cache.watch()
        send(client, LATER)

    prompt_cache.expect_cached()
    assert fixes.counts == {fix: (5, 0)}


def test_a_call_needs_the_labels_that_its_fix_was_learnt_with(upstream, client):
    learn(STAMPED, team="search")

    with coldspot.use_fixes(FIXES):
        send(client, LATER[:1])
        with coldspot.labels(team="search"):
            send(client, LATER[:1])

    assert are_fixed(upstream) == [False, True]


def test_a_stale_fix_is_one_warning(client, fix, caplog):
    with coldspot.use_fixes(FIXES) as fixes:
        send(client, LATER[:1] + reworded(LATER[:1]) * 22)

    [warning] = caplog.records
    assert (warning.name, warning.levelname) == ("coldspot", "WARNING")
    assert warning.message.startswith(f"{fix} is stale")
    assert fixes.counts == {fix: (1, 22)}


def test_a_fix_past_the_risk_is_named_at_once(upstream, client, fix, caplog):
    with coldspot.use_fixes(FIXES, risk="none") as fixes:
        assert ['needs risk="low"' in each for each in caplog.messages] == [True]
        send(client, LATER[:1])

    assert (are_fixed(upstream), fixes.counts) == ([False], {fix: (0, 1)})


def test_a_fault_of_its_own_costs_no_call(upstream, client, fix, caplog, monkeypatch):
    monkeypatch.setattr(FileFixer, "rewrite", lambda *_: 1 / 0)

    with coldspot.use_fixes(FIXES):
        send(client, LATER[:2])

    assert are_fixed(upstream) == [False, False]
    assert ["ZeroDivisionError" in each for each in caplog.messages] == [True]


def test_a_refused_fix_is_dropped_and_the_original_is_sent(upstream, fix, caplog, monkeypatch):
    monkeypatch.setattr("tests.capture.stand_in.REFUSED", '"role":"system"')

    with coldspot.use_fixes(FIXES) as fixes:
        for request in LATER[:2]:
            body = json.dumps(request.body).encode()
            urllib.request.urlopen(f"{upstream.url}/v1/messages", body).close()

    assert are_fixed(upstream) == [True, False, False]
    assert fixes.counts == {fix: (1, 2)}
    assert f"{fix} is not applied: the provider refused it." in caplog.messages


def test_a_bad_file_or_risk_raises_at_the_call(fix):
    with pytest.raises(ValueError, match="'high'"):
        coldspot.use_fixes(FIXES, risk="high")
    FIXES.write_text("version = 2\n[[fixes]\n")
    with pytest.raises(coldspot.InputError, match=r"fixes\.toml:2"):
        coldspot.use_fixes(FIXES)


@pytest.mark.heavy
def test_new_conversations_without_end_take_no_more_memory():
    fixer, held = learn(STAMPED), []
    tracemalloc.start()
    try:
        for number in range(800):
            body = STAMPED[0].body | {"messages": [{"role": "user", "content": f"{number} " * 999}]}
            body["system"] = [*body["system"], {"type": "text", "text": f"Customer {number}."}]
            fixer.rewrite(url(STAMPED[0]), {}, json.dumps(body).encode(), {})
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()

    assert held[-1] - held[400] < 400 * 1000  # Each request has 4,000 bytes of its own.


def test_it_loads_no_engine_and_no_client(fix):
    script = "import sys, coldspot; coldspot.use_fixes('fixes.toml'); print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert {"duckdb", "pyarrow", "httpx", "aiohttp", "coldspot.engine"}.isdisjoint(loaded)


def test_the_page_on_deploying(upstream, client, fix, caplog, capsys):
    (start, count), [warning] = (examples("docs/fixing.md", each) for each in ("python", "text"))
    names = {}

    exec(start, names)
    with names["fixes"]:
        send(client, LATER[:1] + reworded(LATER[:1]) * 20)
    exec(count, names)

    assert capsys.readouterr().out == f"{fix} 1 20\n"
    assert warning.strip() in caplog.text


def test_run_logs_what_a_program_with_fixes_of_its_own_sent(upstream, fix):
    Path("bodies.json").write_text(json.dumps([each.body for each in LATER]))
    program = f"import coldspot; coldspot.use_fixes('fixes.toml'){SEND}"

    subprocess.run([COLDSPOT, "run", sys.executable, "-c", program], check=True, timeout=120)

    assert are_fixed(upstream) == [True] * 5
    logged = [line["request"] for line in lines(Path("coldspot.jsonl"))]
    assert logged == [each.body for each in received(upstream)]
