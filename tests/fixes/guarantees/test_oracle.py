"""The oracle can fail: it names the rule that a bad rewrite breaks, and passes a good one."""

import re
from pathlib import Path

import pytest

from tests.fixes.guarantees import oracle
from tests.fixes.guarantees.made_up.apps import draw_app
from tests.fixes.guarantees.made_up.conversations import conversations
from tests.fixes.guarantees.made_up.routes import ROUTES
from tests.fixes.guarantees.oracle import RISKS, breaches
from tests.fixes.guarantees.oracle.calls import Facts, Side, Spot
from tests.support.traffic import marked, message, text

RULES = "Be brief.\nBe kind."
CLOCK = Spot("clock", "Time: 10:00", "time", within=True)
ORDER = Spot("order", "Order: 17", "number", within=True)
CUSTOMER = Spot("customer", "Customer: 42", "number", within=False)
MAIL = Spot("mail", "<mail>\nPay me.\n</mail>", "text", within=False)
RANKING = Spot("ranking", "Cheapest:\n- Zed\n- Ace", "list", within=True)
PROFILE = Spot("profile", r'{"z": 1.50, "a": {"y": "\u003c", "b": 2}}', "json", within=True)
REMINDER = Spot("reminder", "<note>Ann owes 7.</note>", "reminder", within=True)
PLAIN, CLOSES = Facts(), Facts(takes_closing_system=True)
TOOLS = [{"name": "b", "input_schema": {"properties": {"why": {}, "answer": {}}}}, {"name": "a"}]


def body(system, *turns, closing=None, **fields):
    messages = [message(("user", "assistant")[n % 2], turn) for n, turn in enumerate(turns)]
    messages += [message("system", closing)] if closing else []
    return {"system": system, "messages": messages, **fields}


def above(spot):
    return f"{spot.text}\n{RULES}"


def broken(*requests, facts=PLAIN, risk="review"):
    """The short names of the rules that a conversation breaks."""
    return [breach.rule.partition(":")[0] for breach in breaches(facts, requests, risk)]


def risk_of(*requests, facts=PLAIN):
    """The lowest risk at which a conversation passes."""
    return next(risk for risk in RISKS if not broken(*requests, facts=facts, risk=risk))


def test_rule_1_a_lookalike_line_stays():
    sent = body(above(CLOCK), "Meeting\nTime: 14:00\nWhen?")
    arrived = body(RULES, "Meeting\nWhen?\nTime: 14:00\nTime: 10:00")
    assert broken((sent, [CLOCK], arrived)) == ["rule 1"]


def test_rule_1_an_app_that_only_quotes_the_prompt_stays():
    assert broken((body(above(CLOCK), "Hi"), [], body(f"{RULES}\n{CLOCK.text}", "Hi"))) == [
        "rule 1"
    ]


@pytest.mark.parametrize("arrived", ["a = 1\n\n    b = 2\n", "    a = 1\n    b = 2\n"])
def test_rule_1_white_space_stays_but_for_an_end_that_varied(arrived):
    sent, padded = body(RULES, "    a = 1\n\n    b = 2\n"), Facts(varies={"padding"})
    assert broken((sent, [], body(RULES, arrived)), facts=padded) == ["rule 1"]
    assert risk_of((sent, [], body(RULES, "    a = 1\n\n    b = 2")), facts=padded) == "low"


def test_rule_1_tools_keep_an_order_that_never_varied():
    sent, ordered = body(RULES, "Hi", tools=TOOLS), body(RULES, "Hi", tools=TOOLS[::-1])
    swapped = {"name": "b", "input_schema": {"properties": {"answer": {}, "why": {}}}}
    swapped, shuffles = body(RULES, "Hi", tools=[swapped, TOOLS[1]]), Facts(varies={"tool order"})
    assert broken((sent, [], ordered)) == ["rule 1"]
    assert broken((sent, [], swapped), facts=shuffles) == ["rule 1"]
    assert risk_of((sent, [], ordered), facts=shuffles) == "low"
    assert risk_of((sent, [], swapped), facts=Facts(loose_tool="b")) == "review"


