"""Seconds saved, against a server whose speed the test knows."""

import re
from random import Random
from statistics import median, quantiles

import numpy as np
import pytest
from click.testing import CliRunner

from coldspot.cli import app
from coldspot.views.prefill import Timings, fit_prefill
from tests.support.batches import in_batches
from tests.support.command import coldspot_json
from tests.support.traffic import agent_loop, exchanges, write_lines


def linear(computed, read):
    return 0.3 + computed / 5_000


def with_attention(computed, read):
    return 0.05 + computed / 20_000 + computed * (read + computed / 2) / 10**8


def only_a_header(computed, read):
    return 0.2


def by_size_alone(computed, read):
    return linear(computed + read, 0)


def talks(faulty, healthy=0):
    traffic = []
    for at in range(faulty + healthy):
        stamp = "system" if at < faulty else None
        traffic += agent_loop(10, timestamp=stamp, seed=at, app=bool(stamp), start=at * 1000)
    return traffic


def counts(line):
    usage = line["response"]["usage"]
    computed = usage["input_tokens"] + usage["cache_creation_input_tokens"]
    return computed, usage["cache_read_input_tokens"]


def timed(traffic, speed, seed=0, writing=0.0):
    """With noise of a twentieth, and one call in twenty stalled. `writing` is for each token."""
    draw, lines = Random(seed), list(exchanges(traffic))
    for at, line in enumerate(lines):
        output = line["response"]["usage"]["output_tokens"] = draw.randint(20, 400)
        seconds = (speed(*counts(line)) + writing * output) * draw.lognormvariate(0, 0.05)
        line["first_byte_ms"] = 1000 * (seconds + 12 * (at % 20 == 13))
        line["labels"] = {"region": str(at % 2)}
    return lines


def really_saved(speed, faulty):
    """In each call of the faulty conversations, against its twin that has no clock."""
    pairs = zip(exchanges(talks(faulty)), exchanges(talks(0, faulty)), strict=True)
    return [speed(*counts(was)) - speed(*counts(now)) for was, now in pairs]


@pytest.mark.parametrize("healthy", [0, 2])
@pytest.mark.parametrize(("speed", "writing"), [(linear, 0), (linear, 0.01), (with_attention, 0)])
def test_the_seconds_are_those_that_the_fixed_twin_saves(tmp_path, speed, writing, healthy):
    log = write_lines(tmp_path / "log", timed(talks(3, healthy), speed, writing=writing))
    saved = really_saved(speed, 3)

    report = coldspot_json("report", log, "--by", "region")

    [finding] = (each for each in report["findings"] if each["cause"] == "volatile_text")
    assert finding["saving_seconds"] == pytest.approx(sum(saved), rel=0.15)
    assert finding["sooner_seconds"] == pytest.approx(median(s for s in saved if s > 0.1), rel=0.15)
    of_groups = sum(group["totals"]["saving_seconds"] for group in report["groups"])
    assert of_groups == pytest.approx(report["totals"]["saving_seconds"])


def test_fix_gives_the_seconds_of_the_fixes_that_it_makes(tmp_path):
    log = write_lines(tmp_path / "log", timed(talks(3, 2), with_attention))

    result = coldspot_json("fix", log, "--risk", "review")

    assert result["saving_seconds"] == pytest.approx(sum(really_saved(with_attention, 3)), rel=0.15)
    assert [fix["saving_seconds"] for fix in result["fixes"]] == [result["saving_seconds"]]


@pytest.mark.parametrize("speed", [only_a_header, by_size_alone])
def test_timings_that_do_not_follow_the_cache_promise_no_seconds(tmp_path, speed):
    report = coldspot_json("report", write_lines(tmp_path / "log", timed(talks(2, 2), speed)))

    assert report["totals"]["saving_tokens"] > 0
    assert {each["saving_seconds"] for each in (report["totals"], *report["findings"])} == {None}


