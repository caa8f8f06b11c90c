"""Where a model can change its tools or its effort with no miss, that is the advice."""

import pytest

from tests.support.provider import GPT_5_6, OPUS, SONNET
from tests.support.traffic import agent_loop
from tests.support.wire import convert


@pytest.mark.parametrize(
    ("api", "model", "change", "advice"),
    [
        ("messages", OPUS, "tools", "tool_addition"),
        ("messages", OPUS, "effort", "append a system message with its own output_config.effort"),
        ("messages", SONNET, "tools", "Offer the same tools"),
        ("messages", SONNET, "effort", "Hold output_config.effort"),
        ("converse", OPUS, "tools", "Offer the same tools"),
        ("responses", GPT_5_6, "tools", "additional_tools"),
        ("chat", GPT_5_6, "tools", "Offer the same tools"),
    ],
)
def test_the_advice_depends_on_the_model_and_the_api(api, model, change, advice, report_of):
    traffic = agent_loop(model=OPUS if model == GPT_5_6 else model, **{change: "changing"})
    if api != "messages":
        traffic = convert(traffic, api, *[model] * (model == GPT_5_6))

    finding = report_of(traffic).findings[0]

    assert advice in finding.fix
    assert ("no miss" in finding.fix) == (not advice.startswith(("Hold", "Offer")))
    assert finding.saving_usd > 0
