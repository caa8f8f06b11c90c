"""OpenCode's SQLite store and the export of its version 2."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from coldspot.logs import read
from coldspot.model.calls import InputError
from tests.logs.samples import NOON, TURNS, lines, opencode, opencode_2, save, turns
from tests.logs.test_mutations import JUNK

FIRST, SECOND, THIRD = TURNS
SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE session (id, parent_id, directory, version, time_created);
CREATE TABLE message (id, session_id, data);
INSERT INTO session VALUES ('s', NULL, '/home/me/shop', '1.2.15', 0);
"""
VERSION_2 = """
CREATE TABLE session_v2 AS SELECT * FROM session;
CREATE TABLE session_message (id, session_id, type, data);
"""


@pytest.fixture
def path(tmp_path):
    (folder := tmp_path / "open code #1?").mkdir()
    return folder / "opencode.db"


@pytest.fixture
def store(path):
    """The running agent's own connection."""
    with closing(sqlite3.connect(path, isolation_level=None)) as store:
        store.executescript(SCHEMA)
        yield store


def add(store, *added, session="s"):
    for turn in added:
        data = opencode(turn, id=None, sessionID=None)
        row = (f"{session}{turn.id}", session, json.dumps(data))
        store.execute("INSERT INTO message VALUES (?, ?, ?)", row)


def add_2(store, id, kind, data):
    store.execute("INSERT INTO session_message VALUES (?, 's', ?, ?)", (id, kind, json.dumps(data)))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if "shm" not in file.name}


def test_a_running_agents_store_is_read_with_its_log_and_not_disturbed(store, path):
    add(store, FIRST, SECOND)
    store.execute("BEGIN IMMEDIATE")
    add(store, THIRD)
    before = contents(path.parent)

    log = read([path.parent])

    assert (turns(log), log.warnings) == ([FIRST, SECOND], [])
    assert contents(path.parent) == before
    store.execute("COMMIT")
    assert turns(read([path])) == TURNS


def test_a_closed_store_is_left_with_no_file_beside_it(store, path):
    add(store, *TURNS)
    store.close()

    log = read([path])

    assert turns(log) == TURNS
    assert log.calls[0].labels == {"project": "shop", "version": "1.2.15"}
    assert list(path.parent.iterdir()) == [path]


def test_a_copy_of_the_store_and_its_log_is_read_whole_and_not_changed(store, path, tmp_path):
    add(store, *TURNS)
    copy = shutil.copytree(path.parent, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    before = contents(copy)

    assert turns(read([copy])) == TURNS
    assert (contents(copy), len(list(copy.iterdir()))) == (before, 2)


def test_a_compressed_store_is_read_under_any_name(store, path, log_of):
    add(store, *TURNS)
    store.close()

    assert turns(log_of(gzip.compress(path.read_bytes()))) == TURNS


def test_an_archive_of_the_store_and_its_log_is_read_whole(store, path, tmp_path):
    add(store, *TURNS)

    assert turns(read([shutil.make_archive(tmp_path / "saved", "gztar", path.parent)])) == TURNS


def test_version_2s_rows_replace_the_stale_ones(store, path):
    store.executescript(VERSION_2)
    add(store, FIRST, SECOND._replace(output=9999))
    add_2(store, f"s{SECOND.id}", "assistant", opencode_2(SECOND)["messages"][0])
    add_2(store, "switch", "model-switched", {"model": {"id": "other"}})
    add_2(store, "summary", "compaction", {"time": {"created": (SECOND.time + 9) * 1000}})
    add_2(store, "last", "assistant", opencode_2(THIRD)["messages"][0])
    add_2(store, "running", "assistant", {"time": {"created": (THIRD.time + 9) * 1000}})

    log = read([path])

    assert (turns(log), log.warnings) == (TURNS, [])
    assert [call.time for call in log.calls if call.clues.compacted] == [THIRD.time]


def test_a_fork_adds_only_its_own_calls(store, path):
    forked = (SECOND.time + 1) * 1000
    store.execute("INSERT INTO session VALUES ('fork', NULL, '', '', ?)", (forked,))
    add(store, *TURNS, session="fork")
    add(store, FIRST, SECOND)

    assert turns(read([path])) == TURNS


def test_a_child_session_is_a_sub_agent(store, path):
    store.execute("INSERT INTO session VALUES ('child', 's', '', '', ?)", (NOON * 1000,))
    add(store, FIRST)
    add(store, SECOND, session="child")

    _, inner = read([path]).calls

    assert (inner.session, inner.parent, inner.labels) == ("child", "", {"agent": "subagent"})


def test_the_store_and_the_older_files_overlap(store, path):
    add(store, *TURNS)
    save(path.parent / "storage/message/s/1.json", opencode(FIRST, id=f"s{FIRST.id}"))

    assert turns(read([path.parent])) == TURNS


def test_a_damaged_row_is_named_and_costs_no_other(store, path):
    add(store, *TURNS)
    for junk in [None, 7, b"\xff", '{"cut', *map(json.dumps, JUNK[1:])]:
        store.execute("UPDATE message SET data = ? WHERE rowid = 2", (junk,))
        log = read([path])
        assert turns(log) == [FIRST, THIRD], junk
        assert "opencode.db:2: skipped" in log.warnings[0]


def test_a_damaged_store_and_another_programs_are_refused_with_the_reason(store, path, log_of):
    store.execute("DROP TABLE message")
    store.close()

    with pytest.raises(InputError, match="not OpenCode's"):
        read([path])
    with pytest.raises(InputError, match="damaged"):
        log_of(path.read_bytes()[:4096])


def test_an_export_from_the_api_gives_its_session_and_not_its_sum(log_of):
    export = opencode_2(FIRST, agent="build")
    export["info"] |= {"location": {"directory": "/a/shop"}, "tokens": {"input": 9, "output": 9}}

    log = log_of(lines([{"data": export}]))

    assert turns(log) == [FIRST]
    assert (log.calls[0].session, log.calls[0].labels) == (
        "s",
        {"project": "shop", "agent": "build"},
    )
