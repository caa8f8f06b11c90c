"""Verdicts on real exchanges, held against the providers' own figures."""

import json
from functools import cache

import pytest

import coldspot
from tests.support.command import coldspot_json

FOLDERS = """anthropic bedrock-converse bedrock-invoke deepseek gemini
    openai-chat openai-responses openrouter"""
HISTORY = ("messages", "input", "contents")


@pytest.fixture
def recordings(shared_data):
    return shared_data / "recordings"


@cache
def explained(path):
    """Each line of the recording, with the keys that `explain` gives its call."""
    calls = {
        call["source"].rpartition(":")[2]: call for call in coldspot_json("explain", path)["calls"]
    }
    lines = path.read_text(encoding="utf-8").splitlines()
    return [json.loads(line) | calls[str(number)] for number, line in enumerate(lines, 1)]


def causes(call):
    return {found["cause"] for found in call["breaks"]}


def whole_input(call):
    return sum(call["observed"][key] for key in ("uncached_input", "cache_read", "cache_write"))


def extends(call, earlier):
    """Whether the request repeats the earlier one in every field, and at most adds turns."""

    def unmarked(holder):
        return {key: value for key, value in holder.items() if key != "cache_control"}

    was, now = (json.loads(json.dumps(c["request"]), object_hook=unmarked) for c in (earlier, call))
    for key in now.keys() & was.keys() & set(HISTORY):
        now[key] = now[key][: len(was[key])]
    return call["url"] == earlier["url"] and json.dumps(was) == json.dumps(now)


def with_repeated_tokens(folder):
    """Each call, and the size of the latest request of the few before it that it extends."""
    for path in sorted(folder.glob("*.jsonl")):
        calls = explained(path)
        for i, call in enumerate(calls):
            before = reversed(calls[max(0, i - 4) : i])
            yield call, next((whole_input(c) for c in before if extends(call, c)), 0)


def test_claude_recordings_are_read_with_exact_totals(recordings):
    fields = (
        "input_tokens",
        "cache_read_input_tokens",
        "cache_creation_input_tokens",
        "output_tokens",
    )
    paths = sorted(recordings.glob("anthropic/*.jsonl"))
    assert len(paths) == 41
    for path in paths:
        for call in explained(path):
            if "api.anthropic.com" in call["url"]:
                billed = [call["response"]["usage"].get(field) or 0 for field in fields]
                names = ("uncached_input", "cache_read", "cache_write", "output")
                assert [call["observed"][name] for name in names] == billed, call["source"]


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("anthropic/braintrust-claude-code-cold", 3, "tools_changed"),
        ("anthropic/ldp-identical-request-missed", 2, "provider_miss"),
        ("openai-chat/ldp-gpt-4o-repeat-missed", 2, "provider_miss"),
        ("openai-chat/dspy-react-text-statistics", 5, "volatile_text"),
        ("bedrock-converse/pydantic-nova-tool-choice-miss", 2, "setting_changed"),
        ("gemini/rig-gemini-system-changed", 2, "volatile_text"),
    ],
)
def test_a_real_fault_is_named(name, line, cause, recordings):
    path = recordings / f"{name}.jsonl"

    assert causes(explained(path)[line - 1]) == {cause}
    assert cause in {finding.cause for finding in coldspot.analyze(path).findings}


@pytest.mark.parametrize("name", ["ellmer-minimum-1023", "ldp-identical-request-missed"])
def test_what_no_client_could_avoid_saves_nothing(name, recordings):
    assert coldspot.analyze(recordings / f"anthropic/{name}.jsonl").totals.saving_usd == 0


def test_the_billing_line_is_not_blamed(recordings):
    calls = explained(recordings / "anthropic/braintrust-claude-code-warm.jsonl")

    assert "system[0]" not in {found["path"] for call in calls for found in call["breaks"]}


def test_an_agent_that_never_marks(shared_data):
    [finding] = coldspot.analyze(shared_data / "logs/litellm/openhands").findings

    assert finding.cause == "no_marker"
    assert finding.saving_usd > 0


@pytest.mark.parametrize("folder", FOLDERS.split())
def test_no_call_served_in_full_has_a_break(folder, recordings):
    served = []
    for call, repeated in with_repeated_tokens(recordings / folder):
        # Claude leaves a few tokens behind the marker; the others round down to steps of 128.
        slack = 30 if "claude" in call["model"] else 256
        if call["observed"]["cache_read"] > max(0, (repeated or whole_input(call)) - slack):
            served.append(call)

    assert served
    assert [(call["source"], causes(call)) for call in served if call["breaks"]] == []


@pytest.mark.parametrize("folder", ["openai-chat", "openai-responses"])
def test_openai_missing_an_intact_prefix_is_never_the_users_fault(folder, recordings):
    missed = [
        call
        for call, repeated in with_repeated_tokens(recordings / folder)
        if repeated >= 1152 and not call["observed"]["cache_read"]
        if "pro-mode" not in call["source"]  # Its counts hold hidden passes, not the prompt.
    ]

    assert missed
    assert [(c["source"], causes(c)) for c in missed if causes(c) != {"provider_miss"}] == []
