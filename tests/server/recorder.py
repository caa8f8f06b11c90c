"""A real llama-server, with a tiny model: `make test-server` installs both."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

HERE = Path(__file__).parent
QUICK = "-t 1 -c 9216 -fa off -fit off --offline --no-webui --no-warmup --samplers top_k --top-k 1"
STARTS_WITHIN = 120

fetch = build_opener(ProxyHandler({})).open


class Recording(NamedTuple):
    log: Path
    computed: int
    """The prompt tokens that the servers computed, by their own metrics."""
    seconds: float
    """The time that this took. It varies with the machine's load, so no test holds it."""


@contextmanager
def llama_server(folder, flags, output):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [folder / "bin" / "llama-server", "--model", folder / "tiny.gguf", "--alias", "desk"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--metrics", *QUICK.split(), *flags]
    with output.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            # Its own word that it listens shows that nothing else has taken the port.
            deadline = time.monotonic() + STARTS_WITHIN
            while "server is listening" not in output.read_text(errors="replace"):
                assert server.poll() is None, output.read_text(errors="replace")
                assert time.monotonic() < deadline, "llama-server did not start"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def metric(name, urls):
    total = 0.0
    for url in urls:
        with fetch(f"{url}/metrics") as reply:
            total += float(re.search(rf"\nllamacpp:{name} (\S+)", reply.read().decode())[1])
    return total


def record(
    scratch, head="system first", keeps_reasoning=False, flags=(), replicas=1, fixes=None, **habits
):
    """Run the app under `coldspot run`, against new servers. Other options are the app's."""
    folder, place = Path(os.environ["LLAMA_FOLDER"]), Path(mkdtemp(dir=scratch))
    log, template = place / "log.jsonl", place / "template.jinja"
    choices = {"head": head, "keeps_reasoning": keeps_reasoning}
    lines = [f"{{%- set {name} = {json.dumps(value)} -%}}" for name, value in choices.items()]
    template.write_text("\n".join([*lines, (HERE / "template.jinja").read_text()]))
    flags = ["--chat-template-file", template, *flags]
    command = [Path(sys.executable).with_name("coldspot"), "run", "--log", log]
    command += ["--fix", fixes, "--risk", "review"] if fixes else []
    command += ["--", sys.executable, HERE / "app.py", json.dumps(habits)]
    with ExitStack() as servers:
        outputs = (place / f"server-{number}.txt" for number in range(replicas))
        urls = [servers.enter_context(llama_server(folder, flags, each)) for each in outputs]
        environment = {"PATH": os.environ["PATH"], "HOME": str(place)}
        done = subprocess.run(
            [*command, *urls], cwd=place, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        tokens, seconds = (metric(f"prompt_{each}_total", urls) for each in ("tokens", "seconds"))
        return Recording(log, round(tokens), seconds)
