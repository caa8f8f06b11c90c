"""A call is put down to the layer that the user's own code called."""

import pytest

from coldspot.capture.clients import FRAMEWORKS, framework_of
from coldspot.fixes.recipes.rows import book

CLAUDE = "Anthropic/Python 2.25.0"
GENAI = "google-genai-sdk/3.12.0 gl-python/3.11.7"


@pytest.mark.parametrize(
    ("packages", "user_agent", "expected"),
    [
        ("anthropic httpx2", CLAUDE, "anthropic"),
        ("crewai anthropic", CLAUDE, "crewai"),
        ("smolagents litellm openai", "OpenAI/Python 3.76.1", "smolagents"),
        ("minisweagent litellm", "litellm/1.115.1", "mini-swe-agent"),
        ("strands botocore", "Boto3/1.45.11", "strands-agents"),
        ("", f"Async{CLAUDE} strands-agents/1.70.0", "strands-agents"),
        ("google httpx2", GENAI, "google-genai"),
        ("agno google", GENAI, "agno"),
        ("google", f"{GENAI} google-adk/2.17.1", "google-adk"),
        ("google anthropic", CLAUDE, "google-adk"),
        ("requests", "python-requests/2.34.2", None),
    ],
)
def test_the_outermost_framework_is_named(packages, user_agent, expected):
    assert framework_of(tuple(packages.split()), user_agent) == expected


def test_the_recipes_know_every_framework_by_that_name():
    assert {each.name for each in FRAMEWORKS} == book().clients.keys()
