"""A fix of low risk keeps what the prompt means, also on the days after the log."""

import json
import random
from dataclasses import replace

import pytest
from pytest import approx

from tests.capture.test_fixing import learn, through
from tests.fixes.promises import fix
from tests.support.gateways import edited
from tests.support.provider import bill
from tests.support.traffic import agent_loop, message, write_log

pytestmark = pytest.mark.usefixtures("project")


def drawn(seed, items=("alpha", "beta", "gamma", "delta", "zeta")):
    return random.Random(seed).sample(items, len(items))


def loop(opening, **switches):
    def edit(body, index):
        body["system"][0]["text"] = f"{opening(index)}\n{body['system'][0]['text']}"

    return edited(agent_loop(6, result_tokens=300, **switches), edit)


def kept_promise(traffic, folder, *flags):
    promise, fixed = fix(write_log(folder / "log.jsonl", traffic), traffic, *flags)
    assert 0 < promise["saving_usd"] == approx(bill(traffic) - bill(fixed), rel=0.05)
    return fixed


ORDERED = {
    "a ranking": lambda n: f"Leaderboard, best first: {', '.join(drawn(n))}",
    "a route": lambda n: json.dumps({"route": drawn(n)}),
    "numbers": lambda n: f"At: {', '.join(drawn(n, ('10', '250', '7', '33')))}",
    "options": lambda n: "\n".join(map("{}. {}".format, "ABCDE", drawn(n))),
    "code": lambda n: "```python\nfor x in xs:\n    add(x)\n" + n % 2 * "    " + "commit()\n```",
}


@pytest.mark.parametrize("name", ORDERED)
def test_an_order_or_a_nesting_that_means_something_is_kept(name, tmp_path):
    traffic = loop(ORDERED[name])
    _, fixed = fix(write_log(tmp_path / "log.jsonl", traffic), traffic)

    for turn, request in enumerate(fixed):
        said = [*request.body["system"], *request.body["messages"][-1]["content"]]
        lines = "\n".join(block.get("text", "") for block in said).splitlines()
        assert set(ORDERED[name](turn).splitlines()) <= set(lines)


def test_a_prefill_stays_out_of_the_history(tmp_path):
    traffic = [
        replace(r, body=r.body | {"messages": [*r.body["messages"], message("assistant", "{")]})
        for r in agent_loop(6)
    ]

    fixed = kept_promise(traffic, tmp_path)

    assert [json.dumps(each.body).count('"text": "{"') for each in fixed] == [1] * 6


def test_a_time_in_a_short_description_is_moved(tmp_path):
    def edit(body, index):
        body["tools"][0]["description"] = f"Read a file. Now is 09:{index:02}."

    fixed = kept_promise(edited(agent_loop(6), edit), tmp_path, "--risk", "review")

    assert {each.body["tools"][0]["description"].strip() for each in fixed} == {"Read a file."}
    assert "09:05" in fixed[5].body["messages"][-1]["content"][-1]["text"]


def test_a_fix_that_was_learnt_on_a_thursday_works_on_friday():
    fixer = learn(loop(lambda n: f"Thursday 08:37:0{n} is the time now."))
    friday = loop(lambda n: f"Friday 09:11:0{n} is the time now.", seed=1)

    assert bill(through(fixer, friday)) <= 1.05 * bill(loop(lambda _: "", seed=1))


def test_no_marker_is_added_behind_changing_text_that_was_not_found():
    fixer = learn(loop(lambda n: f"Current time: 08:37:0{n}", markers="none"))
    reworded = loop(lambda n: f"The clock says 09:11:0{n}", markers="none", seed=1)

    assert through(fixer, reworded) == reworded
