"""Which files are read, how often, and in what pieces."""

import gzip
import io
import json
import os
import sys
from pathlib import Path

import fsspec
import pytest

from coldspot.logs import pieces, pieces_to_read, read
from coldspot.logs.files import find_files
from coldspot.logs.found import Notes
from coldspot.model.calls import InputError
from tests.logs.samples import JSON, TEXTS, TURNS, exchange, save, turns

RECORDS = JSON["exchange"]


def test_a_folder_lists_what_it_leaves_out(tmp_path, monkeypatch):
    save(tmp_path / "deep/er/LOG.JSONL", *RECORDS)
    save(tmp_path / ".git/log.jsonl", *RECORDS)
    save(tmp_path / "package.json", {"name": "shop"})
    save(tmp_path / "locked.jsonl", *RECORDS)
    (tmp_path / "empty").touch()
    (tmp_path / "README.md").write_text("# Logs\n\n{braces}, and | bars\n")
    (tmp_path / "photo.png").write_bytes(bytes(range(256)) * 9)
    (tmp_path / "deep/up").symlink_to(tmp_path)
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "dangling").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe")
    really_open = Path.open

    def refuse(path, *args):  # No mode keeps root out.
        if path.name == "locked.jsonl":
            raise PermissionError(13, "Permission denied")
        return really_open(path, *args)

    monkeypatch.setattr(Path, "open", refuse)

    log = read([tmp_path])

    assert (turns(log), log.skipped_records) == (TURNS, 0)
    listed = {Path(warning.split(": ")[0]).name for warning in log.warnings}
    assert listed == {
        *("package.json", "locked.jsonl", "empty", "README.md", "photo.png"),
        *("up", "loop", "dangling", "pipe"),
    }
    with pytest.raises(InputError, match=r"locked.jsonl: cannot be read \(Permission denied\)"):
        read([tmp_path, tmp_path / "locked.jsonl"])


def test_the_same_file_counts_once_under_any_name(tmp_path):
    path = save(tmp_path / "a.jsonl", *RECORDS)
    (tmp_path / "soft.jsonl").symlink_to(path)
    (tmp_path / "hard.jsonl").hardlink_to(path)

    assert turns(read([path, path, tmp_path, tmp_path / "*.jsonl"])) == TURNS


def test_formats_may_be_mixed_and_a_glob_may_recurse(tmp_path):
    save(tmp_path / "a/b/1.jsonl", *JSON["claude_code"])
    save(tmp_path / "2.jsonl", *JSON["otlp"])
    save(tmp_path / "3.txt", *RECORDS)

    assert turns(read([tmp_path / "**/*.jsonl"])) == sorted(TURNS * 2)


@pytest.mark.parametrize("path", ["missing.jsonl", "*.none", "memory://nothing/*", "memory://no"])
def test_a_path_that_names_nothing_is_an_error_even_beside_a_good_one(tmp_path, path):
    good = save(tmp_path / "a.jsonl", *RECORDS)

    with pytest.raises(InputError, match="Check the path"):
        read([good, path if "://" in path else tmp_path / path])


class Trickle(io.RawIOBase):
    def __init__(self, content):
        self.content = io.BytesIO(content)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self.content.readinto(memoryview(buffer)[:1])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", ["exchange", "usage.csv"])
def test_standard_input_may_come_a_byte_at_a_time(monkeypatch, name, pack):
    pipe = io.BufferedReader(Trickle(pack(TEXTS[name].encode())))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))

    assert turns(read(["-"])) == TURNS


def test_a_store_is_read_by_folder_glob_or_name(tmp_path):
    root = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe(f"{root}/a/1.gz", gzip.compress(TEXTS["exchange"].encode()))

    for paths in ([root], [f"{root}/**/*.gz"], [f"{root}/a/1.gz", root]):
        assert turns(read(paths)) == TURNS


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("piece_bytes", [300, 1000, 4096])
def test_ranges_of_a_file_give_the_calls_and_lines_of_the_whole(
    tmp_path, monkeypatch, piece_bytes, scheme
):
    texts = [json.dumps(exchange(TURNS[0]._replace(time=time))) for time in range(60)]
    texts[20:23] = ["noise", "", texts[22][:50]]
    texts[40] = json.dumps(json.loads(texts[40]), indent=1)
    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(texts))
    whole = read([f"{scheme}{path}"])
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    monkeypatch.setattr("coldspot.logs.PIECE_BYTES", piece_bytes)

    ranged = read([f"{scheme}{path}"])

    assert [(c.line, c.time) for c in ranged.calls] == [(c.line, c.time) for c in whole.calls]
    assert (len(ranged.calls), ranged.skipped_records, ranged.warnings) == (57, 2, whole.warnings)
    assert len(pieces_to_read(find_files([f"{scheme}{path}"], Notes()))) > 2
