"""Input that could pass for something else gives the right total, or a warning."""

import pytest

from coldspot.logs import read
from coldspot.model.calls import InputError, Usage
from tests.logs.samples import (
    CSV,
    HEADERS,
    JSON,
    TURNS,
    cline,
    codex,
    exchange,
    inspect_ai,
    inspect_event,
    langfuse,
    langsmith,
    lines,
    litellm,
    pi,
    request,
    save,
    table,
    turns,
    usage_row,
)

FIRST, SECOND, THIRD = TURNS


@pytest.mark.parametrize("name", CSV)
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_joined_exports_are_each_read_by_their_own_header(log_of, name, start):
    header, *rows = CSV[name]
    second = table([row[::-1] for row in (header, *rows[1:])], delimiter=";")

    log = log_of(table([header, rows[0]]) + start + second)

    assert (turns(log), log.warnings) == (TURNS, [])


@pytest.mark.parametrize(
    ("path", "is_call"),
    [
        ("/embedded/chat", True),
        ("/embed-team/v1/messages", True),
        ("/images/v1/chat/completions", True),
        ("/v1/embeddings", False),
        ("/v2/embed", False),
        ("/v1beta/models/gemini-embedding-001:batchEmbedContents", False),
        ("/model/amazon.titan-embed-text-v2:0/invoke", False),
        ("/v1/messages/count_tokens", False),
    ],
)
def test_only_the_endpoint_or_the_model_tells_of_another_job(log_of, path, is_call):
    other = exchange(SECOND) | {"url": f"https://gateway.example.com{path}"}

    assert turns(log_of(lines([exchange(FIRST), other]))) == TURNS[: 1 + is_call]


@pytest.mark.parametrize("status", [529, "529 Overloaded", "timeout", "Rate limited", "cancelled"])
def test_a_failure_is_not_billed_however_it_is_spelled(log_of, status):
    failure = {"request": request(SECOND), "status": status}

    assert turns(log_of(lines([exchange(FIRST), failure]))) == [FIRST]


@pytest.mark.parametrize(
    "status",
    [
        *("http_500", "5xx", "Too Many Requests", "bad_gateway", "RESOURCE_EXHAUSTED"),
        *("ThrottlingException", "rate-limited", "Unauthorized", "invalid_request", "ERR"),
    ],
)
def test_a_failure_is_not_billed_even_with_counts(log_of, status):
    failure = exchange(SECOND) | {"status": status}

    assert turns(log_of(lines([exchange(FIRST), failure]))) == [FIRST]


@pytest.mark.parametrize(
    "status",
    [200, "200 OK", "2xx", "Success", "cancelled", "interrupted", "token_limit", "NO_ERROR"],
)
def test_a_reply_with_usage_is_billed_unless_it_failed(log_of, status):
    assert turns(log_of(lines([exchange(FIRST) | {"status": status}]))) == [FIRST]


@pytest.mark.parametrize(
    ("record", "typo"),
    [
        (pi, {"type": "mesage"}),
        (langfuse, {"type": "GENRATION"}),
        (langsmith, {"run_type": "lm"}),
        (cline, {"say": "api_req_startd"}),
        (codex, {"type": "token_usage_recrod", "payload": {"usage": {"input_tokens": 9}}}),
    ],
)
def test_a_mistyped_record_with_usage_is_named(log_of, record, typo):
    records = [*HEADERS.get(record, ()), record(FIRST), record(SECOND) | typo]

    log = log_of(lines(records))

    assert (turns(log), log.skipped_records) == ([FIRST], 1)
    assert f"log:{len(records)}: skipped" in log.warnings[0]


def test_a_mistyped_event_with_usage_is_named(log_of):
    evaluation = inspect_ai(FIRST)
    evaluation["samples"][0]["events"].append(inspect_event(SECOND, event="modle"))

    log = log_of(lines([evaluation]))

    assert (turns(log), log.skipped_records) == ([FIRST], 1)


def test_a_mistyped_run_counts_when_its_usage_comes_in_a_patch(log_of):
    run = langsmith(FIRST)
    patch = {"id": run["id"], "outputs": run.pop("outputs")}
    post = run | {"run_type": "lm"}

    [call] = log_of(lines([{"post": [post], "patch": [patch]}])).calls

    assert call.usage.input == FIRST.input


def test_early_cline_logs_its_counts_when_a_request_finishes(log_of):
    started = cline(FIRST) | {"text": '{"request": "Hi"}'}

    assert turns(log_of(lines([started, cline(FIRST) | {"say": "api_req_finished"}]))) == [FIRST]


ANTHROPIC = {"cache_creation_input_tokens": 30, "cache_read_input_tokens": 20, "input_tokens": 100}
OPENAI = {"prompt_tokens": 150, "prompt_tokens_details": {"cached_tokens": 50, "audio_tokens": 0}}
GEMINI = {"promptTokenCount": 150, "cachedContentTokenCount": 50, "thoughtsTokenCount": 2}
LIFETIMES = {"ephemeral_1h_input_tokens": 10, "ephemeral_5m_input_tokens": 20}