@pytest.mark.parametrize(
    "told",
    [
        lambda seconds: {"timings": {"prompt_ms": seconds * 1e3}},
        lambda seconds: {"metrics": {"time_to_first_token_ms": seconds * 1e3}},
        lambda seconds: {"prompt_eval_duration": round(seconds * 1e9)},
    ],
)
def test_a_servers_own_clock_outranks_the_first_byte(tmp_path, told):
    lines = timed(talks(1), only_a_header)
    for line in lines:
        line["response"] |= told(linear(*counts(line)))

    totals = coldspot_json("report", write_lines(tmp_path / "log", lines))["totals"]

    assert totals["saving_seconds"] == pytest.approx(sum(really_saved(linear, 1)), rel=0.03)


def test_a_cut_log_has_the_same_seconds(tmp_path):
    log = write_lines(tmp_path / "log", timed(talks(3, 2), linear))

    whole, cut = coldspot_json("report", log)["totals"], in_batches("report", log)["totals"]

    assert cut["saving_seconds"] == pytest.approx(whole["saving_seconds"], rel=0.001)
    assert cut["wait_p95_seconds"] == whole["wait_p95_seconds"] > 0


def test_the_text_says_how_much_sooner_and_compare_what_was_measured(tmp_path):
    sides = timed(talks(2), linear), timed(talks(0, 2), linear)
    before, after = (str(write_lines(tmp_path / str(at), s)) for at, s in enumerate(sides))
    was, now = ([line["first_byte_ms"] / 1000 for line in side] for side in sides)

    reported, compared = (
        " ".join(CliRunner().invoke(app, arguments).stdout.split())
        for arguments in (["report", before], ["compare", before, after])
    )

    assert re.search(r"A typical call of these would start 2\.\d s sooner", reported)
    assert f"First token, median {median(was):.1f} s {1000 * median(now):.0f} ms" in compared
    assert coldspot_json("compare", before, after)["after"]["wait_p95_seconds"] == pytest.approx(
        quantiles(now, n=20, method="inclusive")[-1]
    )


def test_a_fit_that_misjudges_the_slow_calls_promises_nothing():
    """The wait jumps at one size, so no rate for each token is true."""
    computed = np.linspace(100, 10_000, 200)
    seconds = np.where(computed > 5000, 1.0, 0.1) + np.arange(200) % 7 / 1000

    assert fit_prefill(Timings(computed, 0 * computed, 0 * computed, seconds)) is None


def test_a_term_that_only_fits_the_noise_is_left_out():
    draw = np.random.default_rng(0)
    for computed, read in draw.uniform(100, 5000, (10, 2, 40)):
        seconds = linear(computed, read) * draw.lognormal(0, 0.05, 40)

        assert fit_prefill(Timings(computed, read, 0 * read, seconds)).more_per_position == 0


def test_a_log_that_times_only_some_calls_has_no_median(tmp_path):
    lines = timed(talks(1), linear)
    for line in lines[5:]:
        del line["first_byte_ms"]

    totals = coldspot_json("report", write_lines(tmp_path / "log", lines))["totals"]

    assert totals["wait_median_seconds"] is totals["wait_p95_seconds"] is None


@pytest.mark.parametrize(
    ("fields", "is_said"),
    [({}, True), ({"url": "https://openrouter.ai/api/v1/messages"}, False)],
)
def test_more_traffic_fits_where_reads_spare_the_rate_limit(tmp_path, fields, is_said):
    faulty, fixed = list(exchanges(talks(1))), exchanges(talks(0, 1))
    gain = sum(counts(line)[0] for line in faulty) / sum(counts(line)[0] for line in fixed)

    report = coldspot_json("report", write_lines(tmp_path / "log", (e | fields for e in faulty)))

    said = re.findall(r"up to ([\d.]+) times this traffic", " ".join(report["notes"]))
    assert report["findings"]
    assert list(map(float, said)) == [pytest.approx(gain, rel=0.05)] * is_said
