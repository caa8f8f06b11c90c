"""The public logs against their published totals."""

import csv

import pytest

from coldspot.logs import read


def totals(calls):
    fields = ("uncached", "read", "write", "output")
    return [len(calls), *(sum(getattr(call.usage, name) for call in calls) for name in fields)]


@pytest.fixture(scope="module")
def expected(shared_data):
    with (shared_data / "logs/EXPECTED.tsv").open() as table:
        _, *rows = csv.reader(table, delimiter="\t")
    return {name: list(map(int, counts)) for name, *counts in rows}


def test_every_file_gives_its_totals(shared_data, expected):
    logs = {name: read([shared_data / "logs" / name]) for name in expected}

    assert {name: totals(log.calls) for name, log in logs.items()} == expected
    [the_one_broken_line] = [warning for log in logs.values() for warning in log.warnings]
    assert the_one_broken_line.endswith("5603.jsonl.gz:1837: skipped: broken or cut-off JSON")


@pytest.mark.parametrize("folder", ["claude-code", "codex", "pi"])
def test_an_agents_folder_gives_the_sum_of_its_files(shared_data, expected, folder):
    rows = [counts for name, counts in expected.items() if name.startswith(f"{folder}/")]

    calls = read([shared_data / "logs" / folder]).calls

    assert totals(calls) == [sum(column) for column in zip(*rows, strict=True)]


def test_an_earlier_copy_of_a_chat_adds_nothing(shared_data, expected):
    calls = read([shared_data / "logs/gemini-cli/session-[12].json"]).calls

    assert totals(calls) == expected["gemini-cli/session-1.json"]


@pytest.mark.parametrize("folder", ["more-logs", "new-logs"])
def test_every_sample_of_the_further_formats_gives_its_totals(shared_data, folder):
    with (shared_data / folder / "EXPECTED.tsv").open() as table:
        _, *rows = csv.reader(table, delimiter="\t")
    logs = {name: read([shared_data / folder / name]) for name, *_ in rows}

    for name, *counts in rows:
        assert (totals(logs[name].calls), logs[name].skipped_records) == ([*map(int, counts)], 0), (
            name
        )
        if name.startswith(("claude-bodies", "inspect")):
            assert all(call.prompt.faithful for call in logs[name].calls), name
