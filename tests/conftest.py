from pathlib import Path

import pytest

from tests.capture.stand_in import StandIn

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
HEAVY = "capture", "scale", "fixes/guarantees", "fixes/test_promises.py", "render/test_html.py"
"""Nearly all tests in these start processes or try many fleets, and would make `make test` slow."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    heavy = [Path(__file__).parent / name for name in HEAVY]
    for item in items:
        if any(map(item.path.is_relative_to, heavy)):
            item.add_marker(pytest.mark.heavy)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public recordings and logs are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def upstream():
    with StandIn() as server:
        yield server


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "calls.jsonl"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
