"""Input past a limit is refused, under a cap on memory and time, and costs no other record."""

import gzip
import json
import subprocess
import sys

import pytest

from coldspot.logs import read
from tests.logs.samples import JSON, TEXTS, TURNS, YAML, exchange, lines, save, turns

MEGABYTE = 2**20
CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from coldspot.logs import read
log = read(sys.argv[1:])
print(json.dumps([len(log.calls), log.warnings]))
"""
LOG, TABLE = TEXTS["exchange"], TEXTS["usage.csv"]
LAUGHS = "".join(f"  a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))
BOMBS = {
    "a record of 300 MB": (LOG + '{"a": "', "x", 300, '"}\n' + LOG, 6, "limit of 256 MB"),
    "10 GB of zeros": (LOG, "\0", 10_000, "", 3, "the rest of the file is not read"),
    "10 GB of empty lines": (LOG, "\n", 10_000, "", 3, "the rest of the file is not read"),
    "10 GB of noise": (LOG, "x\n", 10_000, "", 3, "bad records in a row"),
    "a row of 10 GB": (TABLE, "x", 10_000, "", 3, "over 64 MB"),
    "10 GB of empty rows": (TABLE, "\n", 10_000, "", 3, "empty rows in a row"),
    "a million levels": (LOG + '{"request": ', "[", 1, "\n" + LOG, 6, "nested too deeply"),
    "aliases": (f"{YAML}- a0: &a0 x\n{LAUGHS}", "", 0, "", 3, "aliases expand"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")
@pytest.mark.parametrize("name", BOMBS)
def test_a_gzip_bomb_is_refused_within_a_gigabyte(tmp_path, name):
    before, filler, megabytes, after, calls, reason = BOMBS[name]
    member = gzip.compress((filler * MEGABYTE)[:MEGABYTE].encode())
    path = tmp_path / "bomb.gz"
    path.write_bytes(
        gzip.compress(before.encode()) + member * megabytes + gzip.compress(after.encode())
    )

    result = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True)

    assert result.stderr == ""
    found, warnings = json.loads(result.stdout)
    assert found == calls
    assert any(reason in warning for warning in warnings)


def test_the_largest_request_that_a_provider_takes_is_read(tmp_path):
    record = exchange(TURNS[0])
    record["request"]["system"] = "x" * 33 * MEGABYTE

    assert turns(read([save(tmp_path / "log.jsonl", record)])) == TURNS[:1]


@pytest.mark.parametrize("name", JSON)
def test_a_record_nested_too_deeply_costs_only_itself(log_of, name):
    *before, record, after = JSON[name]
    deep = json.dumps(record)[:-1] + ', "a": ' + "[" * 50_000 + "]" * 50_000 + "}\n"

    log = log_of(lines(before) + deep + lines([after]))

    assert turns(log) == TURNS[::2]
    assert ["nested too deeply" in warning for warning in log.warnings] == [True]
