"""Public bug reports, rebuilt as logs, each with the verdict and the saving that it should get."""

import pytest
from pytest import approx

import coldspot

# name: cause, words of the title or the advice, saving
# fmt: off
VERDICTS = {
    "field/arguments-respaced": ("volatile_text", "same JSON", 0.0063),
    "field/beta-toggles": ("miss_pattern", "one set of betas", 0.0563),
    "field/four-frozen": ("marker_too_early", "Remove the cache_control", 0.0302),
    "field/gateway-hoists": ("miss_pattern", "as user text", 0.0416),
    "field/gemini-frozen": ("miss_pattern", "no markers", 0.034),
    "field/gemini-storage": ("unread_write", "explicit cache", None),
    "field/judge": ("unread_write", "top-level", 0.0137),
    "field/marker-lost": ("no_marker", "never arrives", 0.0609),
    "field/minimax-markers": ("provider_miss", "may ignore markers", 0),
    "field/newline-stripped": ("volatile_text", "Only whitespace", 0.0416),
    "field/qwen-images": ("block_removed", "", None),
    "field/reasoning-dropped": ("block_removed", "Reasoning is dropped", 0.0077),
    "field/results-reordered": ("volatile_text", "one order", 0.0198),
    "field/rules-edited": ("volatile_text", "append the change", 0),
    "field/server-clears": ("history_edited", "in big steps", 0.037),
    "field/signed-url": ("history_edited", "Reuse one URL", 0.0596),
    "field/skills-shuffled": ("volatile_text", "Sort the items", 0.1942),
    "field/summary-flattened": ("history_edited", "append the instruction", 0.0143),
    "field/trailing-system": ("miss_pattern", "Mark the message before", 0.0485),
    "field/ttl-downgraded": ("expired", "lost on the way", 0.1612),
    "vendor/glm-timestamp": ("volatile_text", "Move the text", None),
    "vendor/vllm-timestamp": ("volatile_text", "Move the text", 0),
    "vendor/gpt-instructions": ("marker_too_late", "developer message", None),
    "vendor/gpt-converse": ("marker_too_late", "through Responses", None),
    "vendor/gpt-retention": ("expired", '"24h"', None),
}
# fmt: on


def report_on(name, shared_data):
    [path] = (shared_data.parent / "cases").glob(f"{name}.jsonl*")
    return coldspot.analyze(path)


@pytest.mark.parametrize("name", VERDICTS)
def test_a_reported_fault_gets_its_verdict(name, shared_data):
    cause, words, saving = VERDICTS[name]

    [finding] = report_on(name, shared_data).findings

    assert finding.cause == cause
    assert words in f"{finding.title} {finding.fix}"
    assert saving is None or finding.saving_usd == approx(saving, rel=0.15)


@pytest.mark.parametrize(
    "name", ["field/qwen-writes", "field/input-holds-reads", "vendor/clear-at"]
)
def test_sound_traffic_that_was_once_misread_has_no_finding(name, shared_data):
    assert report_on(name, shared_data).findings == []
