"""Real frameworks, in an environment of their own: `make test-frameworks` builds it."""

import os

import pytest

from tests.capture.clients import KEY


@pytest.fixture(scope="session")
def python():
    if not os.environ.get("FRAMEWORKS_PYTHON"):
        pytest.skip("these run with `make test-frameworks`")
    return os.environ["FRAMEWORKS_PYTHON"]


@pytest.fixture(scope="session")
def older_python():
    """That of the frameworks in `requirements-older.txt`."""
    if not os.environ.get("OLDER_FRAMEWORKS_PYTHON"):
        pytest.skip("these run with `make test-frameworks`")
    return os.environ["OLDER_FRAMEWORKS_PYTHON"]


@pytest.fixture
def environment(upstream, tmp_path):
    """Every client is aimed at the stand-in, with dummy credentials, and calls nothing else."""
    keys = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")
    urls = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "GOOGLE_GEMINI_BASE_URL")
    bedrock = ("AWS_ENDPOINT_URL", "AWS_BEDROCK_RUNTIME_ENDPOINT", "ANTHROPIC_BEDROCK_BASE_URL")
    return {
        **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
        **dict.fromkeys([*keys, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], KEY),
        **dict.fromkeys([*urls, *bedrock], upstream.url),
        **dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], "us-east-1"),
        "OPENAI_BASE_URL": f"{upstream.url}/v1",
        "HOME": str(tmp_path),
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        "AGNO_TELEMETRY": "false",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        "LANGSMITH_TRACING": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
        "LITELLM_LOCAL_BLOG_POSTS": "True",
        "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "OTEL_SDK_DISABLED": "true",
    }
