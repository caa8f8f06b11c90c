"""Input that could pass for something else gives the right total, or a warning."""

import pytest

from coldspot.logs import read
from coldspot.model.calls import InputError
from tests.logs.samples import (
    CSV,
    HEADERS,
    JSON,
    TURNS,
    exchange,
    langfuse,
    langsmith,
    lines,
    litellm,
    pi,
    request,
    save,
    table,
    turns,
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
    [(pi, {"type": "mesage"}), (langfuse, {"type": "GENRATION"}), (langsmith, {"run_type": "lm"})],
)
def test_a_mistyped_record_with_usage_is_named(log_of, record, typo):
    records = [*HEADERS.get(record, ()), record(FIRST), record(SECOND) | typo]

    log = log_of(lines(records))

    assert (turns(log), log.skipped_records) == ([FIRST], 1)
    assert f"log:{len(records)}: skipped" in log.warnings[0]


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
