import pytest

import coldspot
from tests.support.traffic import write_log


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture
def report_of(log):
    return lambda *traffic, **options: coldspot.analyze(write_log(log, *traffic, **options))
