"""Each view of a log in batches is that of the log in memory."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

from coldspot.cli import app
from coldspot.render import explain
from tests.scale.test_cut import chats
from tests.support.batches import in_batches, rounded
from tests.support.command import coldspot_json
from tests.support.traffic import write_log

BATCH_BYTES = 12_000


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Only one of the two teams, and so only some batches, have the label `Release`."""
    teams = [
        ({"team": "search"}, chats(12, every=7_000, markers="none", app=1)),
        ({"team": "sales", "Release": "2"}, chats(12, every=7_000, start=9, pause=600, app=2)),
        ({"team": "docs"}, chats(3, turns=1, start=50, app=3)),
    ]
    traffic = [replace(r, line=r.line | {"labels": labels}) for labels, own in teams for r in own]
    return write_log(tmp_path_factory.mktemp("log") / "log.jsonl", traffic, bodies=False)


def printed(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stdout, result.stderr


@pytest.mark.parametrize("command", ["report", "explain"])
@pytest.mark.parametrize(
    "flags", ["", "--where release=2", "--where app=search", "--since 2026-12-15"]
)
def test_a_filter_gives_the_same_result(log, command, flags):
    arguments = command, log, *flags.split()

    cut = in_batches(*arguments, batch_bytes=BATCH_BYTES)

    assert rounded(cut) == rounded(coldspot_json(*arguments))


@pytest.mark.parametrize(
    "words",
    [
        "report --by app",
        "report --by release --format markdown",
        "report --by colour",
        "report --where team=nobody",
        "report --since 2030-01-01",
        "explain",
    ],
)
def test_the_same_is_printed(log, words):
    arguments = *words.split(), log

    assert in_batches(*arguments, batch_bytes=BATCH_BYTES, run=printed) == printed(*arguments)


def test_the_page_can_be_drawn(log):
    arguments = "report", log, "--format", "html", "--by", "app"

    status, page, _ = in_batches(*arguments, batch_bytes=BATCH_BYTES, run=printed)

    assert (status, "search" in page, "sales" in page) == (0, True, True)


def test_explain_lists_every_call_in_order_across_its_pages(log, monkeypatch):
    monkeypatch.setattr(explain, "PAGE", 4)

    calls = in_batches("explain", log, batch_bytes=BATCH_BYTES)["calls"]

    assert [call["id"] for call in calls] == [f"call-{number}" for number in range(75)]
    assert list(dict.fromkeys(call["conversation"] for call in calls)) == list(range(1, 28))


@pytest.mark.parametrize(("longest", "tables"), [(3, 25), (2, 50)])
def test_a_long_conversation_is_printed_in_several_tables(log, longest, tables, monkeypatch):
    monkeypatch.setattr(explain, "LONGEST_TABLE", longest)

    assert printed("explain", log)[1].count("line UTC") == tables
