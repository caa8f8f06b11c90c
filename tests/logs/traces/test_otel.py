import io
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from coldspot.logs import read
from coldspot.model.calls import InputError
from tests.support.spans import START, batch, chat, counts, read_lines

ATTRIBUTES = {
    "gen_ai.request.model": "claude-sonnet-5",
    "gen_ai.usage.input_tokens": 5000,
    "gen_ai.usage.output_tokens": 200,
}


def run_agent(*exporters):
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    for exporter in exporters:
        provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    root = {"gen_ai.operation.name": "invoke_agent", "session.id": "s1", "tag.tags": ["a", "b"]}
    with tracer.start_as_current_span("invoke_agent", attributes=root):
        for turn, cached in enumerate([0, 4000, None]):
            span = tracer.start_span("chat", start_time=(START + 10 * turn) * 10**9)
            span.set_attributes(ATTRIBUTES | {"gen_ai.usage.cache_read.input_tokens": cached or 0})
            span.add_event("gen_ai.user.message", {"content": "Hi"})
            if cached is None:
                span.set_attribute("gen_ai.usage.output_tokens", 0)
                span.set_status(StatusCode.ERROR)
            span.end((START + 10 * turn + 2) * 10**9)
    provider.shutdown()


@pytest.fixture(scope="module")
def exports():
    """One run, as the SDK's console exporter prints it and its OTLP exporter posts it."""
    bodies, console = [], io.StringIO()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            otlp = OTLPSpanExporter(f"http://127.0.0.1:{server.server_port}/v1/traces")
            run_agent(otlp, ConsoleSpanExporter(out=console))
        finally:
            server.shutdown()
    request = ExportTraceServiceRequest.FromString(b"".join(bodies))
    return {
        "console": [console.getvalue().encode()],
        "console amid output": [f"Starting\n{console.getvalue()}Done\n".encode()],
        "request bodies": bodies,
        "length-prefixed": [b"".join(len(body).to_bytes(4) + body for body in bodies)],
        "protobuf's JSON": [MessageToJson(request).encode()],
        "snake case": [MessageToJson(request, preserving_proto_field_name=True).encode()],
    }


def save(folder, files):
    for number, data in enumerate(files):
        (folder / f"export-{number}").write_bytes(data)
    return [folder]


@pytest.mark.parametrize(
    "form",
    [
        "console",
        "console amid output",
        "request bodies",
        "length-prefixed",
        "protobuf's JSON",
        "snake case",
    ],
)
def test_the_real_sdks_exports_are_read(tmp_path, exports, form):
    log = read(save(tmp_path, exports[form]))

    assert counts(log) == [(5000, 0, 0, 200), (1000, 4000, 0, 200)]
    assert [call.time for call in log.calls] == [START, START + 10]
    for call in log.calls:
        assert (call.session, call.labels) == ("s1", {"service": "shop", "tag": "a,b"})
        assert call.prompt.parts[0].blocks[0].text == "Hi"


def test_one_run_in_every_form_at_once_counts_once(tmp_path, exports):
    everything = [data for files in exports.values() for data in files]

    assert len(read(save(tmp_path, everything)).calls) == 2


def test_a_protobuf_file_that_is_still_written_loses_only_its_last_message(tmp_path, exports):
    log = read(save(tmp_path, [exports["length-prefixed"][0][:-9]]))

    assert len(log.calls) == 2
    assert log.warnings == [f"{tmp_path}/export-0:4: skipped: broken or cut-off protobuf"]


def test_protobuf_without_the_extra_says_how_to_install_it(tmp_path, exports, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.proto.trace.v1.trace_pb2", None)

    with pytest.raises(InputError, match=re.escape("pip install 'coldspot[otlp]'")):
        read(save(tmp_path, exports["length-prefixed"]))


PLAIN = {"trace_id": "t", "span_id": "s", "start_time": START, "attributes": ATTRIBUTES}
NESTED = {"llm": {"model_name": "m", "token_count": {"prompt": 5000, "completion": 200}}}
JAEGER = {
    "traceID": "a1",
    "spanID": "b2",
    "operationName": "chat",
    "startTime": START * 10**6,
    "tags": [{"key": key, "value": value} for key, value in ATTRIBUTES.items()],
}
CONTAINERS = {
    "Tempo's v2 API": {"trace": batch(chat())},
    "Jaeger's v3 API": {"result": batch(chat())},
    "one Jaeger trace": {"spans": [JAEGER], "processes": {"p1": {}}},
    "a list of spans": {"spans": [PLAIN]},
    "a page of spans": {"data": [PLAIN]},
    "an OTLP span alone": chat(),
    "nested attributes": PLAIN | {"attributes": NESTED},
}


@pytest.mark.parametrize("record", CONTAINERS.values(), ids=CONTAINERS)
def test_other_containers_are_read(tmp_path, record):
    log = read_lines(tmp_path, record)

    assert counts(log) == [(5000, 0, 0, 200)]
    assert log.calls[0].time == START


def test_metrics_in_the_collectors_file_are_no_fault(tmp_path):
    log = read_lines(tmp_path, batch(chat()), {"resourceMetrics": []}, {"resourceSpans": []})

    assert (len(log.calls), log.warnings) == (1, [])


@pytest.mark.parametrize(
    "bad",
    [
        chat(-5),
        chat("many"),
        chat([1]),
        chat(10**12),
        chat(startTimeUnixNano="noon"),
        chat() | {"attributes": 3},
    ],
)
def test_a_bad_span_costs_only_itself_and_is_named(tmp_path, bad):
    path = tmp_path / "traces.json"
    text = json.dumps(batch(chat(1000, at=10), bad, chat(2000, at=20)), indent=1)
    path.write_text(text)

    log = read([path])

    assert (counts(log), log.skipped_records) == ([(1000, 0, 0, 200), (2000, 0, 0, 200)], 1)
    line = text[: text.index(bad["spanId"])].count("\n") - 1
    assert log.warnings[0].startswith(f"{path}:{line}: skipped: span {bad['spanId']}: ")


def test_a_lone_surrogate_or_a_nan_costs_nothing(tmp_path):
    odd = chat(more={"note": "cut \ud83d", "score": float("nan")})

    log = read_lines(tmp_path, batch(odd, chat(6000, at=5)))

    assert (len(log.calls), log.skipped_records) == (2, 0)
