"""`check` in this process, and the proxy in one of its own."""

import http.client
import json
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from coldspot.cli import app
from tests.capture.clients import HELLO
from tests.capture.stand_in import StandIn
from tests.support.traffic import exchanges

COLDSPOT = Path(sys.executable).with_name("coldspot")
STREAM = json.dumps(HELLO | {"stream": True})


def run(*arguments, **env):
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)


def cassette(path, traffic):
    interactions = [
        {
            "request": {"method": "POST", "uri": line["url"], "body": json.dumps(line["request"])},
            "response": {"status": {"code": 200}, "body": {"string": json.dumps(line["response"])}},
        }
        for line in exchanges(traffic)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"interactions": interactions, "version": 1}))


class Proxy(NamedTuple):
    process: subprocess.Popen
    url: str
    upstream: StandIn
    log: Path
    printed: Path

    def count(self, name, **labels):
        with ask(self.url, "/metrics", None) as response:
            families = text_string_to_metric_families(response.read().decode())
        samples = [sample for family in families for sample in family.samples]
        wanted = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
        return sum(sample.value for sample in wanted)


@contextmanager
def started(upstream, log, *flags):
    printed = log.with_suffix(".out")
    command = [COLDSPOT, "proxy", "--upstream", upstream.url, "--port", "0", "--log", log, *flags]
    with (
        printed.open("w") as stdout,
        subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True) as process,
    ):
        try:
            said = process.stderr.readline()
            address = re.search(r"listening on (http://127\.0\.0\.1:\d+)", said)
            assert address, said + process.stderr.read()
            yield Proxy(process, address[1], upstream, log, printed)
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


@contextmanager
def ask(url, path="/v1/messages", body=STREAM, **headers):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, body, named)
        with connection.getresponse() as response:
            yield response
