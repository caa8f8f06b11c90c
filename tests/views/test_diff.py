"""`report` and `fix` show one diff of a fix, and it is what the advice says."""

import pytest

from coldspot.model.report import DiffLine
from coldspot.render.terminal import coloured
from coldspot.views.diff import RequestChange, diff_lines
from coldspot.views.diff.lines import MOST_CHANGES
from tests.support.command import coldspot_json
from tests.support.gateways import edited
from tests.support.traffic import agent_loop, questions, write_log
from tests.support.wire import convert

FILLER = "Answer with care and never guess. " * 200
MARKED = '+ {"type": "ephemeral"}'


def shown(*changes, **options):
    return list(map(str, diff_lines(changes, **options)))


def test_long_text_is_folded_around_the_change_on_whole_words():
    assert shown(RequestChange(("system",), f"{FILLER}It is 09:41:07. {FILLER}", FILLER * 2)) == [
        "system",
        '- "… never guess. It is 09:41:07. Answer with care…"',
        '+ "… never guess. Answer with care…"',
    ]


@pytest.mark.parametrize("words", [FILLER, "語" * 999, "\x00" * 999, "A" * 999])
def test_no_line_outgrows_the_terminal(words):
    changes = (
        RequestChange(("a",), words, words[::-1] + "z"),
        RequestChange(("b",), new=[words] * 2),
    )
    assert max(map(len, shown(*changes))) <= 76


@pytest.mark.parametrize(("count", "last"), [(0, "+ 1"), (1, "  and 1 more change")])
def test_changes_past_a_screenful_are_counted(count, last):
    changes = [RequestChange((f"f{n}",), new=1) for n in range(MOST_CHANGES + count)]
    assert shown(*changes)[-1] == last


@pytest.mark.parametrize(
    "words",
    [
        "https://me:SECRET@h.example/",
        "Use sk-ant-SECRET0123456789 for it",
        "Send Bearer SECRET0123456789",
        "https://h.example/a.png?sig=SECRET",
    ],
)
def test_credentials_are_never_shown(words):
    lines = shown(RequestChange(("a",), new=words), RequestChange(("b",), "old", words))
    assert len(lines) == 5
    assert "SECRET" not in str(lines)


def test_without_content_no_word_of_the_prompt_is_quoted():
    changes = (
        RequestChange(("system", 0), "PRIVATE1", "PRIVATE22"),
        RequestChange(("tools",), ["PRIVATE1", "b"], ["b", "PRIVATE1"], is_order=True),
        RequestChange(
            ("format",), new={"type": "json", "schema": {"PRIVATE": {"type": "PRIVATE"}}}
        ),
    )
    lines = shown(*changes, content=False)
    assert lines[:3] == ["system[0]", '- "(8 characters)"', '+ "(9 characters)"']
    assert "PRIVATE" not in str(lines)


def test_text_from_the_log_does_not_act_on_the_terminal():
    lines = diff_lines([RequestChange(("\x1b[2J",), new="\x1b]0;x\x07\u202e\n")])
    assert all(str(line).isprintable() for line in lines)
    assert coloured(lines, indent=2)[1] == f"  \x1b[32m{lines[1]}\x1b[0m"


def diffs(command, traffic, tmp_path, *flags):
    """Each cause's advice and diff."""
    result = coldspot_json(command, write_log(tmp_path / "log", traffic), *flags)
    return {
        each["cause"]: (each["fix"], [str(DiffLine(**line)) for line in each["diff"]])
        for each in result["findings" if command == "report" else "fixes"]
    }


@pytest.mark.parametrize("api", ["messages", "chat", "converse"])
@pytest.mark.parametrize(
    "fault",
    [{"timestamp": "system"}, {"tools": "shuffled"}, {"keys": "schemas"}, {"reminder": "deleted"}],
    ids=str,
)
def test_report_and_fix_show_one_diff(fault, api, tmp_path):
    traffic = convert(agent_loop(4, result_tokens=300, **fault), api)

    reported = diffs("report", traffic, tmp_path)

    assert all(lines for _, lines in reported.values())
    assert diffs("fix", traffic, tmp_path, "--risk", "review") == reported != {}


@pytest.mark.parametrize("command", ["report", "fix"])
def test_a_marker_is_shown_where_it_goes_once_the_clock_has_moved(command, tmp_path):
    found = diffs(command, agent_loop(4, timestamp="system", markers="none"), tmp_path)

    advice, [path, marker] = found["no_marker"]
    assert (path, marker) == ("messages[2].content[0].cache_control", MARKED)
    assert "messages[2].content[0]" in advice
    assert "cache_control" not in str(found["volatile_text"])


def test_a_split_shows_its_marker_on_the_first_half(tmp_path):
    def edit(body, _):
        body["messages"][0]["content"] = [{"type": "text", "text": body["messages"][0]["content"]}]
        body["messages"][0]["content"][0]["cache_control"] = body.pop("cache_control")

    lines = finding_diff(edited(questions(4, joined=True, tokens=2000), edit), tmp_path)

    assert [line for line in lines if line[0] not in "+-"][:3] == [
        "messages[0].content[0]",
        "a new block after it",
        "messages[0].content[0].cache_control",
    ]
    assert lines[6] == MARKED


def test_a_block_that_moves_behind_the_history_goes_and_comes(tmp_path):
    def edit(body, turn):
        body["system"].insert(0, {"type": "text", "text": f"Time: 09:00:0{turn}"})

    assert finding_diff(edited(agent_loop(3), edit), tmp_path)[:4] == [
        "system[0]",
        '- "Time: 09:00:01"',
        "a system message after the last",
        '+ "Time: 09:00:01"',
    ]


def test_a_new_order_is_given_by_names(tmp_path):
    assert finding_diff(agent_loop(3, tools="shuffled"), tmp_path) == [
        "tools",
        "- write, search, list, run, fetch, read",
        "+ fetch, list, read, run, search, write",
    ]


def test_a_held_setting_is_shown_in_its_field(tmp_path):
    assert finding_diff(agent_loop(9, effort="changing"), tmp_path) == [
        "output_config.effort",
        '- "high"',
        '+ "low"',
    ]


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
