import pytest

from coldspot.logs import read


@pytest.fixture
def log_of(tmp_path):
    """Reads text or bytes from a file whose name tells nothing."""

    def log_of(content):
        path = tmp_path / "log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read([path])

    return log_of
