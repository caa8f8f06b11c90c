"""Whole jobs, as a user would do them, on traffic billed by the tests' own provider."""

from dataclasses import replace

import pytest
from pytest import approx

from tests.support.command import coldspot_json
from tests.support.provider import bill
from tests.support.traffic import (
    agent_loop,
    exchanges,
    prose,
    questions,
    text,
    with_fields,
    write_lines,
    write_log,
)
from tests.support.wire import convert

DAY = 86_400


def test_a_bedrock_bill_that_jumped_is_traced_to_its_block_and_day(tmp_path):
    def week(clock):
        days = [
            agent_loop(6, start=day * DAY, seed=day, timestamp=clock if day >= 2 else None)
            for day in range(4)
        ]
        return convert([request for day in days for request in day], "converse")

    report = coldspot_json(
        "report", write_log(tmp_path / "log.jsonl", week("system")), "--by", "day"
    )

    [finding] = report["findings"]
    assert (finding["path"], finding["first_seen"][:10]) == ("system[0]", "2026-12-16")
    assert finding["saving_usd"] == approx(bill(week("system")) - bill(week(None)), rel=0.05)
    assert [bool(day["top_finding"]) for day in report["groups"]] == [False, False, True, True]
    assert finding["monthly_usd"] == approx(finding["saving_usd"] * 30 / 2)


def test_teams_without_text_are_ranked_by_waste_each_with_its_cause(tmp_path):
    teams = {
        "fine": {},
        "slow": {"pause": 500},
        "dear": {"ttl": "1h"},
        "bare": {"markers": "none"},
    }
    lines = [
        line | {"id": None, "labels": {"team": team}}
        for app, (team, habits) in enumerate(teams.items())
        for line in exchanges(agent_loop(app=app, **habits), bodies=False)
    ]

    report = coldspot_json("report", write_lines(tmp_path / "log.jsonl", lines), "--by", "team")

    causes = {finding["id"]: finding["cause"] for finding in report["findings"]}
    assert [(group["key"], causes.get(group["top_finding"])) for group in report["groups"]] == [
        ("slow", "expired"),
        ("bare", "prefix_churn"),
        ("dear", "ttl_too_long"),
        ("fine", None),
    ]


@pytest.mark.parametrize("traffic", [agent_loop, questions])
def test_a_filtered_report_quotes_the_call_that_it_names(tmp_path, traffic):
    rules = text(prose("rules", 2_000))
    stamped = with_fields(traffic(6), lambda i: {"system": [text(f"Time: 09:0{i}"), rules]})
    log = write_log(
        tmp_path / "log.jsonl", [replace(r, time=60 * i) for i, r in enumerate(stamped)]
    )

    findings = coldspot_json("report", log, "--since", "2026-12-14T09:04Z")["findings"]

    [example] = [each["example"] for each in findings if each["cause"] == "volatile_text"]
    assert example == {"source": f"{log}:5", "was": "Time: 09:03", "now": "Time: 09:04"}
