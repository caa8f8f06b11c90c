"""`first_break` names a place as each API spells it."""

import json

import pytest

import coldspot
from tests.support.traffic import agent_loop
from tests.support.wire import convert

APIS = ["messages", "chat", "responses", "converse", "gemini"]
SYSTEM = "system[0] messages[0].content[0] input[0].content[0] system[0] systemInstruction.parts[0]"
TOOLS = "tools[{0}] tools[{0}] tools[{0}] toolConfig.tools[{0}] tools[0].functionDeclarations[{0}]"
CALL = """messages[1].content[1] messages[2].tool_calls[0] input[3]
    messages[1].content[1] contents[1].parts[1]"""
REMINDER = """messages[6].content[1] messages[8].content[0] input[11].content[0]
    messages[6].content[1] contents[6].parts[1]"""


def fourth_and_fifth(api, **switches):
    return [request.body for request in convert(agent_loop(5, **switches)[3:], api)]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("fault", "cause", "paths"),
    [
        ({"timestamp": "system"}, "volatile_text", SYSTEM),
        ({"tools": "shuffled"}, "tools_reordered", TOOLS.format(0)),
        ({"tools": "changing"}, "tools_changed", TOOLS.format(6)),
        ({"keys": "schemas"}, "keys_reordered", TOOLS.format(0)),
        ({"keys": "arguments"}, "keys_reordered", CALL),
        ({"reminder": "deleted"}, "block_removed", REMINDER),
    ],
    ids=["time", "order", "tools", "schemas", "arguments", "reminder"],
)
def test_a_break_is_named_in_the_earlier_request(api, fault, cause, paths):
    found = coldspot.first_break(*fourth_and_fifth(api, **fault))

    assert (found.cause, found.path) == (cause, paths.split()[APIS.index(api)])


@pytest.mark.parametrize(
    ("api", "path"),
    [
        ("messages", "output_config.effort"),
        ("chat", "reasoning_effort"),
        ("responses", "reasoning.effort"),
    ],
)
def test_a_setting_is_named_by_its_field(api, path):
    found = coldspot.first_break(*fourth_and_fifth(api, effort="changing"))

    assert (found.cause, found.path) == ("setting_changed", path)


@pytest.mark.parametrize("api", APIS)
def test_a_longer_history_with_its_marker_moved_is_no_break(api):
    assert coldspot.first_break(*fourth_and_fifth(api, markers="last"), strict=True) is None


@pytest.mark.parametrize("api", ["messages", "chat", "responses", "converse"])
def test_a_change_behind_the_last_marker_counts_only_if_strict(api):
    pair = fourth_and_fifth(api, markers="system", reminder="deleted")

    assert coldspot.first_break(*pair) is None
    assert coldspot.first_break(*pair, strict=True).cause == "block_removed"


def test_with_no_marker_everything_counts():
    pair = fourth_and_fifth("messages", markers="none", reminder="deleted")

    assert coldspot.first_break(*pair).cause == "block_removed"


@pytest.mark.parametrize(
    "form", [dict, json.dumps, lambda body: json.dumps(body, indent=2).encode()]
)
def test_was_and_now_quote_the_change(form):
    found = coldspot.first_break(*map(form, fourth_and_fifth("messages", timestamp="system")))

    assert "09:01:00" in found.was
    assert "09:01:20" in found.now
