"""An unknown file is told what it looks like, and what it lacks."""

import pytest

from coldspot.model.calls import InputError
from tests.logs.samples import JSON, lines


@pytest.fixture
def refusal(log_of):
    def refusal(content):
        with pytest.raises(InputError) as error:
            log_of(content)
        return str(error.value)

    return refusal


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"%PDF-1.7\n\0", "a PDF"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx"),
        ("<!DOCTYPE html>\n<p>Sign in", "a web page"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("{'model': 'gpt-5'}\n", "json.dumps"),
        (bytes(range(256)), "binary data"),
        ("Started.\nStopped.\n", "text, with no JSON"),
        ("Costs\nDate;Model;USD\n1;gpt-5;2\n", "the columns prompt_tokens, completion_tokens\n"),
        ("a,b\n1,2\n", "the columns model, prompt_tokens, completion_tokens\n"),
        ('{"name": "shop"}', "the keys model, prompt_tokens, completion_tokens\n"),
        ('{"inputTokens": 9, "outputTokens": 1}', "a usage log, it lacks the key model\n"),
        ('{"rows": [{"model": "m", "tokens_in": 9, "tokens_out": 1}]}', "under the key rows"),
        ('{"type": "other", "payload": {}}', "a Codex rollout, but with other values"),
    ],
)
def test_a_refusal_says_what_the_file_looks_like(refusal, content, words):
    assert words in refusal(content)


@pytest.mark.parametrize(
    ("name", "key", "format"),
    [
        ("claude_code", "sessionId", "a Claude Code transcript"),
        ("langfuse", "traceId", "a Langfuse observation"),
        ("langsmith", "run_type", "a LangSmith run"),
        ("usage_row", "model", "a usage log"),
    ],
)
def test_a_log_that_lacks_one_key_is_told_which(refusal, name, key, format):
    records = [{k: v for k, v in record.items() if k != key} for record in JSON[name]]

    message = refusal(lines(records))

    assert f"To be {format}, it lacks the key {key}\n" in message
    assert "HAR" not in message


@pytest.mark.parametrize("content", ['{"hunter2": "hunter2"}', "hunter2,b\nhunter2,2\n"])
def test_a_refusal_quotes_nothing_of_the_file(refusal, content):
    assert "hunter2" not in refusal(content)
