import json

import pytest

from coldspot.model.calls import Sent
from coldspot.model.report import DiffLine
from coldspot.render.terminal import coloured
from coldspot.views.diff import diff
from coldspot.views.diff.lines import MOST_CHANGES
from tests.support.command import coldspot_json
from tests.support.traffic import agent_loop, write_log

URL = "https://api.anthropic.com/v1/messages"
MARK = {"cache_control": {"type": "ephemeral"}}
FILLER = "Answer with care and never guess. " * 200


def sent(url=URL, headers=None, **fields):
    return Sent(url, headers or {}, json.dumps(fields).encode())


def text(words, **more):
    return {"type": "text", "text": words, **more}


def user(*content):
    return {"role": "user", "content": list(content)}


def shown(before, after, **options):
    return list(map(str, diff(before, after, **options)))


def test_a_string_that_became_a_list_shows_only_its_new_marker():
    assert shown(sent(system=FILLER), sent(system=[text(FILLER, **MARK)])) == [
        "system[0].cache_control",
        '+ {"type": "ephemeral"}',
    ]


def test_long_text_is_folded_around_the_change_on_whole_words():
    before = sent(system=f"{FILLER}It is 09:41:07. {FILLER}", messages=[user(text("hi"))])
    after = sent(system=FILLER * 2, messages=[user(text("hi"), text("It is 09:41:07. "))])
    assert shown(before, after) == [
        "system",
        '- "… never guess. It is 09:41:07. Answer with care…"',
        '+ "… never guess. Answer with care…"',
        "messages[0].content[1]",
        '+ {"type": "text", "text": "It is 09:41:07. "}',
    ]


@pytest.mark.parametrize("words", [FILLER, "語" * 999, "\x00" * 999, "A" * 999])
def test_no_line_outgrows_the_terminal(words):
    before, after = sent(system=words, a=[]), sent(system=words[::-1] + "z", a=[text(words)] * 2)
    assert max(map(len, shown(before, after))) <= 76


def test_a_new_order_is_given_by_names():
    a, b = ({"name": name, "description": FILLER} for name in "ab")
    assert shown(sent(tools=[b, a | MARK]), sent(tools=[a, b | MARK])) == [
        "tools",
        "- b, a",
        "+ a, b",
    ]
    assert shown(sent(x={"b": 1, "a": 2}), sent(x={"a": 2, "b": 1})) == ["x", "- b, a", "+ a, b"]


def test_a_cache_point_that_moves_goes_and_comes():
    a, b, point = {"text": "a"}, {"text": "b"}, {"cachePoint": {"type": "default"}}
    lines = shown(sent(system=[a, b, point]), sent(system=[a, point, b]))
    assert sorted(lines) == [
        '+ {"cachePoint": {"type": "default"}}',
        '- {"cachePoint": {"type": "default"}}',
        "system[1]",
        "system[2]",
    ]


@pytest.mark.parametrize(("count", "last"), [(0, "+ 1"), (1, "  and 1 more change")])
def test_changes_past_a_screenful_are_counted(count, last):
    fields = {f"f{n}": 1 for n in range(MOST_CHANGES + count)}
    assert shown(sent(), sent(**fields))[-1] == last


def test_the_url_and_the_headers_of_the_cache_key_are_compared():
    before = sent("https://h.example/model/a/converse?key=SECRET", {"X-Api-Key": "SECRET"})
    after = sent("https://h.example/model/b/converse?key=SECRET", {"Anthropic-Beta": "b"})
    lines = shown(before, after)
    assert (lines[0], lines[3:]) == ("URL", ["headers.anthropic-beta", '+ "b"'])
    assert "SECRET" not in str(lines)


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [{"type": "mcp", "authorization": "SECRET"}]},
        {"mcp_servers": [{"url": "https://me:SECRET@h.example/SECRET"}]},
        {"api_key": "SECRET"},
        {"system": "Use sk-ant-SECRET0123456789 for it"},
        {"system": "Send Bearer SECRET0123456789"},
        {"messages": [user({"url": "https://h.example/a.png?sig=SECRET"})]},
    ],
)
def test_credentials_are_never_shown(fields):
    lines = shown(sent(), sent(**fields)) + shown(sent(system="a"), sent(**fields))
    assert lines
    assert "SECRET" not in str(lines)


def test_without_content_no_word_of_the_prompt_is_quoted():
    def body(word, **more):
        call = {"type": "tool_use", "name": word, "input": {word: {"type": word}}}
        tool = {"name": word, "input_schema": {"properties": {word: {"type": word}}}}
        return {"system": [text(word, **more)], "tools": [tool], "messages": [user(call)]}

    first, second = sent(**body("PRIVATE1")), sent(**body("PRIVATE22", **MARK))
    lines = shown(first, second, content=False, most=99)
    assert lines[:5] == [
        "system[0].text",
        '- "(8 characters)"',
        '+ "(9 characters)"',
        "system[0].cache_control",
        '+ {"type": "ephemeral"}',
    ]
    assert "PRIVATE" not in str(lines + shown(sent(), second, content=False, most=99))


def test_text_from_the_log_does_not_act_on_the_terminal():
    lines = diff(sent(), sent(**{"\x1b[2J": "\x1b]0;x\x07\u202e\n"}))
    assert all(str(line).isprintable() for line in lines)
    assert coloured(lines, indent=2)[1] == f"  \x1b[32m{lines[1]}\x1b[0m"


def finding_diff(traffic, tmp_path, *flags):
    [finding] = coldspot_json("report", write_log(tmp_path / "log", traffic), *flags)["findings"]
    return [str(DiffLine(**line)) for line in finding["diff"]]


def test_a_finding_shows_its_fix_on_the_request_of_its_example(tmp_path):
    lines = finding_diff(agent_loop(3, timestamp="system"), tmp_path)

    assert lines[0] == "system[0]"
    assert lines[1].startswith('- "Current time: 2026-12-14 09:00:20')
    assert "Current time" not in lines[2]
    assert lines[3:] == [
        "a system message after the last",
        '+ "Current time: 2026-12-14 09:00:20.000+00:00\\n"',
        "messages[2].content[0].cache_control",
        '+ {"type": "ephemeral"}',
        "cache_control",
        '- {"type": "ephemeral"}',
    ]


def test_a_finding_quotes_no_text_without_content(tmp_path):
    lines = finding_diff(agent_loop(3, timestamp="system"), tmp_path, "--no-content")

    assert lines[3:5] == ["a system message after the last", '+ "(44 characters)"']
    assert "Current" not in str(lines)


def test_a_finding_shows_a_new_lifetime(tmp_path):
    assert finding_diff(agent_loop(4, pause=420), tmp_path) == [
        "cache_control",
        '- {"type": "ephemeral"}',
        '+ {"type": "ephemeral", "ttl": "1h"}',
    ]
