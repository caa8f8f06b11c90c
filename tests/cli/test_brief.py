"""`coldspot fix --format markdown`, read as a colleague would read it."""

import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.capture.commands import run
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
