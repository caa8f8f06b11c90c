import os
from functools import partial

import pytest

from tests.server import recorder


@pytest.fixture
def record(tmp_path):
    if not os.environ.get("LLAMA_FOLDER"):
        pytest.skip("these run with `make test-server`")
    return partial(recorder.record, tmp_path)
