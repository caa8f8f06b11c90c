import pytest

from coldspot.apis import exchange_call

HELLO = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
REPLY = {"usage": {"input_tokens": 10}}


def facts(fields=None, headers=None, reply=None):
    call = exchange_call(HELLO | (fields or {}), REPLY | (reply or {}), headers=headers)
    return call.clues.facts


def test_fields_headers_and_the_servers_remarks_are_named_as_a_user_would_search_for_them():
    reply = {
        "provider": "Google",
        "context_management": {"applied_edits": [{"type": "clear_tools"}, {"type": "clear_tools"}]},
        "diagnostics": {"cache_miss_reason": {"type": "tools_changed"}},
    }
    fields = {"temperature": 0.2, "thinking": {"type": "adaptive"}}
    assert sorted(facts(fields, {"Anthropic-Beta": "b, a"}, reply)) == [
        ("diagnosis", "tools_changed"),
        ("field temperature", "0.2"),
        ("field thinking", '{"type":"adaptive"}'),
        ("header anthropic-beta", "a,b"),
        ("server edit", "clear_tools"),
        ("upstream", "Google"),
    ]


def test_calls_that_differ_only_in_their_ids_share_their_clues():
    first, second = (
        exchange_call(
            HELLO | {"temperature": 1, "metadata": {"run": n}},
            REPLY | {"id": n},
            headers={"request-id": n, "date": n, "content-length": n, "x-ratelimit-left": n},
        )
        for n in "12"
    )
    assert first.clues is second.clues


@pytest.mark.parametrize(
    ("fields", "headers"),
    [
        ({}, {"Authorization": "Bearer example", "x-api-key": "example", "cookie": "example"}),
        ({}, {"x-our-gateway": "example"}),
        ({"prompt_cache_key": "example"}, {}),
        ({"provider": {"api_key": "example"}}, {}),
        ({"context_management": {"instructions": "Keep each example, please."}}, {}),
    ],
)
def test_no_credential_or_free_text_is_shown(fields, headers):
    assert "example" not in str(facts(fields, headers))


def test_a_hidden_value_still_tells_calls_apart():
    assert facts(headers={"x-tenant": "north"}) != facts(headers={"x-tenant": "south"})


@pytest.mark.parametrize(("letters", "is_whole"), [(6, True), (7, False)])
def test_a_value_is_cut_to_80_characters(letters, is_whole):
    [(_, value)] = facts({"include": ["abcd"] * 10 + ["x" * letters]})
    assert (len(value), value.endswith('"]')) == (80, is_whole)


def test_values_that_differ_behind_the_cut_still_differ():
    assert facts({"include": ["abcd"] * 20 + ["a"]}) != facts({"include": ["abcd"] * 20 + ["b"]})
