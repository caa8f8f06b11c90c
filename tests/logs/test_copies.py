"""One call in two files counts once, and two calls that look alike stay two."""

import gzip
import pickle
import subprocess
import sys

import pytest

from coldspot.logs import read
from coldspot.logs.copies import find_copies, key_of
from tests.logs.samples import (
    CSV,
    JSON,
    TEXTS,
    TURNS,
    anthropic_usage,
    cassette,
    claude_code,
    exchange,
    litellm,
    request,
    response,
    save,
    table,
    turns,
)

FIRST, SECOND, THIRD = TURNS


@pytest.fixture
def log_of_files(tmp_path):
    """Reads a folder with one file for each list of records."""

    def log_of_files(*files):
        for number, records in enumerate(files):
            save(tmp_path / f"{number}.jsonl", *records)
        return read([tmp_path])

    return log_of_files


@pytest.mark.parametrize("name", TEXTS)
def test_a_log_beside_its_own_gzip_counts_once(tmp_path, name):
    (tmp_path / "log").write_text(TEXTS[name])
    (tmp_path / "copy.gz").write_bytes(gzip.compress(TEXTS[name].encode()))

    log = read([tmp_path])

    assert turns(log) == TURNS
    assert any(warning.startswith("3 duplicate record(s) merged") for warning in log.warnings)


@pytest.mark.parametrize("name", CSV)
def test_exports_that_overlap_count_each_row_once_and_say_so(tmp_path, name):
    header, *rows = CSV[name]
    (tmp_path / "monday.csv").write_text(table([header, *rows[:2]]))
    (tmp_path / "week.csv").write_text(table([header, *rows[1:]]))

    log = read([tmp_path])

    assert turns(log) == TURNS
    [warning] = log.warnings
    assert warning.startswith("1 duplicate record(s) merged")


@pytest.mark.parametrize("order", [1, -1])
def test_a_proxys_log_beside_the_transcript_gives_bodies_and_both_labels(log_of_files, order):
    proxied = [exchange(turn) | {"labels": {"team": "shop"}} for turn in TURNS]
    transcript = [claude_code(turn._replace(output=1), gitBranch="main") for turn in TURNS]

    log = log_of_files(*[proxied, transcript][::order])

    assert turns(log) == TURNS
    assert all(call.prompt for call in log.calls)
    assert {(c.labels["team"], c.labels["branch"]) for c in log.calls} == {("shop", "main")}


def test_a_gateways_request_id_matches_the_id_of_the_response(log_of_files):
    assert turns(log_of_files(map(litellm, TURNS), [exchange(SECOND)])) == TURNS


def test_every_line_of_one_exchange_log_is_a_call(log_of_files):
    assert turns(log_of_files([exchange(FIRST)] * 3, [exchange(FIRST)] * 2)) == [FIRST] * 3


def test_a_lines_own_id_joins_nothing(log_of_files):
    usage = {"model": "gpt-5", "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    files = [[{"id": "1", "timestamp": turn.time, "response": usage}] for turn in TURNS]

    assert len(log_of_files(*files).calls) == 3


@pytest.mark.parametrize(
    "other",
    [
        {"response": response(FIRST._replace(uncached=7))},
        {"response": response(FIRST._replace(output=7))},
        {"request": request(SECOND)},
    ],
)
def test_one_id_with_other_usage_or_another_request_is_another_call(log_of_files, other):
    assert len(log_of_files([exchange(FIRST)], [exchange(FIRST) | other]).calls) == 2


@pytest.mark.parametrize(("second", "calls"), [(TURNS, 3), (TURNS[:2], 5)])
def test_records_with_no_id_or_time_merge_only_as_whole_files(log_of_files, second, calls):
    assert len(log_of_files(map(request, TURNS), map(request, second)).calls) == calls


def test_different_cassettes_stay_apart(log_of_files):
    assert len(log_of_files([cassette(FIRST, SECOND)], [cassette(FIRST, THIRD)]).calls) == 4


def test_a_bucket_that_was_still_filling_gives_way_to_the_later_export(log_of_files):
    earlier = map(anthropic_usage, [FIRST, SECOND._replace(read=1)])

    assert turns(log_of_files(earlier, JSON["anthropic_usage"])) == TURNS


def test_the_exports_of_two_accounts_both_count(log_of_files):
    others = [turn._replace(uncached=1) for turn in TURNS]

    log = log_of_files(map(anthropic_usage, others), JSON["anthropic_usage"])

    assert turns(log) == sorted(TURNS + others)
    assert "both are counted" in log.warnings[0]


def test_copies_are_found_from_keys_that_another_process_made(tmp_path):
    here = save(tmp_path / "a.jsonl", *map(request, TURNS))
    there = save(tmp_path / "b.jsonl", *map(request, TURNS))
    script = """if True:
        import pickle, sys
        from coldspot.logs import copies, read
        pickle.dump([*map(copies.key_of, read(sys.argv[1:]).calls)], sys.stdout.buffer)
    """
    theirs = pickle.loads(subprocess.check_output([sys.executable, "-c", script, there]))

    assert find_copies([*map(key_of, read([here]).calls), *theirs]) == {3: 0, 4: 1, 5: 2}
