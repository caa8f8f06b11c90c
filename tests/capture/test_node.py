"""The tap for Node, around programs that use only what Node comes with."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from coldspot.capture import run
from coldspot.capture.logfile import LogFile
from coldspot.capture.recording import Recording
from coldspot.capture.tap import channel
from tests.capture.clients import HELLO, KEY, lines
from tests.capture.fixers import Instructing
from tests.capture.programs import LOG, line_of, listened_to
from tests.capture.stand_in import REFUSED

pytestmark = [
    pytest.mark.skipif(not shutil.which("node"), reason="node is not installed"),
    pytest.mark.usefixtures("aimed_at_upstream"),
]

START = f"""
import assert from "node:assert";
import {{ once }} from "node:events";
import {{ request }} from "node:http";
import net from "node:net";
import {{ text }} from "node:stream/consumers";
const url = process.env.ANTHROPIC_BASE_URL + "/v1/messages";
const hello = {json.dumps(HELLO)};
const body = JSON.stringify(hello), streamed = JSON.stringify({{ ...hello, stream: true }});
const method = "POST", headers = {{ "x-api-key": "{KEY}", "user-agent": "ai/7" }};
const answer = async (outgoing) => text((await once(outgoing, "response"))[0]);
const sized = {{ ...headers, "content-length": body.length }};
"""
WAYS = """
const said = [
  await (await fetch(url, { method, headers, body })).text(), // way 0
  await text((await fetch(new URL(url), { method, headers, body: streamed })).body), // way 1
  await (await fetch(new Request(url, { method, headers, body }))).clone().text(), // way 2
  await (await fetch(url, { method, headers: sized, body: new Blob([body]) })).text(), // way 3
  await answer(request(url, { method, headers }).end(streamed)), // way 4
  await answer(inPieces(request(url, { method, headers: sized }))), // way 5
];
function inPieces(outgoing) {
  outgoing.write(body.slice(0, 9), () => outgoing.end(Buffer.from(body.slice(9))));
  return outgoing;
}
console.log(JSON.stringify(said));
"""


def in_node(code, fixer=None):
    Path("app.mjs").write_text(START + code)
    return listened_to(["node", "app.mjs"], fixer)


def answered():
    return [line for line in lines(LOG) if line["status"] == 200]


@pytest.mark.parametrize("sentence", [None, "Be brief.", REFUSED])
def test_each_way_to_send_is_logged_as_sent_and_gets_its_whole_answer(sentence, upstream):
    fixer, refusals = sentence and Instructing(sentence), []
    if fixer:
        fixer.refused = lambda ids, url, headers, body: refusals.append(json.loads(body))

    stdout, _ = in_node(WAYS, fixer)

    sent = [json.loads(each.body) for each in upstream.received]
    assert json.loads(stdout) == [each.decode() for each in upstream.sent.values()]
    assert [line["request"] for line in lines(LOG)] == sent
    expected = {None: [None], "Be brief.": ["Be brief."], REFUSED: [REFUSED, None]}[sentence]
    assert [each.get("system") for each in sent] == expected * 6
    assert [bool(line.get("fixes")) for line in lines(LOG)] == list(map(bool, expected)) * 6
    assert refusals == (sent[1::2] if sentence == REFUSED else [])
    assert [line["origin"] for line in answered()] == [
        line_of(f"way {n}", "app.mjs") for n in range(6)
    ]
    assert {(a["client"], a["response"]["usage"]["output_tokens"]) for a in answered()} == {
        ("ai", 100)
    }
    assert all(each.headers["x-api-key"] == KEY for each in upstream.received)
    assert KEY not in LOG.read_text()


def test_the_provider_gets_what_it_would_have_got(upstream):
    in_node(WAYS)
    tapped = upstream.received
    upstream.reset()

    subprocess.run(["node", "app.mjs"], check=True, capture_output=True)

    assert tapped == upstream.received


def test_a_response_and_an_error_look_as_they_would_have():
    code = """
const reply = await fetch(url, { method, body, headers: { "x-trouble": "429" } });
const { ok, status, statusText, type, redirected } = reply;
console.log(reply instanceof Response, reply.url, ok, status, statusText, type, redirected);
console.log(reply.headers.getSetCookie(), fetch.name, fetch.length);
const reader = reply.body.getReader(process.version < "v20" ? {} : { mode: "byob" });
while (!(await reader.read(new Uint8Array(9))).done);
for (const trouble of ["drop", "cut"]) {
  const options = { method, headers: { "x-trouble": trouble } };
  const call = fetch(url, { ...options, body: streamed });
  await call.then((reply) => reply.text()).catch((e) => console.log(`${e}`));
  await answer(request(url, options).end(streamed)).catch((e) => console.log(e.code));
}
await fetch("no URL").catch((e) => console.log(`${e}`));
"""
    stdout, _ = in_node(code)

    assert stdout == subprocess.check_output(["node", "app.mjs"], text=True)
    assert [line["status"] for line in lines(LOG)] == [429, 0, 0, 200, 200]


@pytest.mark.parametrize("ending", ["await reader.cancel()", "stop.abort()", "process.exit()"])
def test_a_chunk_is_not_held_back_and_an_unfinished_stream_is_logged(ending):
    """The stand-in holds the rest back for good, so a stream that went on would hang."""
    code = f"""
