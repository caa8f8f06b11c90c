"""When a fixer hears of a refusal, and when the original is worth sending."""

import json

import pytest

from coldspot.capture.safeguards import SafeFixer
from tests.capture.clients import HELLO
from tests.capture.fixers import Instructing

URL = "https://gateway.example/v1/messages"


@pytest.mark.parametrize(
    ("statuses", "is_dropped"),
    [([400], True), ([500], False), ([500, 500], True), ([500, 200, 500], False)],
)
def test_a_server_error_counts_only_the_second_time_in_a_row(statuses, is_dropped):
    fixer, warnings = Instructing(), []
    safe = SafeFixer(fixer, warnings.append)

    for status in statuses:
        if status == 200:
            safe.accepted(["f1"])
        else:
            safe.refused(["f1"], status, URL, {}, b"{}")

    assert (fixer.dropped, len(warnings)) == (["f1"] * is_dropped, is_dropped)


@pytest.mark.parametrize(("signature", "is_resent"), [("EqQB", False), ("", True)])
def test_a_server_error_is_left_to_the_client_where_thinking_is_signed(signature, is_resent):
    thought = {"role": "assistant", "content": [{"type": "thinking", "signature": signature}]}
    body = json.dumps(HELLO | {"messages": [thought]}).encode()

    refusals = SafeFixer(Instructing(), pytest.fail).rewrite(URL, {}, body, {}).refusals

    assert (400 in refusals, 500 in refusals) == (True, is_resent)
