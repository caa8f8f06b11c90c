"""The pytest plugin. Everybody's test runs import it, so it imports the rest only when used."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from coldspot.guard.fixture import PromptCache

_ATTRIBUTE = "_coldspot_prompt_cache"


@pytest.fixture
def prompt_cache(request: "pytest.FixtureRequest") -> "PromptCache":
    """Fail the test if one request breaks another's cached prefix.

    `add(body)` takes a request body, `watch()` adds all that any client sends,
    `expect_cached()` fails unless what they repeat would be cached,
    and `allow(cause, reason=...)` accepts the breaks of one cause.
    """
    from coldspot.guard.fixture import PromptCache

    cache = PromptCache(request.config.rootpath)
    setattr(request.node, _ATTRIBUTE, cache)
    request.addfinalizer(cache._stop_watching)
    return cache


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: "pytest.Item") -> None:
    """Runs once the test's body has passed, so a break is a failure and not a teardown error."""
    if (cache := vars(item).pop(_ATTRIBUTE, None)) is not None:
        cache._verify(item)
