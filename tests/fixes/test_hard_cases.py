"""Apps in which a careless fix would change what the model reads, or would not last."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from coldspot.capture.fixing import FileFixer
from coldspot.fixes.file import read_fixes
from tests.capture.test_fixing import through
from tests.fixes.guarantees.ways_in import CATALOG, learn
from tests.support.command import coldspot_json
from tests.support.gateways import edited
from tests.support.provider import GPT_5_4, OPUS, Request, bill
from tests.support.traffic import (
    START,
    agent_loop,
    exchanges,
    marker,
    message,
    prose,
    rotated,
    text,
    write_lines,
    write_log,
)
from tests.support.wire import convert

RULES = prose("rules", 2000)


def repaired(traffic, folder, risk="low"):
    return learn(write_log(folder / "log.jsonl", traffic), risk).repaired


def chat(system, turns=4, start=START):
    """One conversation. `system` gives the system prompt for a time."""
    history, traffic = [], []
    for turn in range(turns):
        history = [*history, message("user", prose(("ask", start, turn), 100))]
        words = system(start + timedelta(seconds=20 * turn))
        body = {"model": OPUS, "max_tokens": 99, "system": [text(words)], "messages": history}
        traffic.append(Request(body | {"cache_control": marker()}, 20 * turn))
        history = [*history, message("assistant", prose(("answer", start, turn), 100))]
    return traffic


@pytest.mark.parametrize(
    "system",
    [
        lambda now: f"Date: {now:%Y-%m-%d}\nTime: {now:%H:%M:%S}\n{RULES}",
        lambda now: f"Es ist {('Montag', 'Dienstag')[now.weekday()]}, der {now:%d.%m. %X}\n{RULES}",
        lambda now: f"You help. The time is {now:%H:%M:%S}. {' '.join(RULES.split())}",
        lambda now: f"\n    You help.\n    Time: {now:%H:%M:%S}\n    {RULES}\n    ",
    ],
    ids=["below the date", "in German", "in one long line", "in source code"],
)
def test_a_clock_is_still_mended_on_the_next_day(system, tmp_path):
    learnt = learn(write_log(tmp_path / "log.jsonl", chat(system)), "low")
    later = chat(system, start=START + timedelta(hours=30))

    fixed = through(FileFixer(read_fixes(learnt.file), CATALOG), later)

    assert bill(fixed) < 1.1 * bill(chat(lambda _: system(START)))


def test_a_long_line_is_marked_before_its_sentence_that_differs(tmp_path):
    shared = " ".join(RULES.split())
    chats = [
        chat(lambda _, name=name: f"{shared} You serve {name}. Be kind.", 1, START + timedelta(day))
        for day, name in enumerate(["Ann", "Bob", "Eve"])
    ]
    traffic = [replace(first, time=20 * at) for at, [first] in enumerate(chats)]

    first, second = repaired(traffic, tmp_path, "none")[0]["system"]

    assert (first["text"], second["text"]) == (f"{shared} ", "You serve Ann. Be kind.")
    assert "cache_control" in first


@pytest.mark.parametrize("risk", ["low", "review"])
def test_nothing_moves_into_messages_that_the_provider_keeps(risk, tmp_path):
    def body(turn):
        instructions, asked = f"Items in the cart: {turn}\n{RULES}", prose(turn, 50)
        follows = {"previous_response_id": f"resp_{turn - 1}"} if turn else {}
        return {"model": GPT_5_4, "instructions": instructions, "input": asked, **follows}

    traffic = [Request(body(turn), 20 * turn, api="responses") for turn in range(5)]
    lines = list(exchanges(traffic))
    for turn, line in enumerate(lines):
        line["response"]["id"] = f"resp_{turn}"

    fixed = learn(write_lines(tmp_path / "log.jsonl", lines), risk).repaired

    assert [each["input"] for each in fixed] == [each.body["input"] for each in traffic]
    for turn, each in enumerate(fixed):
        assert each["instructions"].endswith(f"Items in the cart: {turn}\n")


def test_a_schema_whose_order_never_varied_keeps_it(tmp_path):
    def edit(body, turn):
        schema = body["tools"][0]["input_schema"]
        schema["properties"] = dict(rotated([*schema["properties"].items()], turn))

    fixed = repaired(edited(agent_loop(4, result_tokens=100), edit), tmp_path)

    orders = {tuple(tool["input_schema"]["properties"]) for body in fixed for tool in body["tools"]}
    assert orders == {("path", "query", "limit", "mode")}


def test_only_the_json_that_varied_is_put_in_order(tmp_path):
    pasted = '{\n  "import": "./a.mjs",\n  "default": "./a.js",\n  "size": 1.50\n}'

    def edit(body, turn):
        settings = json.dumps(dict(rotated([("tone", "dry"), ("lang", "en")], turn)))
        body["system"][0]["text"] = f"Settings: {settings}\n{RULES}"
        body["messages"][0]["content"][0]["text"] = pasted

    fixed = repaired(edited(agent_loop(4, result_tokens=100), edit), tmp_path)

    assert len({body["system"][0]["text"] for body in fixed}) == 1
    assert {body["messages"][0]["content"][0]["text"] for body in fixed} == {pasted}


@pytest.mark.parametrize("risk", ["low", "review"])
def test_a_task_behind_a_growing_history_stays_in_its_tags(risk, tmp_path):
    task = f"<task>\n{prose('task', 1500)}\n</task>"

    def history(turn):
        steps = "".join(f"<step>\n{prose(step, 200)}\n</step>\n" for step in range(turn + 1))
        return f"<history>\n{steps}</history>"

    def body(turn):
        asked = f"{history(turn)}\n{task}\n<page>\n{prose(('page', turn), 200)}\n</page>"
        messages = [{"role": "system", "content": RULES}, {"role": "user", "content": asked}]
        return {"model": GPT_5_4, "messages": messages}

    traffic = [Request(body(turn), 20 * turn, api="chat") for turn in range(6)]

    for turn, fixed in enumerate(repaired(traffic, tmp_path, risk)):
        [_, asked] = fixed["messages"]
        assert task in asked["content"]
        assert history(turn) in asked["content"]


def test_two_tasks_in_one_template_stay_where_they_are(tmp_path):
    def loop(seed):
        def edit(body, _):
            asked = f"Solve this task.\n\n{prose(('task', seed), 60)}\n\n{prose('how', 600)}"
            body["messages"][0]["content"][0]["text"] = asked

        sent = agent_loop(5, seed=seed, start=200 * seed, markers="system+auto", result_tokens=300)
        return edited(sent, edit)

    traffic = loop(0) + loop(1)

    assert repaired(traffic, tmp_path) == [each.body for each in traffic]


def on_an_own_server(traffic, folder):
    """The log, and each request's roles. Such a server's template may take no other message."""
    lines = list(exchanges(convert(traffic, "chat", GPT_5_4)))
    for line in lines:
        line["url"] = "http://localhost:8080/v1/chat/completions"
        line["request"]["model"] = line["response"]["model"] = "qwen3-8b"
    return write_lines(folder / "log.jsonl", lines), [roles(line["request"]) for line in lines]


def roles(body):
    return [each["role"] for each in body["messages"]]


def test_a_clock_in_a_tool_loop_adds_no_message_and_needs_review(tmp_path):
    log, sent = on_an_own_server(agent_loop(4, timestamp="system", result_tokens=300), tmp_path)

    [finding] = coldspot_json("report", log)["findings"]
    fixed = learn(log, "review").repaired

    assert finding["quality_risk"] == "review"
    assert list(map(roles, fixed)) == sent
    assert all("Current time" in json.dumps(body["messages"][-1]) for body in fixed)


def test_a_clock_in_a_chat_joins_the_last_message(tmp_path):
    log, sent = on_an_own_server(chat(lambda now: f"Time: {now:%H:%M:%S}\n{RULES}"), tmp_path)

    fixed = learn(log, "low").repaired

    assert list(map(roles, fixed)) == sent
    assert "Time: 09:01:00" in json.dumps(fixed[-1]["messages"][-1])