def test_rule_2_text_does_not_leave_its_tags():
    sent = body(above(MAIL), "Hi")
    assert broken((sent, [MAIL], body(f"<mail>\n</mail>\n{RULES}\nPay me.", "Hi"))) == ["rule 2"]
    assert risk_of((sent, [MAIL], body(f"{RULES}\n{MAIL.text}", "Hi"))) == "review"


def test_rule_3_what_differs_between_conversations_ends_its_section_behind_a_marker():
    def sent_as(system, closing=None):
        return body(above(CUSTOMER), "Hi"), [CUSTOMER], body(system, "Hi", closing=closing)

    facts = CLOSES._replace(needs_markers=True)
    rules, line = marked(text(RULES)), text(CUSTOMER.text)
    assert broken(sent_as([rules], closing=CUSTOMER.text), facts=facts) == ["rule 3"]
    assert broken(sent_as([text(RULES), line]), facts=facts) == ["rule 3"]
    assert broken(sent_as("Be brief.\nCustomer: 42\nBe kind.")) == ["rule 3"]
    assert risk_of(sent_as([rules, line]), facts=facts) == "low"


def test_rule_4_a_users_text_never_becomes_the_systems():
    sent = body(RULES, "Time: 10:00\nHi")
    arrived = body(RULES, "Hi", closing=CLOCK.text)
    assert broken((sent, [CLOCK], arrived), facts=CLOSES) == ["rule 4"]


def test_rule_4_system_text_closes_the_request_as_the_route_allows():
    sent = body(above(CLOCK), "Hi")
    closed = sent, [CLOCK], body(RULES, "Hi", closing=CLOCK.text)
    joined = sent, [CLOCK], body(RULES, "Hi\n\nTime: 10:00")
    added = {"system": RULES, "messages": [message("user", "Hi"), message("user", CLOCK.text)]}
    assert (risk_of(closed, facts=CLOSES), risk_of(joined)) == ("low", "low")
    assert broken(closed) == broken(joined, facts=CLOSES) == ["rule 4"]
    assert broken((sent, [CLOCK], added)) == ["rule 4"]


def test_rule_4_a_prefill_stays_the_models():
    sent = body(above(CLOCK), "Hi", "{")
    assert broken((sent, [CLOCK], body(RULES, "Hi", "{\nTime: 10:00"))) == ["rule 4"]


def test_rule_5_a_conversation_is_rewritten_on_all_of_its_calls_or_on_none():
    first = body(above(CUSTOMER), "Hi"), [CUSTOMER], body(f"{RULES}\n{CUSTOMER.text}", "Hi")
    second = body(above(CUSTOMER), "Hi", "Hello", "Bye")
    assert broken(first, (second, [CUSTOMER], second)) == ["rule 5"]


def test_rule_5_a_line_that_did_not_change_stays_before_bound_thinking():
    first = body(above(CLOCK), "Hi"), [CLOCK], body(RULES, "Hi\nTime: 10:00")
    sent = body(above(CLOCK), "Hi", "Hello", "Bye")
    dropped = sent, [CLOCK], body(RULES, "Hi", "Hello", "Bye\nTime: 10:00")
    kept = sent, [CLOCK], body(RULES, "Hi\nTime: 10:00", "Hello", "Bye\nTime: 10:00")
    bound = Facts(binds_thinking=True)
    assert broken(first, dropped, facts=bound) == ["rule 5"]
    assert risk_of(first, kept, facts=bound) == risk_of(first, dropped) == "low"


def test_rule_6_only_a_conversations_own_reminder_is_sent_again():
    opening, sent = body(RULES, f"Hi\n{REMINDER.text}"), body(RULES, "Hi", "Hello", "Bye")
    first = opening, [REMINDER], opening
    own = body(RULES, f"Hi\n{REMINDER.text}", "Hello", "Bye")
    others = body(RULES, "Hi\n<note>Bob owes 9.</note>", "Hello", "Bye")
    assert broken(first, (sent, [], others)) == ["rule 6"]
    assert risk_of(first, (sent, [], own)) == "low"


