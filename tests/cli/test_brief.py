"""`coldspot fix --format markdown`, read as a colleague would read it."""

import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pytest import approx

from tests.capture.commands import run
from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.traffic import agent_loop, prose, with_fields, write_log

pytestmark = pytest.mark.usefixtures("project")


def brief(traffic, name="my calls.jsonl"):
    result = run("fix", write_log(Path(name), traffic), "--format", "markdown")
    assert result.exit_code == 0
    return MarkdownIt().parse(result.stdout)


def code_blocks(tokens):
    return [token.content for token in tokens if token.type == "code_block"]


def test_a_brief_has_the_change_and_commands_that_prove_it():
    diff, *_, proof = code_blocks(brief(agent_loop(5, timestamp="system")))
    write_log(Path("after.jsonl"), agent_loop(5, timestamp="last"))

    compared = run(*shlex.split(proof.splitlines()[-1])[1:])

    assert "09:00:20" in diff
    assert "Gone" in compared.stdout


def test_text_from_the_log_stays_text():
    def clock(turn):
        line = f"Now <img> [a](b) ``` 09:00:{turn:02}"
        return {"system": f"{line}\n{prose(0, 5000)}"}

    tokens = brief(with_fields(agent_loop(5), clock))

    inline = [child.type for token in tokens for child in token.children or ()]
    assert any("<img" in block for block in code_blocks(tokens))
    assert not {"html_inline", "html_block", "link_open", "fence"} & {
        *inline,
        *(t.type for t in tokens),
    }


def test_with_nothing_to_fix_there_is_nothing_to_prove():
    assert code_blocks(brief(agent_loop(5))) == []


def test_a_recipe_that_sets_only_some_markers_is_priced_for_what_it_does():
    def chats(markers):
        loops = (agent_loop(3, seed=n, start=90 * n, markers=markers) for n in range(4))
        return [replace(r, line={"client": "llama-index"}) for loop in loops for r in loop]

    log = write_log(Path("calls.jsonl"), chats("none"))

    [fix] = coldspot_json("fix", log)["fixes"]

    assert fix["saving_usd"] == approx(bill(chats("none")) - bill(chats("system+auto")), rel=0.02)
    assert fix["recipe_saving_usd"] == approx(bill(chats("none")) - bill(chats("auto")), rel=0.02)
    assert "That code saves" in run("fix", log).stdout


@pytest.mark.parametrize(
    ("command", "format", "times", "pointer"),
    [
        ("fix", "text", 1, "The code under 1"),
        ("fix", "markdown", 1, "The code under 1"),
        ("report", "markdown", 1, "## The code for 1\n"),
        ("report", "text", 0, "coldspot fix calls.jsonl\n"),
    ],
)
def test_a_recipe_that_findings_share_is_printed_once_at_most(command, format, times, pointer):
    apps = agent_loop(5, markers="none") + agent_loop(5, markers="none", seed=1, app=1)
    log = write_log(Path("calls.jsonl"), [replace(r, line={"client": "anthropic"}) for r in apps])

    printed = run(command, log, "--format", format).stdout

    assert printed.count('request["cache_control"]') == times
    assert pointer in printed
