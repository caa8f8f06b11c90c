"""Results built by hand, so that a renderer's test states every figure that it expects."""

import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from msgspec.structs import replace

from coldspot.model.charts import Amount, Charts, Trend
from coldspot.model.report import (
    CallBreak,
    Checked,
    Example,
    ExplainedCall,
    Finding,
    Group,
    Replay,
    Report,
    Tokens,
    Totals,
    Window,
)
from coldspot.render.explain import explanation_text
from coldspot.views.listing import Legend, Section

START = datetime(2026, 11, 3, 9, 14, 2, tzinfo=UTC)
WINDOW = Window(START, START + timedelta(days=2), days=3)
TOTALS = Totals(
    calls=412,
    conversations=38,
    uncached_input=1_000,
    cache_read=12_000,
    cache_write=87_000,
    output=5_000,
    hit_rate=0.12,
    cost_usd=41.2,
    no_cache_usd=35.1,
    saving_usd=33.3,
    monthly_usd=333.0,
    expected_usd=1.1,
    expected_calls=38,
    estimated_calls=0,
    unpriced_calls=0,
    skipped_records=0,
)
FINDING = Finding(
    id="volatile_text:system",
    cause="volatile_text",
    title="A timestamp changes in system[0]",
    path="system[0]",
    calls=374,
    cost_usd=30.0,
    saving_usd=28.1,
    monthly_usd=281.0,
    evidence="content",
    estimated=False,
    quality_risk="low",
    fix="Move it to the end of the last user message.",
    fix_with=[],
    first_seen=START,
    last_seen=START,
    example=Example("agent.jsonl:2", "Current time: 09:14:02 You", "Current time: 09:14:23 You"),
    detail={},
    action="Move the time",
)
CALL = ExplainedCall(
    id="msg_1",
    source="agent.jsonl:1",
    time=START,
    model="claude-opus-5-5",
    conversation=0,
    pause_seconds=None,
    observed=Tokens(uncached_input=2_000, cache_read=5_000, cache_write=3_000, output=10),
    predicted=Tokens(uncached_input=2_000, cache_read=4_990, cache_write=3_010, output=None),
    repaired=Tokens(uncached_input=0, cache_read=9_000, cache_write=1_000, output=None),
    cost_usd=0.25,
    lost_usd=None,
    breaks=[],
    provider_reason=None,
)


def finding(**changes):
    return replace(FINDING, **changes)


def call(**changes):
    return replace(CALL, **changes)


def report(*findings, models=("claude-opus-5-5",), groups=(), notes=(), **totals):
    return Report(
        window=WINDOW,
        basis=WINDOW,
        apps=1,
        models=list(models),
        checked=Checked(400, 400, 0),
        replay=Replay(412, 410),
        totals=replace(TOTALS, **totals),
        findings=list(findings),
        groups=list(groups),
        notes=list(notes),
        warnings=[],
    )


def charts(result):
    """Nothing to draw for any of the report's apps and groups."""
    amounts = Amount(41.2, 88_000), Amount(30.0, 70_000)
    trend = Trend(412, 0.12, *amounts, 0, 0, periods=[], period_seconds=60, losses={}, apps=[])
    return Charts(trend, {}, {group.key: trend for group in result.groups}, [], {})


def report_full_of(text):
    """The text stands in every place that a log can reach."""
    example = Example(text, text, text + " again")
    found = finding(
        id=text, title=text, path=text, fix=text, action=text, example=example, app=text
    )
    full = report(found, models=[text], groups=[Group(text, TOTALS, text)], notes=[text])
    return replace(full, apps=2)


def call_full_of(text):
    return call(
        id=text,
        source=f"{text}:1",
        model=text,
        breaks=[CallBreak("volatile_text", text)],
        provider_reason=text,
    )


def uncoloured(text):
    return re.sub("\x1b\\[(?:[012]|3[1-4])m", "", text)


def explained_text(calls):
    legend = Legend(
        replay=any(call.predicted and call.observed for call in calls),
        estimate=any(call.observed is None for call in calls),
        breaks=any(call.breaks for call in calls),
    )
    conversations = dict.fromkeys(call.conversation for call in calls)
    members = [[call for call in calls if call.conversation == each] for each in conversations]
    sections = [
        Section(own[0].conversation if own[1:] else None, len(own), iter(own)) for own in members
    ]
    return "".join(explanation_text(SimpleNamespace(legend=legend, sections=lambda: sections)))