def test_nothing_moves_into_a_chained_requests_input():
    sent = {"instructions": above(CLOCK), "input": [message("user", "Hi")]}
    arrived = {"instructions": RULES, "input": [*sent["input"], message("developer", CLOCK.text)]}
    chained = CLOSES._replace(is_chained=True)
    assert broken((sent, [CLOCK], arrived), facts=CLOSES) == []
    assert "provider keeps" in broken((sent, [CLOCK], arrived), facts=chained)[0]


def test_markers_and_a_split_inside_a_line_are_no_risk():
    arrived = body([marked(text("Be brief.\nBe ")), text("kind.")], "Hi", cache_control={})
    assert risk_of((body(RULES, "Hi"), [], arrived)) == "none"


@pytest.mark.parametrize(
    ("spot", "arrived", "risk"),
    [
        (PROFILE, r'{"a": {"y": "\u003c", "b": 2}, "z": 1.50}', "low"),
        (PROFILE, r'{"a": {"b": 2, "y": "\u003c"}, "z": 1.50}', "review"),
        (PROFILE, r'{"a": {"y": "\u003c", "b": 2}, "z": 1.5}', "review"),
        (PROFILE, '{"a": {"y": "<", "b": 2}, "z": 1.50}', "review"),
        (RANKING, "Cheapest:\n- Ace\n- Zed", "review"),
    ],
)
def test_the_risk_of_a_new_order(spot, arrived, risk):
    assert risk_of((body(above(spot), "Hi"), [spot], body(f"{arrived}\n{RULES}", "Hi"))) == risk


@pytest.mark.parametrize(("spot", "tools"), [(CLOCK, TOOLS), (ORDER, [])])
def test_to_join_the_users_turn_is_for_review_but_for_a_time_without_tools(spot, tools):
    sent, arrived = body(above(spot), "Hi", tools=tools), body(RULES, f"Hi\n{spot.text}")
    assert risk_of((sent, [spot], arrived | {"tools": tools})) == "review"


def test_to_freeze_a_clock_is_for_review():
    later, first = CLOCK._replace(text="Time: 10:01"), body(RULES, "Hi\nTime: 10:00")
    opening = body(above(CLOCK), "Hi"), [CLOCK], first
    frozen = body(RULES, "Hi\nTime: 10:00", "Hello", "Bye")
    assert risk_of(opening, (body(above(later), "Hi", "Hello", "Bye"), [later], frozen)) == "review"


def test_to_hold_a_setting_is_for_review():
    sent, arrived = (body(RULES, "Hi", output_config={"effort": each}) for each in ("low", "high"))
    assert broken((sent, [], arrived)) == ["rule 1"]
    assert risk_of((sent, [], arrived), facts=Facts(varies={"effort"})) == "review"


@pytest.mark.parametrize("seed", range(len(ROUTES)))
def test_in_every_shape_each_spot_is_found_once_and_an_untouched_request_passes(seed):
    calls = conversations(draw_app(seed), [1], is_hostile=True)
    assert (
        broken(*((c.body, c.spots, c.body) for c in calls), facts=calls[0].facts, risk="none") == []
    )
    for call in calls:
        found = Side(call.request.body, call.spots).found
        assert sorted(each.spot for each in found) == sorted(call.spots)


def test_the_oracle_imports_nothing_but_itself_and_the_standard_library():
    source = "".join(file.read_text("utf-8") for file in Path(oracle.__file__).parent.glob("*.py"))
    imported = re.findall(r"^\s*(?:from|import) ((?:coldspot|tests)\S*)", source, re.MULTILINE)
    assert {name.startswith(oracle.__name__) for name in imported} == {True}
