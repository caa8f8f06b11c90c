import pytest

from tests.capture.stand_in import StandIn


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