const stop = new AbortController();
const held = {{ method, body: streamed, headers: {{ "x-trouble": "hold" }}, signal: stop.signal }};
const reader = (await fetch(url, held)).body.getReader();
assert.match(Buffer.from((await reader.read()).value).toString(), /message_start/);
{ending};
"""
    in_node(code)

    assert [line["response"]["usage"]["output_tokens"] for line in lines(LOG)] == [1]


def test_a_large_call_is_logged_though_the_program_exits_at_once():
    code = """
const large = JSON.stringify({ ...hello, metadata: { notes: "word ".repeat(1e6) } });
await (await fetch(url, { method, body: large })).json();
process.exit();
"""
    in_node(code)

    assert len(answered()) == 1


def test_500_calls_at_once_are_all_fixed_and_logged():
    code = """
const calls = Array.from({ length: 500 }, () => fetch(url, { method, body }));
await Promise.all(calls.map(async (call) => (await call).json()));
"""
    in_node(code, Instructing())

    assert len({line["response"]["id"] for line in lines(LOG) if line["fixes"]}) == 500


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
def test_commonjs_children_and_workers_under_npm_keep_the_users_options(monkeypatch, tmp_path):
    elsewhere = tmp_path / 'a "földer" \\ with spaces'
    shutil.copytree(run._NODE_BOOT.parent, elsewhere)
    monkeypatch.setattr(run, "_NODE_BOOT", elsewhere / "boot.cjs")
    Path("own.cjs").write_text("globalThis.own = 'mine';")
    monkeypatch.setenv("NODE_OPTIONS", f"--require {Path('own.cjs').absolute()}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("npm_config_update_notifier", "false")
    Path("package.json").write_text('{"scripts": {"start": "node app.cjs first"}}')
    Path("app.cjs").write_text(f"""
const url = process.env.ANTHROPIC_BASE_URL + "/v1/messages";
const call = fetch(url, {{ method: "POST", body: '{json.dumps(HELLO)}' }});
call.then((reply) => reply.json()).then(() => console.log(own));
if (process.argv[2]) {{
  require("child_process").fork(__filename);
  new (require("worker_threads").Worker)(__filename);
}}
""")

    stdout, warnings = listened_to(["npm", "start", "--silent"])

    assert (stdout, warnings) == ("mine\n" * 3, [])
    assert [line["origin"] for line in lines(LOG)] == ["app.cjs:3"] * 3


def test_the_origin_outlasts_a_librarys_own_promises_and_timers():
    Path("node_modules").mkdir()
    Path("node_modules/sdk.mjs").write_text("""
export function create(...request) {
  const send = (resolve) => setTimeout(() => fetch(...request).then((r) => r.json()).then(resolve));
  return new Promise(send);
}
""")
    code = """
import { create } from "./node_modules/sdk.mjs";
const first = create(url, { method, body: body.replace("Where", "first") }); // way 0
const second = create(url, { method, body: body.replace("Where", "second") }); // way 1
"""
    in_node(code)

    origins = {"first" in str(line["request"]): line["origin"] for line in lines(LOG)}
    assert origins == {True: line_of("way 0", "app.mjs"), False: line_of("way 1", "app.mjs")}


@pytest.mark.parametrize(
    "code",
    [
        "const socket = net.connect(new URL(url).port, '127.0.0.1'); "
        "socket.write('GET / HTTP/1.0\\r\\n\\r\\n'); await text(socket)",
        "await answer(request(url, { headers: { upgrade: 'websocket' } }).end())",
        "await fetch(url, { method, headers: sized, body: new Blob([body]).stream(), "
        "duplex: 'half' })",
    ],
    ids=["socket", "upgrade", "stream"],
)
def test_what_goes_past_the_tap_is_named_by_its_line(code):
    _, [warning] = in_node(f"{code}; // here")

    assert warning.startswith(line_of("// here", "app.mjs"))


def test_other_traffic_is_neither_logged_nor_told_of():
    code = """
await (await fetch(url.replace("messages", "models"))).text();
await answer(request(url.replace("messages", "models")).end());
await (await fetch(url, { method, body: '{"to": "Ada"}', headers: { "x-trouble": "202" } })).text();
const database = net.createServer((socket) => socket.end("rows")).listen(0, "127.0.0.1");
await once(database, "listening");
await text(net.connect(database.address().port, "127.0.0.1"));
database.close();
"""
    assert in_node(code, Instructing()) == ("", [])
    assert not LOG.exists()


@pytest.mark.parametrize("is_gone", [True, False], ids=["gone", "stopped"])
def test_without_an_answer_from_run_requests_go_as_they_were(is_gone, upstream, monkeypatch):
    monkeypatch.setattr(channel, "PATIENCE_SECONDS", 0.3)
    Path("app.mjs").write_text(START + WAYS)
    fixer, (held, release) = Instructing(), os.pipe()
    fixer.rewrite = lambda *_: os.read(held, 1) and None

    def start():
        return subprocess.run(["node", "app.mjs"], env=tapped, capture_output=True, timeout=60)

    with run.listening(Recording(LogFile(LOG), print, fixer=fixer)) as tapped:
        done = None if is_gone else start()
        os.close(release)
    done = done or start()
    os.close(held)

    assert (done.returncode, len(upstream.sent)) == (0, 6)
    assert (b"does not answer" in done.stderr) == (not is_gone)
