"""Files as version 1 wrote them. They must always open, so never edit them."""

import re
from pathlib import Path

import pytest
from pytest import approx

import coldspot
from tests.capture.commands import run

STORED = Path(__file__).parent
LOGS = {"log-v1.jsonl": "Current time: 09:00:20", "log-v1-no-content.jsonl": ""}


@pytest.fixture(autouse=True)
def off_github(monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


@pytest.mark.parametrize(("name", "quoted"), LOGS.items())
def test_a_log_opens(name, quoted):
    report = coldspot.analyze(STORED / name)

    totals, [finding] = report.totals, report.findings
    assert (totals.calls, totals.skipped_records) == (3, 0)
    assert (totals.uncached_input, totals.cache_write, totals.output) == (9, 3768, 300)
    assert totals.cost_usd == approx((9 * 4 + 3768 * 5 + 300 * 20) / 1e6)
    assert (finding.cause, finding.path, finding.calls) == ("volatile_text", "system[0]", 2)
    assert finding.saving_usd == approx((1144 + 1256) * (5 - 0.2) / 1e6, rel=0.02)
    assert (finding.example.now or "").partition("\n")[0] == quoted


@pytest.mark.parametrize("name", LOGS)
def test_a_baseline_opens_and_its_finding_keeps_its_id(name):
    result = run("check", STORED / name, "--baseline", STORED / "baseline-v1.json")

    assert result.exit_code == 0
    assert "the baseline's is 46.31%; 0 new findings" in result.stdout


def test_a_config_opens():
    config = STORED / "config-v1.toml"

    report = coldspot.analyze(STORED / "log-v1.jsonl", config=config)
    checked = run("check", STORED / "log-v1.jsonl", "--config", config)

    assert report.totals.cost_usd == approx((9 * 3.5 + 0.95 * (3768 * 5 + 300 * 20)) / 1e6)
    assert "tools_changed at tools* in tests/cassettes/search* matched nothing" in checked.stdout


@pytest.mark.parametrize("path", sorted(STORED.glob("*-v1*")), ids=lambda path: path.name)
def test_a_stored_file_holds_no_absolute_path(path):
    assert re.findall(r"""["'\s](?:/|~/|[A-Z]:\\+)\w+""", path.read_text("utf-8")) == []