@pytest.mark.parametrize(
    ("fields", "usage"),
    [
        ({"cache_creation": None, **ANTHROPIC, "output_tokens": 7}, Usage(100, 20, 30, 0, 7)),
        ({"cache_creation": LIFETIMES, **ANTHROPIC, "output_tokens": 7}, Usage(100, 20, 30, 10, 7)),
        (
            {f"usage.{name}": n for name, n in (ANTHROPIC | {"output_tokens": 7}).items()},
            Usage(100, 20, 30, 0, 7),
        ),
        (OPENAI | {"completion_tokens": 7}, Usage(100, 50, output=7)),
        (GEMINI | {"candidatesTokenCount": 5}, Usage(100, 50, output=7)),
        (GEMINI | {"outputTokens": 7}, Usage(100, 50, output=7)),
    ],
)
def test_a_providers_usage_spread_into_a_row(log_of, fields, usage):
    [call] = log_of(lines([{"model": "m"} | fields])).calls

    assert call.usage == usage


def test_a_providers_usage_as_langfuses_details(log_of):
    observation = langfuse(FIRST) | {"usageDetails": OPENAI | {"completion_tokens": 7}}

    assert log_of(lines([observation])).calls[0].usage == Usage(100, 50, output=7)


def test_a_cell_that_says_it_is_blank_joins_no_calls(log_of):
    row = usage_row(FIRST) | {"session": "NULL", "task": "n/a", "prefix_hash": "NaN"}

    [call] = log_of(lines([row])).calls

    assert (call.session, call.task, call.clues.prefix_hash) == (None, None, None)


@pytest.mark.parametrize(
    ("column", "cell", "label"),
    [
        ("api_key", "gsk_" + "a1B2" * 10 + "last", "gsk_…last"),
        ("azure_key", "0f" * 14 + "last", "…last"),
        ("api_key", "0f" * 13 + "1last", "0f" * 13 + "1last"),
        ("api_key", "apikey_01Rj2N8SVvo6BePZj99NhmiT", "apikey_01Rj2N8SVvo6BePZj99NhmiT"),
        ("url", "https://me:secret@example.com/v1?key=secret", "https://example.com/v1"),
        ("client_secret", "secret", None),
        ("Cookie", "secret", None),
    ],
)
def test_a_label_shows_no_credential(log_of, column, cell, label):
    [call] = log_of(lines([usage_row(FIRST) | {column: cell}])).calls

    assert list(call.labels.values()) == [label] * bool(label)


PAGES = {
    "LiteLLM": lambda n: {"data": [litellm(TURNS[n])], "page": n + 1, "total_pages": 3},
    "as text": lambda n: {"data": [litellm(TURNS[n])], "page": f"{n + 1}", "total_pages": 3.0},
    "Langfuse": lambda n: {"data": [langfuse(TURNS[n])], "meta": {"page": n + 1, "totalPages": 3}},
    "Langfuse v2": lambda n: {"data": [langfuse(TURNS[n])], "meta": {"cursor": "c" * (2 - n)}},
    "LangSmith": lambda n: {"runs": [langsmith(TURNS[n])], "cursors": {"next": "c" * (2 - n)}},
    "Anthropic": lambda n: JSON["anthropic_usage"][n] | {"has_more": n < 2},
    "OpenAI": lambda n: JSON["openai_usage"][n] | {"has_more": n < 2},
}


@pytest.mark.parametrize("api", PAGES)
def test_a_paged_reply_warns_until_every_page_is_given(tmp_path, api):
    pages = [save(tmp_path / f"{n}.json", PAGES[api](n)) for n in range(3)]

    [warning] = read(pages[:2]).warnings
    whole = read(pages)

    assert "pages are missing" in warning
    assert (turns(whole), whole.warnings) == (TURNS, [])


def test_a_numbered_page_is_missed_in_the_middle_too(log_of):
    [warning] = log_of(lines(map(PAGES["LiteLLM"], [0, 2]))).warnings

    assert "only 2 of 3 pages" in warning


def test_langfuses_default_fields_say_what_to_ask_for(log_of):
    bare = {k: v for k, v in langfuse(FIRST).items() if k not in ("model", "usageDetails")}

    with pytest.raises(InputError, match="fields=core,basic,time,model,usage"):
        log_of(lines([{"data": [bare | {"parentObservationId": None}], "meta": {}}]))


@pytest.mark.parametrize(("charged", "warns"), [(0.05, False), (0.0504, False), (0.0506, True)])
def test_openrouters_own_total_is_held_against_the_counts(log_of, charged, warns):
    header = "generation_id cost_total tokens_prompt tokens_completion model_permaslug"
    row = ["gen-1", charged, 10_000, 500, "anthropic/claude-opus-5.5"]  # $4 and $20 a million

    log = log_of(table([header.split(), row]))

    assert ["cost_total differs" in warning for warning in log.warnings] == [True] * warns
