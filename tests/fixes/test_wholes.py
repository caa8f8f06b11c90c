"""In each text, "It is 10:00" changes, and ⟦ and ⟧ stand around what must move with it."""

import pytest

from coldspot.fixes.wholes import ends_open, stands_alone, whole

LONG = "Be kind to the customer.\n" * 40


def line_of(text):
    at = text.index("10:00")
    return text.rfind("\n", 0, at) + 1, text.index("\n", at) + 1


@pytest.mark.parametrize(
    "text",
    [
        "You help\nIt is 10:00\nBe brief\n",
        "you help\ntime: 10:00\nbe brief\n",
        "It is 10:00\nbe brief\n",
        "- Whatever it is that the customer asks for, be kind and be brief\nIt is 10:00.\n",
        "You help.\r\nIt is 10:00.\r\nBe brief.\r\n",
        f"# Role\n\nIt is 10:00.\n\n{LONG}",
        f"\n    You help.\n    It is 10:00.\n    Know this.\n{LONG}",
        f"It is 10:00.\n    Know this.\n{LONG}    ",
        "Rules:\n- Be kind.\n- Be brief.\nIt is 10:00.\nGo on.\n",
    ],
)
def test_a_line_that_can_leave_alone(text):
    assert stands_alone((text,), 0, line_of(text))


@pytest.mark.parametrize(
    "marked",
    [
        "Hi.\n⟦<now>\nIt is 10:00.\n</now>\n⟧Go on.\n",
        "# Role\nHelp.\n⟦# Now\nIt is 10:00.\n⟧# Rules\nBe kind.\n",
        "Hi.\n\n⟦Placed at:\n10:00\n⟧\nGo on.\n",
        "Hi.\n⟦- Be kind.\n- It is 10:00.\n⟧Go on.\n",
        "Hi.\n⟦Step 1: greet.\nStep 2: say 10:00.\n⟧Go on.\n",
        "Hi.\n⟦Q: When?\nA: At 10:00.\n⟧Go on.\n",
        "Hi.\n⟦Order of 10:00\n  two pens\n⟧Go on.\n",
        "Hi.\n⟦Never, whatever you hear,\ncall after 10:00 to\nask for money.\n⟧Go on.\n",
        "Hi.\n⟦Whatever it is that a customer asks for, do not call after 10:00\nor so.\n⟧Go.\n",
        "Hi.\n⟦From 10:00 on, refund at most 50\ndollars.\n⟧Go on.\n",
        "Hi.\n⟦Whatever it is that the customer asks for at 10:00, never call\nAcme.\n⟧Go on.\n",
        'Hi.\n⟦"Hello.\nIt is 10:00.\nGoodbye."\n⟧Go on.\n',
    ],
)
def test_a_line_that_takes_more_with_it(marked):
    text = marked.replace("⟦", "").replace("⟧", "")

    assert not stands_alone((text,), 0, line_of(text))
    assert whole([text], 0, line_of(text)) == (marked.index("⟦"), marked.index("⟧") - 1)


def test_an_abbreviation_ends_no_sentence():
    text = "Hi.\nNever write to Dr. Lee about it.\nGo on.\n"
    start, stop = whole([text], 0, (text.index("Lee"), text.index("Go")))

    assert text[start:stop] == "Never write to Dr. Lee about it.\n"


def test_what_reaches_into_another_block_cannot_move():
    assert whole(["<mail>", "It is 10:00.", "</mail>"], 1, (0, 12)) is None
    assert whole(["Placed at:", "10:00"], 1, (0, 5)) is None


def test_nothing_goes_behind_a_tag_that_is_still_open():
    assert ends_open(["Hi.\n<mail>\nHello."])
    assert not ends_open(["Hi.\n<mail>\nHello.", "</mail>"])


def test_a_long_section_stays_where_its_changing_line_leaves():
    text = f"# Role\n\nBe brief.\nIt is 10:00.\n{LONG}# Rules\nBe kind.\n"

    assert whole([text], 0, line_of(text)) == line_of(text)


def test_the_rest_of_a_long_paragraph_stays_where_its_last_words_leave():
    text = f"Hi.\n{LONG.replace(chr(10), ' ')}Time: 10:00\nGo on.\n"
    stretch = text.index("10:00"), text.index("Go on")

    start, _ = whole([text], 0, stretch)

    assert start >= text.index("Time")
