"""Which recipe a fix gets. `tests/frameworks` runs each of them in its real framework."""

import builtins
import json
import re
import symtable
from dataclasses import replace
from textwrap import dedent

import pytest

from coldspot.apis import exchange_call
from coldspot.fixes.file import as_data
from coldspot.fixes.markers import Bridge, MarkLast, MarkShared
from coldspot.fixes.recipes import recipe, stands_for
from coldspot.fixes.recipes.rows import book
from coldspot.fixes.recipes.tasks import FixedRequest
from coldspot.fixes.recipes.words import filled_in
from coldspot.link.layout import lay_out
from coldspot.providers import Catalog
from tests.support.command import coldspot_json
from tests.support.provider import OPUS, SONNET
from tests.support.traffic import agent_loop, message, prose, tool, write_log

LAST, SYSTEM = MarkLast(), MarkShared("system", 1)
POINTER = 'coldspot.use_fixes("fixes.toml")'


def layout(client, url="https://api.anthropic.com/v1/messages", origin=None, model=OPUS):
    body = {
        "model": model,
        "tools": [tool("find"), tool("track")],
        "system": prose("rules", 2000),
        "messages": [message("user", "Where is it?")],
    }
    call = exchange_call(json.dumps(body).encode(), None, url=url, headers={})
    call.framework, call.origin = client, origin
    return lay_out(call, Catalog().rules_for(call))


def recipes(tmp_path, client, traffic, *flags):
    log = write_log(tmp_path / "log.jsonl", [replace(r, line={"client": client}) for r in traffic])
    return {each["cause"]: each["recipe"] for each in coldspot_json("fix", log, *flags)["fixes"]}


def taken_from_outside(code):
    """The names that Python code uses and does not define."""
    module = symtable.symtable(code, "recipe", "exec")
    scopes, used = [module], set()
    for scope in scopes:
        scopes += scope.get_children()
        used |= {s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced()}
    defined = {each.get_name() for each in module.get_symbols() if each.is_local()}
    return used - defined - set(dir(builtins))


@pytest.mark.parametrize("name", [n for n, c in book().clients.items() if c.language == "python"])
def test_the_words_tell_of_every_name_that_the_code_needs(name):
    client, fixed = book().clients[name], FixedRequest((), layout(name))
    texts = [book().remarks["no_recipe"], book().remarks["no_recipe_at_review"]]
    for row in book().recipe:
        if name in row.clients:
            texts += [f"{client.holds} {book().preface(task)} {row.text}" for task in row.tasks]

    for text in texts:
        paragraphs = filled_in(text.strip(), fixed, client).split("\n\n")
        told = re.findall(r"`(\w+)", " ".join(p for p in paragraphs if p[0] != " "))
        code = "\n".join(dedent(p) for p in paragraphs if p[0] == " ")
        assert taken_from_outside(code) <= set(told), text


def test_a_framework_with_no_setting_is_told_of_use_fixes_and_of_no_lower_layer(tmp_path):
    (given,) = recipes(tmp_path, "crewai", agent_loop(markers="none")).values()

    assert POINTER in given
    assert "CrewAI" in given
    assert "cache_control" not in given


def test_use_fixes_is_given_the_risk_that_the_fix_needs(tmp_path):
    traffic = agent_loop(model=SONNET, timestamp="system")

    at_review = recipes(tmp_path, "crewai", traffic, "--risk", "review")["volatile_text"]

    assert 'coldspot.use_fixes("fixes.toml", risk="review")' in at_review
    assert "--risk review --output fixes.toml" in at_review
    assert POINTER in recipes(tmp_path, "crewai", traffic)["volatile_text"]


def test_a_framework_that_rewords_a_closing_system_message_has_no_recipe_for_one(tmp_path):
    def given(model):
        traffic = with_model(agent_loop(timestamp="system"), model)
        return recipes(tmp_path, "litellm", traffic)["volatile_text"]

    def with_model(traffic, model):
        return [replace(each, body=each.body | {"model": model}) for each in traffic]

    assert '"role": "system"' in given(OPUS)
    assert POINTER in given("claude-opus-5-6")


def test_use_fixes_is_not_offered_where_it_would_change_nothing(tmp_path):
    bedrock = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.{OPUS}/invoke"
    sliding = recipes(tmp_path, "crewai", agent_loop(30, history="window"), "--risk", "review")

    assert sliding["history_trimmed"] is None
    assert recipe((LAST,), (LAST,), layout("haystack-ai", bedrock)) is None


def test_a_program_in_node_is_given_no_python():
    assert recipe((LAST,), (LAST,), layout("anthropic", origin="app.py:3"))
    assert recipe((LAST,), (LAST,), layout("anthropic", origin="src/app.mts:3")) is None


def test_one_setting_that_mends_two_faults_is_given_for_both():
    first, second = (recipe((fix,), (SYSTEM, LAST), layout("dspy")) for fix in (SYSTEM, LAST))

    assert first == second
    assert 'prefix="history"' in first


@pytest.mark.parametrize(
    ("client", "fixes", "expected"),
    [
        ("anthropic", (LAST,), [LAST]),
        ("anthropic", (LAST, Bridge()), [LAST]),
        ("crewai", (LAST, Bridge()), [LAST, Bridge()]),
        ("smolagents", (LAST,), [LAST, SYSTEM]),
        ("google-adk", (SYSTEM,), [SYSTEM, MarkShared("tools", 2), LAST]),
        ("llama-index", (SYSTEM, LAST), [LAST]),
    ],
)
def test_a_recipe_stands_for_what_its_setting_does(client, fixes, expected):
    stood_for = stands_for(fixes, fixes, layout(client))

    assert list(map(as_data, stood_for)) == list(map(as_data, expected))


def test_a_recipe_that_does_less_says_so():
    assert "may save less" in recipe((SYSTEM, LAST), (SYSTEM, LAST), layout("llama-index"))
    assert "may save less" not in recipe((LAST,), (LAST,), layout("llama-index"))


def test_a_models_name_cannot_add_to_the_code():
    given = recipe((LAST,), (LAST,), layout("aider", model=f"{OPUS}\n  api_base: elsewhere"))

    assert "elsewhere" not in given
    assert "name: anthropic/MODEL" in given
