"""The all-clear is earned, in every format that gives one."""

from dataclasses import replace

import pytest
from click.testing import CliRunner

from coldspot.cli import app
from tests.support.command import coldspot_json
from tests.support.provider import GPT_5_4
from tests.support.traffic import agent_loop, exchanges, lone_calls, text, write_lines
from tests.support.wire import convert

ALL_CLEAR = "No cache fault found"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def without(key, lines):
    return [{name: value for name, value in line.items() if name != key} for line in lines]


def cheap_break():
    """The last call changes a word of a system prompt that is too short to be cached."""
    first, second = agent_loop(2, result_tokens=10)
    bodies = [
        {**request.body, "tools": [], "system": [text(f"It is {hour} o'clock.")]}
        for hour, request in ((9, first), (10, second))
    ]
    traffic = [replace(first, body=bodies[0]), replace(second, body=bodies[1])]
    return exchanges(convert(traffic, "chat", GPT_5_4))


def no_cache_counts():
    lines = list(exchanges(convert(agent_loop(3), "chat", GPT_5_4)))
    for line in lines:
        del line["response"]["usage"]["prompt_tokens_details"]
    return lines


@pytest.fixture
def said(tmp_path):
    def report(lines, form="text"):
        log, output = write_lines(tmp_path / "log.jsonl", lines), tmp_path / "report"
        run("report", log, "--format", form, "--output", output)
        return " ".join(output.read_text(encoding="utf-8").split())

    return report


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_only_healthy_traffic_gets_it(form, said):
    healthy, lone = said(exchanges(agent_loop(4)), form), said(exchanges(lone_calls(1)), form)

    assert ALL_CLEAR in healthy
    assert "3 of 4 calls" in healthy
    assert ALL_CLEAR not in lone
    assert "no prefix was checked" in lone


def test_never_where_check_fails(said, tmp_path):
    words = said(cheap_break())

    assert run("check", tmp_path / "log.jsonl").exit_code == 1
    assert ALL_CLEAR not in words
    assert "The prefix breaks in 1 call" in words
    assert coldspot_json("report", tmp_path / "log.jsonl")["checked"]["breaks"] == 1


def test_never_where_caching_cost_more_than_it_saved(said):
    words = said(exchanges(lone_calls(2)))

    assert ALL_CLEAR not in words
    assert "more than it saved" in words


def test_never_without_cache_counts(said):
    words = said(no_cache_counts())

    assert ALL_CLEAR not in words
    assert "no cache counts" in words


@pytest.mark.parametrize(
    ("key", "unchecked"), [("timestamp", "lifetimes and races"), ("response", "really cached")]
)
def test_it_says_what_was_not_checked(key, unchecked, said):
    words = said(without(key, exchanges(agent_loop(4))))

    assert ALL_CLEAR in words
    assert unchecked in words


@pytest.mark.parametrize("bodies", [True, False])
def test_eight_one_off_calls_are_an_unread_write(bodies, tmp_path):
    log = write_lines(tmp_path / "log.jsonl", exchanges(lone_calls(8), bodies=bodies))

    assert [each["cause"] for each in coldspot_json("report", log)["findings"]] == ["unread_write"]
