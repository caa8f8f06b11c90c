import pytest

from tests.capture.stand_in import StandIn


@pytest.fixture
def upstream():
    with StandIn() as server:
        yield server


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "calls.jsonl"
