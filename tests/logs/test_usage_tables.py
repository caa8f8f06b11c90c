"""Token counts without text: a CSV of calls, and the providers' aggregated exports."""

import pytest

from coldspot.model.calls import InputError, Usage
from tests.logs.samples import NOON, iso, lines

HEADER = "model,prompt_tokens,completion_tokens"
DAY = 86_400


def test_a_row_tells_all_about_its_call(log_of):
    key = "sk-ant-0123456789abcdefWXYZ"
    [call] = log_of(
        f"{HEADER},cached_tokens,cache_write_tokens,ts,provider,request_id,session_id,prefix_hash,"
        "Team,api_key,latency_ms,prompt\n"
        f"m,100,9,60,30,{iso(NOON)},Anthropic,r,s,h,red,{key},120,private\n"
    ).calls

    assert (call.usage, call.time, call.line) == (Usage(10, 60, 30, output=9), NOON, 2)
    assert (call.route.provider, call.id, call.session) == ("anthropic", "r", "s")
    assert (call.clues.prefix_hash, call.labels) == ("h", {"team": "red", "api_key": "sk-…WXYZ"})


@pytest.mark.parametrize(
    ("columns", "uncached"),
    [
        ("prompt_tokens,cached_tokens", 40),
        ("input_tokens,cached_input_tokens", 40),
        ("prompt_tokens,cache_read_input_tokens", 40),
        ("input_tokens,cache_read_input_tokens", 100),
    ],
)
def test_the_input_holds_the_cache_unless_the_names_are_anthropics(log_of, columns, uncached):
    [call] = log_of(f"model,output_tokens,{columns}\nm,9,100,60\n").calls

    assert call.usage == Usage(uncached, 60, output=9)


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("tokens_prompt,tokens_cached,tokens_cache_write,tokens_completion", "100,60,30,9"),
        ("Tokens In,Cache Hit Tokens,Cache Write,Tokens Out", "100,60,30,9"),
        (
            "promptTokenCount,cachedContentTokenCount,cacheWrites,candidatesTokenCount",
            "100,60,30,9",
        ),
        ("inputTokens,cacheReadInputTokens,cacheWriteInputTokens,outputTokens", "10,60,30,9"),
        ("uncached_input_tokens,cache_read,cache_creation_tokens,output_tokens", "10,60,30,9"),
        (
            "usage.prompt_tokens,usage.prompt_tokens_details.cached_tokens,"
            "usage.prompt_tokens_details.cache_write_tokens,usage.completion_tokens",
            "100,60,30,9",
        ),
        (
            "gen_ai.usage.input_tokens,gen_ai.usage.cache_read.input_tokens,"
            "gen_ai.usage.cache_creation.input_tokens,gen_ai.usage.output_tokens",
            "100,60,30,9",
        ),
        (
            "max_output_tokens,cached_tokens_cost,cache_read_rate,total_tokens,finish_reason,"
            "span_id,turn,total_input_tokens,cached_prompt_tokens,cache_write_tokens,output_tokens",
            "999,0.5,0.6,109,stop,a1,3,100,60,30,9",
        ),
    ],
)
def test_counts_are_found_under_any_ordinary_name(log_of, columns, cells):
    [call] = log_of(f"model,{columns}\nm,{cells}\n").calls

    assert (call.usage, call.labels) == (Usage(10, 60, 30, output=9), {})


def test_writes_may_have_a_column_for_each_lifetime(log_of):
    log = log_of(f"{HEADER},cache_write_5m_tokens,cache_write_1h_tokens\nm,100,9,10,20\n")

    assert log.calls[0].usage == Usage(70, 0, 30, 20, 9, cache_known=True)


def test_many_inputs_below_their_cached_part_show_that_a_model_counts_it_apart(log_of):
    rows = "claude,5,1,60\n" * 3 + "claude,100,1,60\n" + "gpt,100,1,60\n" * 5 + "gpt,5,1,60\n"

    log = log_of(f"model,input_tokens,output_tokens,cache_read_tokens\n{rows}")

    assert [call.usage.uncached for call in log.calls] == [5, 5, 5, 100, *[40] * 5]
    assert ":11: skipped" in log.warnings[0]
    assert "claude is read as without its cached part" in log.warnings[1]


def test_a_row_that_counts_its_requests_is_a_total(log_of):
    day, single = log_of(f"{HEADER},requests\nm,5000000000,9,700\nm,5,1,1\n").calls

    assert (day.clues.bucket, day.clues.requests, single.clues.bucket) == (True, 700, False)


