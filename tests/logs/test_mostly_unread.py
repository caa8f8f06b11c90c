"""A file of which most records cannot be read gives no calls: the few would mislead."""

import pytest

import coldspot
from coldspot.logs import pieces, read
from coldspot.model.calls import InputError
from tests.logs.samples import CSV, NOON, TURNS, Turn, exchange, har, lines, save, table, turns

BAD = {"response": {"usage": {"input_tokens": "many"}}}


def good(count):
    return [exchange(Turn(NOON + n, 5000, 0, 9)) for n in range(count)]


def one_document(count, bad):
    entries = [har(Turn(NOON + n, 5000, 0, 9))["log"]["entries"][0] for n in range(count)]
    broken = entries[0] | {"startedDateTime": "never"}
    return lines([{"log": {"entries": entries + [broken] * bad}}])


FILES = {
    "lines": lambda count, bad: lines(good(count) + [BAD] * bad),
    "cut lines": lambda count, bad: lines(good(count)) + '{"request": {"mo\n' * bad,
    "one document": one_document,
    "a table": lambda count, bad: table(
        CSV["usage"][:1] + CSV["usage"][1:2] * count + [[*CSV["usage"][1][:-1], "x"]] * bad
    ),
}


@pytest.mark.parametrize("write", FILES.values(), ids=FILES)
def test_half_may_be_bad_and_no_more(log_of, write):
    assert len(log_of(write(20, 20)).calls) == 20
    with pytest.raises(InputError, match="log: not read: 21 of its 41 records cannot be read"):
        log_of(write(20, 21))


def test_a_few_bad_records_cost_no_good_one(log_of):
    assert len(log_of(lines(good(1) + [BAD] * 5)).calls) == 1


def test_a_programs_other_output_is_no_record(log_of):
    assert len(log_of("Retrying\n" * 50 + lines(good(2))).calls) == 2


def test_it_costs_no_other_file(tmp_path):
    save(tmp_path / "bad", *good(2), *[BAD] * 9)
    save(tmp_path / "good", *map(exchange, TURNS))

    log = read([tmp_path])

    assert turns(log) == TURNS
    assert "bad: not read: 9 of its 11 records" in log.warnings[-1]
    assert coldspot.analyze(tmp_path).totals.calls == 3


@pytest.mark.parametrize("limit", ["PIECE_BYTES", "BYTES_HELD"])
def test_a_large_file_is_judged_whole_though_it_is_read_in_parts(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(pieces, limit, 1000)
    half = save(tmp_path / "half", *good(60), *[BAD] * 60)
    most = save(tmp_path / "most", *good(60), *[BAD] * 61)

    assert coldspot.analyze(half).totals.calls == 60
    with pytest.raises(InputError, match="61 of its 121 records cannot be read"):
        coldspot.analyze(most)
