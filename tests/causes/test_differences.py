"""A difference gets its smallest true description, and a fix of its own, wherever it stands."""

import json
import random

import pytest
from pytest import approx

from tests.support.gateways import edited
from tests.support.provider import GPT_5_4, bill
from tests.support.traffic import agent_loop, message, prose, text
from tests.support.wire import convert

NAMES = ["alpha", "beta", "gamma", "delta", "epsilon", "zeta"]
WHITESPACE, ORDER, JSON = "Only whitespace", "in another order", "The same JSON"
URL, REASONING = "The URL of an earlier", "Reasoning is dropped"


def loop(turns=7, **switches):
    return agent_loop(turns, markers="system+auto", result_tokens=400, **switches)


def shuffled(seed):
    return random.Random(seed).sample(NAMES, len(NAMES))


def holds(report, traffic, fixed, title):
    [finding] = report.findings
    assert title in finding.title
    assert "Move the text" not in finding.fix
    assert finding.saving_usd == approx(bill(traffic) - bill(fixed), rel=0.1)


# name: the title, and a text in its nth version
VERSIONS = {
    "line endings": (WHITESPACE, lambda n: ("\r" * n + "\n").join(NAMES)),
    "spaces after commas": (WHITESPACE, lambda n: ("," + " " * n).join(NAMES)),
    "lines": (ORDER, lambda n: "\n".join(shuffled(n))),
    "numbered lines": (ORDER, lambda n: "\n".join(map(str, enumerate(shuffled(n))))),
    "items in a sentence": (ORDER, lambda n: f"Use {', '.join(shuffled(n))} only."),
    "numbers": (JSON, lambda n: '{"limit": 5' + ["", ".0", ".00"][n] + "}"),
    "a signature": (URL, lambda n: f"See https://files.example/a.png?Expires={n}&Signature=f{n}0"),
}
PLACES = {
    "a tool": lambda body: (body["tools"][1], "description"),
    "the system prompt": lambda body: (body["system"][0], "text"),
    "the question": lambda body: (body["messages"][0]["content"][0], "text"),
}


def with_version(traffic, place, version):
    def edit(body, index):
        holder, key = PLACES[place](body)
        holder[key] = f"{version(index)}\n{holder[key]}"

    return edited(traffic, edit)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", VERSIONS)
def test_the_same_text_in_another_form(name, place, report_of):
    title, version = VERSIONS[name]
    traffic = with_version(loop(), place, lambda i: version(i // 3))

    holds(report_of(traffic), traffic, with_version(loop(), place, lambda _: version(0)), title)


@pytest.mark.parametrize("name", ["line endings", "numbered lines", "a signature"])
def test_another_form_in_each_conversation(name, report_of):
    title, version = VERSIONS[name]
    healthy = [call for n in range(3) for call in loop(2, seed=n, start=50 * n)]
    traffic = with_version(healthy, "the system prompt", lambda i: version(i // 2))
    fixed = with_version(healthy, "the system prompt", lambda _: version(0))

    holds(report_of(traffic), traffic, fixed, title)


def test_a_query_that_signs_nothing_is_other_content(report_of):
    traffic = with_version(loop(), "the question", lambda i: f"https://a.example/list?page={i}")

    [finding] = report_of(traffic).findings

    assert URL not in finding.title


def image(url):
    return {"type": "image", "source": {"type": "url", "url": url}}


def results(body):
    return [turn["content"][0] for turn in body["messages"][2::2]]


def python_for_json(body, index, is_faulty):
    for at, result in enumerate(results(body), 1):
        spell = repr if is_faulty and at < index else json.dumps
        result["content"] = spell({"ok": True, "next": None, "text": result["content"]})


def signed_image_in_a_result(body, index, is_faulty):
    for result in results(body)[:1]:
        signed = image(f"https://files.example/a.png?sig={index * is_faulty}")
        result["content"] = [text(result["content"]), signed]


def token_in_a_path(body, index, is_faulty):
    body["messages"][0]["content"].append(image(f"https://a.example/s{index * is_faulty}/a.png"))


def reasoning_in_tags(body, index, is_faulty):
    for at, reply in enumerate(body["messages"][1::2], 1):
        if at == index or not is_faulty:
            said = reply["content"][0]
            said["text"] = f"<think>{prose(at, 100)}</think>\n{said['text']}"


def blocks_joined(body, index, is_faulty):
    notes = [prose("notes", 40), body["messages"][0]["content"][0]["text"]]
    body["messages"][0] = message(
        "user", *(["\n\n".join(notes)] if is_faulty and index > 3 else notes)
    )


def examples_shuffled(body, index, is_faulty):
    for name in shuffled(index * is_faulty):
        body["messages"][:0] = message("user", prose(name, 50)), message("assistant", f"{name}.")


def rules_saved(body, index, is_faulty):
    rules = "Use tabs." if is_faulty and index > 3 else "Use spaces, and be brief."
    body["system"][0]["text"] = f"{rules}\n{body['system'][0]['text']}"


CLIENTS = {
    python_for_json: JSON,
    signed_image_in_a_result: URL,
    token_in_a_path: "An earlier image or file changes",
    reasoning_in_tags: REASONING,
    blocks_joined: "cut into other blocks",
    examples_shuffled: ORDER,
    rules_saved: "The system prompt changes in mid-conversation",
}


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.__name__)
def test_a_history_that_is_rebuilt_in_another_form(client, report_of):
    traffic = edited(loop(), lambda body, index: client(body, index, True))
    fixed = edited(loop(), lambda body, index: client(body, index, False))

    holds(report_of(traffic), traffic, fixed, CLIENTS[client])


def test_a_system_prompt_that_changes_twice_has_text_to_move(report_of):
    traffic = with_version(loop(), "the system prompt", lambda i: f"It is {i // 3} o'clock.")

    [finding] = report_of(traffic).findings

    assert "Move the text" in finding.fix


def test_reasoning_items_that_lose_their_encrypted_content(report_of):
    def with_reasoning(body, index):
        encrypted = {} if index == 4 else {"encrypted_content": "gAAAA" * 400}
        if index:
            body["input"].insert(2, {"type": "reasoning", "id": "rs_1", "summary": [], **encrypted})

    [finding] = report_of(edited(convert(loop(), "responses", GPT_5_4), with_reasoning)).findings

    assert REASONING in finding.title
    assert finding.saving_usd > 0
