"""The fixes file gives back what was written, and refuses anything else with its line."""

import tomllib

import pytest
from msgspec.structs import astuple

from coldspot.fixes import markers, spelling
from coldspot.fixes.file import ACTIONS, Entry, Named, as_data, read_fixes, write_fixes
from coldspot.fixes.history import OfferAllTools
from coldspot.fixes.keys import KeyOrder, SortKeys
from coldspot.fixes.lists import ListLocator
from coldspot.fixes.moving import MoveText
from coldspot.fixes.spans import Between, Line, WholeBlock
from coldspot.model.calls import InputError

AWKWARD = '"]\n[[fixes]]\n\\u0041 \x1b[31m\x7f\u202e\r\t é 🙂 """'
SHARED = markers.MarkShared("opening", 1, (AWKWARD,))
EVERY_ACTION = [
    MoveText("system", (Line("Time: "), Between(AWKWARD, ""), WholeBlock("", 1, 2)), stays=True),
    SortKeys("tools", ("tool",), ("tool f",), (KeyOrder("tool f", ("schema",), ("b", "a")),)),
    spelling.StripWhitespace("messages", ("text",), ("opening 0",), trailing="\n"),
    spelling.SortItems("system", ("text",), ("system 0",), (ListLocator("Skills:\n", "", "\n- "),)),
    spelling.SortTools(),
    spelling.SortBlocks("system", 1, 3),
    spelling.SortResults(),
    spelling.DropBillingLine(),
    markers.MarkLast(skip=1),
    SHARED,
    markers.Bridge(),
    markers.UnmarkOpenings(()),
    markers.StopCaching(),
    markers.SetLifetime("mixed"),
    markers.KeepLonger(),
    markers.WaitForFirstByte(),
    markers.ForwardMarkers(),
]


def written(fixes, quote=True, **fields):
    do = [as_data(fix, quote=quote) for fix in fixes]
    entry = Entry(id="f1", cause="volatile_text", app_key="0123abcd-00ff", do=do, **fields)
    return write_fixes([(entry, "Saves $1.20.\nversion = 2")])


def read(tmp_path, text):
    file = tmp_path / "fixes.toml"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_fixes(file)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_every_action_comes_back_as_it_was_written(tmp_path, saved):
    text = written(EVERY_ACTION, app=AWKWARD, labels={AWKWARD: AWKWARD})
    [entry] = read(tmp_path, saved(text))
    assert {type(fix) for fix in entry.fixes} == set(ACTIONS.values())
    assert list(map(astuple, entry.fixes)) == list(map(astuple, EVERY_ACTION))
    assert (entry.app, entry.labels) == (AWKWARD, {AWKWARD: AWKWARD})
    assert all(line.isprintable() for line in text.split("\n"))


def test_without_content_a_fix_that_quotes_the_prompt_is_only_named(tmp_path):
    text = written([*EVERY_ACTION, markers.UnmarkOpenings((SHARED,))], quote=False)
    assert not any(words in text for words in ("Time", "Skills", "é"))
    withheld = [fix.action for fix in read(tmp_path, text)[0].fixes if isinstance(fix, Named)]
    assert withheld == ["move_text", "sort_keys", "sort_items", "mark_shared", "unmark_openings"]


def test_a_fix_that_needs_the_logs_conversations_carries_no_table(tmp_path):
    text = written([OfferAllTools({1: {}}, keeps_order=False)])
    assert tomllib.loads(text)["fixes"][0]["do"] == [{"action": "offer_all_tools"}]
    [fix] = read(tmp_path, text)[0].fixes
    assert fix.needs_history and not fix.is_in_request


GOOD = """\
version = 1

[[fixes]]
id = "a"
cause = "no_marker"
app_key = "0123abcd-00ff"
do = [{ action = "mark_last" }]

[[fixes]]
id = "b"
cause = "expired"
app_key = "0123abcd-11ff"
do = [
  { action = "sort_tools" },
  { action = "set_lifetime", lifetime = "long" },
]
"""


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("version = 1", "\nversion = 3", 2, "Upgrade coldspot"),
        ("version = 1", "", 1, "version = 1"),
        ("version = 1", "version = true", 1, "version = 1"),
        ("version = 1", "version = 1\ndiscount = 0.1", 2, "'discount'"),
        ('id = "b"', "id = b", 10, "not valid TOML"),
        ('id = "b"', 'id = "a"', 10, "twice"),
        ('id = "b"', "", 9, "`id`"),
        ('cause = "expired"', 'cause = "expired"\ncolour = 1', 12, "`colour`"),
        ("0123abcd-11ff", "support bot", 12, "`app_key`"),
        ('"long"', '"forever"', 15, "'forever'"),
        ('"sort_tools"', '"sort_tool"', 14, "none of"),
        ('"sort_tools"', '["sort_tools"]', 14, "none of"),
        ('"mark_last"', '"mark_last", skip = -1', 7, "`skip`"),
        ('"mark_last"', '"mark_last", skips = 1', 7, "`skips`"),
    ],
)
def test_a_bad_or_newer_file_is_refused_with_its_line(tmp_path, old, new, line, words):
    assert len(read(tmp_path, GOOD)) == 2
    with pytest.raises(InputError, match=f"fixes.toml:{line}: .*{words}"):
        read(tmp_path, GOOD.replace(old, new))


def test_a_file_that_cannot_be_read_is_refused(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        read(tmp_path, GOOD.encode("utf-16"))
    with pytest.raises(InputError, match="Check the fixes file's path"):
        read_fixes(tmp_path / "absent.toml")
