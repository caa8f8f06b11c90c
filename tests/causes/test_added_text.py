"""Text that is added, or sent twice, is not text that changes. Nor is a field beside the text."""

import pytest
from pytest import approx

from tests.support.gateways import Behind, edited
from tests.support.provider import GPT_5_4, GPT_5_6, OPUS, Provider, Request, bill
from tests.support.traffic import agent_loop, marked, message, prose, text
from tests.support.wire import convert

SYSTEM = prose("system", 1500)


def request(turn, *messages, seed=0):
    system = [marked(text(SYSTEM))]
    body = {"model": OPUS, "max_tokens": 99, "system": system, "messages": list(messages)}
    return Request(body, turn * 20 + seed)


def journal(*, split=False, ending="", ask=(), seed=0, mark=marked):
    """All that an agent has seen is one text, or else one block for each step."""
    for turn in range(10):
        steps = [f"Step {at}: {prose((seed, at), 400)}\n" for at in range(turn + 1)]
        if split:
            blocks = [*steps[:-1], marked(text(steps[-1])), *filter(None, [ending])]
        else:
            blocks = [mark(text("".join(steps) + ending))]
        yield request(turn, message("user", *blocks, *ask), seed=seed)


def in_order(*conversations):
    return sorted((each for own in conversations for each in own), key=lambda each: each.time)


@pytest.mark.parametrize(
    "variant", [{}, {"ending": "</steps>\nWhat next?"}, {"ask": ["What next?"]}, {"mark": dict}]
)
def test_a_block_that_grows_is_one_conversation_and_is_split(variant, report_of):
    traffic = in_order(*(journal(seed=seed, **variant) for seed in range(2)))
    fixed = in_order(*(journal(seed=seed, split=True, **variant) for seed in range(2)))

    report = report_of(traffic)

    assert report.totals.conversations == 2
    assert any("Send each addition as a block" in each.fix for each in report.findings)
    assert {each.quality_risk for each in report.findings} == {"none"}
    assert report.totals.saving_usd == approx(bill(traffic) - bill(fixed), rel=0.1)


def test_a_block_that_grows_is_no_fault_where_any_prefix_is_cached(report_of):
    report = report_of(convert(list(journal()), "chat", GPT_5_4))

    assert (report.totals.conversations, report.findings) == (1, [])


def test_a_question_that_is_asked_again_with_more_detail_is_no_fault(report_of):
    first, second, *_ = journal()

    assert report_of([first, second]).totals.conversations == 2


def notebook(mark_history, ending):
    """Past exchanges stand between the examples and an ending that is new on each call."""
    for turn in range(8):
        history = [message("user", prose("example", 500)), message("assistant", "Like this.")]
        for at in range(turn):
            history += [message("user", prose(at, 150)), message("assistant", prose(-at - 1, 150))]
        if mark_history:
            history[-1] = message("assistant", marked(history[-1]["content"][0]))
        yield request(turn, *history, *ending(turn))


ENDINGS = {
    "a file": lambda turn: [
        message("user", prose(("file", turn), 600)),
        message("assistant", "I have read it."),
        message("user", prose(("ask", turn), 50)),
    ],
    "a question": lambda turn: [message("user", prose(("ask", turn), 600))],
    "the same file": lambda turn: [
        message("user", prose("file", 600)),
        message("assistant", "I have read it."),
        message("user", prose(("ask", turn), 50)),
    ],
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_history_that_grows_in_the_middle_is_marked_at_its_end(ending, report_of):
    traffic, fixed = (list(notebook(mark, ENDINGS[ending])) for mark in (False, True))

    report = report_of(traffic)

    assert report.totals.conversations == 1
    assert {each.quality_risk for each in report.findings} == {"none"}
    assert report.totals.saving_usd == approx(bill(traffic) - bill(fixed), rel=0.1)
    assert report_of(fixed).findings == []


@pytest.mark.parametrize("ending", ["a file", "the same file"])
def test_so_it_is_where_nothing_is_marked(ending, report_of):
    traffic, fixed = (
        edited(notebook(mark, ENDINGS[ending]), lambda body, _: body.update(system=SYSTEM))
        for mark in (False, True)
    )

    report = report_of(traffic)

    assert [each.cause for each in report.findings] == ["no_marker"]
    assert report.totals.conversations == 1
    assert report.totals.saving_usd == approx(bill(traffic) - bill(fixed), rel=0.1)


def again_as_a_block(body, turn):
    body["system"] *= turn + 1


def again_in_the_text(body, turn):
    body["system"] = [text("\n\n".join([body["system"][0]["text"]] * (turn + 1)))]


def question_twice(body, turn):
    body["messages"].append(body["messages"][-1])


@pytest.mark.parametrize("duplicate", [again_as_a_block, again_in_the_text, question_twice])
def test_a_message_that_is_sent_twice_is_sent_once(duplicate, report_of):
    healthy = agent_loop(6, user_every=1, result_tokens=500)
    traffic = edited(healthy, duplicate)

    report = report_of(traffic)

    [finding] = report.findings
    assert "duplicated" in finding.title
    assert "Send it once" in finding.fix
    assert report.totals.conversations == 1
    assert finding.saving_usd == approx(bill(traffic) - bill(healthy), rel=0.1)


def rendering(field):
    """A provider that puts this field of each message into the prompt."""

    def rendered(body, _):
        for each in body.get("messages") or body["input"]:
            if field in each:
                each["content"] = f"{each[field]}: {each['content']}"

    return Behind(lambda request: edited([request], rendered)[0])


def with_field(api, model, field, value):
    def add(body, turn):
        turns = body.get("messages") or body["input"]
        for reply in [each for each in turns if each.get("role") == "assistant"][:1]:
            reply[field] = value(turn)

    return edited(convert(agent_loop(10, user_every=1), api, model), add)


@pytest.mark.parametrize(
    ("api", "model", "field"),
    [("responses", GPT_5_6, "phase"), ("chat", GPT_5_4, "name"), ("chat", GPT_5_4, "channel")],
)
def test_a_field_that_the_provider_renders_is_named(api, model, field, report_of):
    traffic = with_field(api, model, field, lambda turn: "ab"[turn > 5])
    healthy = with_field(api, model, field, lambda turn: "a")

    [finding] = report_of(traffic, rendering(field)).findings

    assert finding.cause == "history_edited"
    assert finding.path.endswith(f"].{field}")
    saving = bill(traffic, rendering(field)) - bill(healthy, rendering(field))
    assert finding.saving_usd == approx(saving, rel=0.15)


def test_a_field_that_the_provider_ignores_is_not_blamed_for_its_slips(report_of):
    traffic = with_field("chat", GPT_5_4, "sent_at", str)

    findings = report_of(traffic, Provider(reliability=0.7, seed=1)).findings

    assert [finding.cause for finding in findings] == ["provider_miss"]
