"""What the tests of `run` share."""

import os
import venv

import pytest

from coldspot.capture import base_urls


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """In an environment that has no coldspot."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    return str(folder / "bin" / "python")


@pytest.fixture
def aimed_at_upstream(project, upstream, monkeypatch):
    """Every base URL leads to the stand-in, and by way of no HTTP proxy."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("ENABLE_TOOL_SEARCH", "NODE_OPTIONS"):
            monkeypatch.delenv(name)
    for name in base_urls.DEFAULTS:
        monkeypatch.setenv(name, upstream.url)
