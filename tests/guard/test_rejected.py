"""A request that the API would reject fails `check` and the fixture, and is in the report."""

from pathlib import Path

import pytest

from coldspot.guard.fixture import PromptCache
from tests.capture.commands import run
from tests.support.command import coldspot_json
from tests.support.traffic import agent_loop, exchanges, marked, text, with_fields, write_lines

pytestmark = pytest.mark.usefixtures("project")

RULES = [text(f"Rule {number}.") for number in range(4)]
SYSTEMS = {
    "at most 4 markers": list(map(marked, RULES)),
    "1h marker may not come after": [marked(RULES[0]), marked(RULES[1], "1h")],
    "Empty text takes no marker": [RULES[0], marked(text(""))],
}


def traffic(system):
    return with_fields(agent_loop(2), lambda _: {"system": system})


@pytest.mark.parametrize(("message", "system"), SYSTEMS.items())
def test_each_guard_names_the_rule(message, system):
    log, cache = write_lines(Path("log"), exchanges(traffic(system), usage=False)), PromptCache()
    for request in traffic(system):
        cache.add(request.body)

    checked, findings = run("check", log), coldspot_json("report", log)["findings"]

    assert (checked.exit_code, message in " ".join(checked.stdout.split())) == (1, True)
    assert any(each["cause"] == "rejected" and message in each["fix"] for each in findings)
    with pytest.raises(pytest.fail.Exception, match="rejected"):
        cache.expect_cached()


@pytest.mark.parametrize("system", SYSTEMS.values())
def test_a_request_that_was_accepted_passes(system):
    lines = exchanges(agent_loop(2))
    sent = (line | {"request": line["request"] | {"system": system}} for line in lines)

    assert "rejected" not in run("check", write_lines(Path("log"), sent)).stdout
