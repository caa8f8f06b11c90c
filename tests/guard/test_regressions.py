"""`check --regressions`, and changes in each format of the report."""

import csv
import shlex
from dataclasses import replace

import pytest
from click.testing import CliRunner

from coldspot.cli import app
from tests.support.months import Team, month, write_csv

DOCS, SALES = Team("docs", 8), Team("sales", 8)


def run(*arguments, **env):
    return CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)


@pytest.fixture
def log(tmp_path):
    def write(broken, days=16, **docs):
        teams = [replace(DOCS, broken=broken, **docs), replace(SALES, broken=(0, 99))]
        return write_csv(tmp_path / "log.csv", month(teams, days=days))

    return write


def test_a_drop_fails_until_its_rate_is_accepted(log):
    path = log((12, 99))

    result = run("check", path, "--regressions")

    assert result.exit_code == 1
    assert result.stdout.startswith("docs: The hit rate fell from")
    assert "release bad" in result.stdout
    assert "sales" not in result.stdout
    advice = result.stdout.partition("lower rate, add ")[2].partition(".\n")[0]
    assert run("check", path, "--regressions", *shlex.split(advice)).exit_code == 0


def test_neither_a_drop_that_recovered_nor_an_old_fault_fails(log):
    path = log((6, 12))

    result = run("check", path, "--regressions")

    assert result.exit_code == 0
    assert "It recovered on 13 Oct." in result.stdout
    assert run("check", path, "--regressions", "--max-waste", "5").exit_code == 1


@pytest.mark.parametrize(("days", "is_short"), [(2, True), (3, False)])
def test_a_log_that_is_too_short_says_so(log, days, is_short):
    result = run("check", log((99, 99), days), "--regressions")

    assert (result.exit_code, "cannot show a drop" in result.stdout) == (0, is_short)


def test_on_github_a_drop_is_an_annotation(log, tmp_path):
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}

    result = run("check", log((12, 99)), "--regressions", **env)

    assert "::error title=docs%3A The hit rate fell" in result.stdout
    assert "release bad" in (tmp_path / "summary").read_text()


@pytest.mark.parametrize("format", ["text", "markdown", "json"])
def test_each_format_has_the_change_ahead_of_an_older_and_larger_finding(log, format):
    said = run("report", log((12, 99)), "--format", format).stdout

    change = said.index('"bad"' if format == "json" else "release bad")
    assert change < said.index("sales")


def test_in_a_sheet_a_change_is_on_the_row_of_its_group_or_on_its_own(log):
    def rows(path, *flags):
        return csv.DictReader(run("report", path, "--format", "csv", *flags).stdout.splitlines())

    groups = {row["key"]: row["changed"][:10] for row in rows(log((12, 99)), "--by", "team")}
    unexplained = next(rows(log((12, 99), turns=1, per_day=120, shares_prefix=True)))

    assert [row["changed"][:10] for row in rows(log((12, 99)))][:2] == ["", "2026-10-13"]
    assert groups == {"docs": "2026-10-13", "sales": ""}
    assert (unexplained["app"], float(unexplained["hit_rate_after"])) == ("docs", 0)