def test_a_blank_cache_count_is_unknown_and_a_zero_is_known(log_of):
    calls = log_of(f"{HEADER},cached_tokens\nm,5,1,\nm,5,1,n/a\nm,5,1,0\n").calls

    assert [call.usage.cache_known for call in calls] == [False, False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model,prompt_tokens\nm,5\n", "no column completion_tokens"),
        (f"{HEADER},Model\nm,5,1,n\n", "column model is there twice"),
        (f"{HEADER}\n", r"no billed call in this log \(usage CSV"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(log_of, text, message):
    with pytest.raises(InputError, match=message):
        log_of(text)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("m,-5,1,0,", "negative"),
        ("m,5,1,6,", "exceeds the input"),
        ("m,5000000000,1,0,", "impossibly large"),
        ("m,5.5,1,0,", "whole number"),
        ("m,1.23E+05,1,0,", "whole number"),
        ("m,#REF!,1,0,", "whole number"),
        (",5,1,0,", "empty"),
        ("m,5,1,0,noon", "time is not readable"),
        ("m,5,1,0,1.79E+09", "rounded"),
        ("m,5,000,1,0,1", "too many cells"),
        ('"m,5,1,0,', "stray quote"),
    ],
)
def test_a_bad_row_is_skipped_with_its_line_and_reason(log_of, row, reason):
    log = log_of(f"{HEADER},cached_tokens,ts\nm,5,1,0,\n{row}\nm,7,1,0,\n")

    assert ([call.line for call in log.calls], log.skipped_records) == ([2, 4], 1)
    assert ":3: skipped" in log.warnings[0]
    assert reason in log.warnings[0]


def test_a_row_of_totals_is_no_call(log_of):
    log = log_of(f"{HEADER}\nm,5,1\nm,7,1\nTotal,12,2\n")

    assert (len(log.calls), log.skipped_records) == (2, 0)
    assert "totals" in log.warnings[0]


@pytest.mark.parametrize(
    ("dates", "days", "warning"),
    [
        (("03/11/2026 12:00", "14/11/2026 12:00"), [-11, 0], None),
        (("11/03/2026 12:00", "11/14/2026 12:00"), [-11, 0], None),
        (("03-11-2026 12:00", "14-11-2026 12:00"), [-11, 0], None),
        (("03/11/2026 12:00", "04/11/2026 12:00"), [-11, -10], "read as day/month"),
        (("46340.5", "46341.5"), [0, 1], None),
    ],
)
def test_the_whole_file_decides_how_its_dates_are_read(log_of, dates, days, warning):
    log = log_of(f"{HEADER},ts\n" + "".join(f"m,5,1,{date}\n" for date in dates))

    assert [(call.time - NOON) / DAY for call in log.calls] == days
    assert [warning in line for line in log.warnings] == ([True] if warning else [])


def test_a_date_and_a_time_may_have_a_column_each(log_of):
    [call] = log_of(f"{HEADER},Date,Time\nm,5,1,2026-11-14,12:00:00\n").calls

    assert call.time == NOON


def test_outside_a_usage_table_an_ambiguous_date_is_refused(log_of):
    response = {"model": "m", "usage": {"input_tokens": 5}}
    dates = ("03/11/2026 12:00", "03.11.2026 12:00")

    log = log_of(lines({"timestamp": date, "response": response} for date in dates))

    assert [call.time for call in log.calls] == [NOON - 11 * DAY]
    assert "could be the month" in log.warnings[0]


def test_anthropics_export_is_exclusive_and_tells_the_terms(log_of):
    result = {
        "uncached_input_tokens": 10,
        "cache_read_input_tokens": 6_000_000_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20},
        "output_tokens": 9,
        "model": None,
        "api_key_id": "k",
        "workspace_id": "w",
        "service_tier": "batch",
        "context_window": "200k-1M",
    }
    page = {"data": [{"starting_at": iso(NOON), "results": [result]}], "has_more": True}

    log = log_of(lines([page]))

    [call] = log.calls
    assert call.usage == Usage(10, 6_000_000_000, 30, 20, 9)
    assert (call.clues.bucket, call.clues.long_context, call.route.tier) == (True, True, "batch")
    assert call.labels == {"key": "k", "workspace": "w"}
    assert "more pages" in log.warnings[0]


def test_openais_export_is_inclusive_and_has_blank_rows_for_idle_days(log_of):
    log = log_of(
        "start_time,project_id,num_model_requests,input_tokens,input_cached_tokens,"
        "input_cache_write_tokens,output_tokens\n"
        f"{NOON - DAY},,,,,,\n{NOON},p,7.0,100.0,60.0,30,9\n"
    )

    [call] = log.calls
    assert (call.usage, call.clues.requests) == (Usage(10, 60, 30, output=9), 7)
    assert (call.time, call.labels, log.warnings) == (NOON, {"project": "p"}, [])


def test_a_cost_export_is_told_from_a_usage_export(log_of):
    with pytest.raises(InputError, match="export usage, not cost"):
        log_of(lines([{"data": [{"start_time": NOON, "results": [{"amount": {"value": 1}}]}]}]))
