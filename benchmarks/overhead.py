"""What recording adds to a 200 KB request, against a loopback server that answers at once."""

import json
import multiprocessing
import re
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from operator import truediv
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import anthropic

import coldspot
from benchmarks import CHECKOUT, WORK
from benchmarks.checkouts import importing_from
from benchmarks.measure import Result
from benchmarks.tools import COLDSPOT
from coldspot.capture.tap.child import RunListener
from coldspot.capture.tap.hooks import Tap
from tests.support.provider import OPUS, Request
from tests.support.traffic import agent_loop, write_log

REPLY = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": OPUS,
    "content": [{"type": "text", "text": "Done."}],
    "usage": {"input_tokens": 3, "cache_read_input_tokens": 34000, "output_tokens": 2},
}
EVENTS = [{"type": "message_start", "message": REPLY}, {"type": "message_stop"}]
STREAM = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in EVENTS)


class Upstream(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        streamed = b'"stream":true' in self.rfile.read(int(self.headers["Content-Length"]))
        body = (STREAM if streamed else json.dumps(REPLY)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streamed else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.terminate()
            process.join()


@contextmanager
def proxy(address, log):
    command = [*COLDSPOT, "proxy", "--upstream", address, "--port", "0", "--log", log]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=WORK, env=importing_from(CHECKOUT), **pipes) as process:
        try:
            said = process.stderr.readline()
            listening = re.search(r"listening on \S*?(127\.0\.0\.1:\d+)", said)
            if not listening:
                raise RuntimeError(f"the proxy did not start:\n{said}")
            yield f"http://{listening[1]}"
        finally:
            process.terminate()


@contextmanager
def run(log, *flags):
    """A tap that reports to a real `coldspot run`, whose program only hands over its settings."""
    command = [*COLDSPOT, "run", "--log", log, *flags, "sh", "-c", 'echo "$COLDSPOT_RUN"; cat']
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=WORK, env=importing_from(CHECKOUT), **pipes) as process:
        yield Tap(RunListener(json.loads(process.stdout.readline())))


def client_of(address):
    http = anthropic.DefaultHttpxClient(trust_env=False)
    return anthropic.Anthropic(api_key="unused", base_url=address, http_client=http, max_retries=0)


def whole_call(client, body):
    started = time.perf_counter()
    client.messages.create(**body)
    return time.perf_counter() - started


def tapped_call(tap, tapped, client, body):
    """The tap patches every client, so it is in place only for the calls of one."""
    if client is not tapped:
        return whole_call(client, body)
    tap.install()
    try:
        return whole_call(client, body)
    finally:
        tap.remove()


def first_byte(client, body):
    started = time.perf_counter()
    with client.messages.with_streaming_response.create(**body, stream=True) as response:
        chunks = response.iter_bytes()
        next(chunks)
        seconds = time.perf_counter() - started
        list(chunks)
    return seconds


def compare(what, limit, timed, plain, other, bodies):
    """Both clients send each body, by turns, so that a busy machine slows them alike."""
    times = {plain: [], other: []}
    for turn, body in enumerate(bodies):
        for client in (plain, other) if turn % 2 else (other, plain):
            times[client].append(timed(client, body))
    ratio = median(map(truediv, times[other], times[plain]))
    without, with_it = (1e3 * median(each) for each in times.values())
    size = median(len(json.dumps(body, separators=(",", ":"))) for body in bodies)
    return Result(what, ratio, limit, f"{with_it:.2f} ms / {without:.2f} ms, {size / 1e3:.0f} KB")


def fixes_for(bodies, folder):
    traffic = [Request(body, 20 * turn) for turn, body in enumerate(bodies)]
    log, fixes = write_log(Path(folder, "faulty.jsonl"), traffic), Path(folder, "fixes.toml")
    command = [*COLDSPOT, "fix", log, "--output", fixes]
    subprocess.run(command, cwd=WORK, env=importing_from(CHECKOUT), capture_output=True, check=True)
    return fixes


def with_use_fixes(file, plain, fixed, bodies):
    """The fixes are in use throughout, so `plain` sends with the method that they have replaced."""
    plain._client.send = plain._client.send
    with coldspot.use_fixes(file) as fixes:
        result = compare("call with use_fixes / plain", 1.3, whole_call, plain, fixed, bodies)
    if list(fixes.counts.values()) != [(len(bodies), 0)]:
        raise RuntimeError("a call was not fixed, or a plain one was")
    return result


def turns(count, seeds, **faults):
    """The last requests of long conversations."""
    loops = (agent_loop(131 + count // 2, seed=seed, result_tokens=135, **faults) for seed in seeds)
    return [request.body for loop in loops for request in loop[-count:]]


def overhead(options):
    runs = options.runs
    growing, unseen = turns(20, range(5 * runs)), turns(1, range(-5 * runs, 0))
    with TemporaryDirectory(dir=WORK) as folder, upstream() as address:
        logs = full, hashed, proxied, ran, fixed = [Path(folder, f"{i}.jsonl") for i in range(5)]
        plain = client_of(address)
        recorder = coldspot.record(plain, full)
        yield compare("recorded call / plain", 1.1, whole_call, plain, recorder, growing)
        recorder = coldspot.record(plain, hashed, content=False)
        yield compare("the same, with no content", None, whole_call, plain, recorder, growing)
        yield compare("and a history not yet seen", None, whole_call, plain, recorder, unseen)
        with proxy(address, proxied) as url:
            through = client_of(url)
            yield compare("first byte, proxy / direct", 2, first_byte, plain, through, growing)
        with run(ran) as tap:
            tapped = client_of(address)
            timed = partial(tapped_call, tap, tapped)
            yield compare("call under run / plain", None, timed, plain, tapped, growing)
        stamped = turns(20, range(5 * runs), timestamp="system")
        fixes = fixes_for(stamped[:3], folder)
        with run(fixed, "--fix", fixes) as tap:
            timed = partial(tapped_call, tap, tapped)
            yield compare("the same, with --fix", 1.5, timed, plain, tapped, stamped)
        yield with_use_fixes(fixes, plain, tapped, stamped)
        if fixed.read_bytes().count(b'"fixes":["') != len(stamped):
            raise RuntimeError("a call was not fixed")
        logged = sum(log.read_bytes().count(b"\n") for log in logs)
        if logged != 5 * len(growing) + len(unseen):
            raise RuntimeError("a call was not logged")
