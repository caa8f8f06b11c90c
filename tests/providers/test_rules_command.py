import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from coldspot.cli import app

STORED = str(Path(__file__).parents[1] / "stored" / "config-v1.toml")


@pytest.fixture
def shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        result = CliRunner().invoke(app, ["rules", *arguments])
        assert result.exit_code == 0, result.output
        return re.sub(" +", " ", result.stdout)

    return run


def test_the_overview_has_a_line_for_each_model_and_the_users_too(shown):
    assert "claude-opus-5-5 4 0.2 5 8 20 512 5m or 1h" in shown()
    assert "acme-large 1 0.1 1.2 1.8 4 512 5m or 1h" in shown("--config", STORED)


def test_one_model_is_shown_with_its_tiers_sources_and_dates(shown):
    text = shown("global.anthropic.claude-haiku-5-5")
    assert "claude-haiku-5-5 on bedrock" in text
    assert "over 100,000 tokens 0.5 0.05 0.625 1 2.5" in text
    assert re.search(r"\d{4}-\d\d-\d\d https://docs.aws.amazon.com/", text)


def test_a_price_names_the_list_or_the_config_that_it_is_from(shown):
    assert "genai-prices" in shown("gpt-4o")
    assert "your config" not in shown("gpt-4o")
    assert "your config" in shown("gpt-4o", "--config", STORED)


def test_an_unknown_model_is_shown_with_the_lines_to_add(shown):
    text = shown("claude-opus-9\x1b[2J")
    assert "No rule names this model" in text
    assert '[models."claude-opus-9' in text
    assert "\x1b" not in text
