import re
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from coldspot.causes import CAUSES
from coldspot.model.report import (
    CallBreak,
    Example,
    Group,
    Plan,
    PolicyCost,
    Replay,
    Tokens,
    Window,
)
from coldspot.render.figures import dates, percent, usd
from coldspot.render.plan import plan_text
from coldspot.render.text import report_text
from tests.render.samples import FINDING, TOTALS, call, explained_text, finding, report, uncoloured


def text(*args, **kwargs):
    return uncoloured(report_text(*args, **kwargs))


def words(*args, **kwargs):
    return " ".join(text(*args, **kwargs).split())


def test_the_report_leads_with_money():
    assert text(report(FINDING)).splitlines() == [
        "412 calls · 38 conversations · 3–5 Nov 2026 · claude-opus-5-5",
        "",
        "Spent       $41.20  ████████████████████  hit rate 12%",
        "No caching  $35.10  █████████████████     caching costs you 17% extra",
        "Once fixed   $7.90  ████                  saves $33.30, about $333 a month",
        "Do first    Move the time (1): saves $28.10",
        "",
        "1  Save $28.10  A timestamp changes in system[0]                       374 calls",
        "   was  Current time: 09:14:02 You",
        "   now  Current time: 09:14:23 You",
        "   Move it to the end of the last user message.",
        "   Cause: volatile_text. Quality risk: low.",
        "   First seen 3 Nov 09:14 UTC at agent.jsonl:2",
        "",
        "Expected: 38 cold starts that no fix avoids, $1.10. The replay matched the",
        "provider on 410 of 412 calls.",
        "",
        "Look closer:     coldspot report LOG --output report.html",
    ]


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"saving_usd": 0.0}, "Lost $30.00"),
        ({"saving_usd": 0.0, "cost_usd": None}, "1 Unpriced"),
        ({"saving_usd": 0.0, "cost_usd": 0.0}, "1 No saving"),
        ({"saving_usd": 2.0}, "The misses cost $30.00 in all."),
        ({"evidence": "totals"}, "374 rows"),
        ({"estimated": True}, "Save ~$28.10"),
        ({"detail": {"saving_is": "upper bound"}}, "Save up to $28.10"),
        ({"detail": {"saving_is": "upper bound"}}, "saves up to $33.30"),
    ],
)
def test_a_figure_claims_no_more_than_is_known(changes, said):
    assert said in words(report(finding(**changes)))


def test_an_upper_bound_stays_one_in_the_total_and_in_its_group():
    both = finding(id="a", detail={"saving_is": "upper bound"}), finding(id="b", estimated=True)

    said = words(report(*both, groups=[Group("ads", TOTALS, "a")]), by="team")

    assert "saves up to $33.30" in said
    assert "ads 412 12% $41.20 up to $33.30 1. volatile_text" in said


def test_a_report_says_so_if_its_replay_was_not_checked():
    assert "No replay could be checked" in words(replace(report(), replay=Replay(0, 0)))


def test_what_is_unknown_never_reads_as_zero():
    unknown = dict.fromkeys(["cost_usd", "no_cache_usd", "hit_rate", "expected_usd", "monthly_usd"])
    said = words(report(saving_usd=0.0, unpriced_calls=412, **unknown))

    assert re.search(r"Computed up to [\d,]+ tokens █+ hit rate n/a", said)
    assert "$" not in said


def test_faults_that_hide_each_other_name_each_other():
    both = finding(id="a", fix_with=["b"]), finding(id="b", fix_with=["a"])

    first, second = words(report(*both)).split("2 Save")
    assert "also fix 2." in first
    assert "also fix 1." in second


@pytest.mark.parametrize("findings", [2, 4, 8, 40])
def test_the_report_fits_a_screen_and_keeps_what_qualifies_its_figures(findings):
    found = [finding(id=str(n), fix=f"Fix {n}. " * 30, saving_usd=99 - n) for n in range(findings)]

    said = text(report(*found, notes=["Mind this."], unpriced_calls=3), gap="A gap.")

    assert len(said.splitlines()) <= 40
    assert "Fix 0." in said
    assert f"{min(findings, 8)}  Save" in said
    assert all(each in said for each in ("leave out 3 unpriced calls", "this.", "A gap."))


def test_the_first_thing_to_do_takes_one_line_for_any_cause():
    actions = [words for c in CAUSES.values() for words in (c.action, *c.action_with.values())]
    bound = {"saving_usd": 12_345.0, "detail": {"saving_is": "upper bound"}}

    said = text(report(finding(action=max(actions, key=len), **bound)))

    assert max(map(len, said.splitlines())) <= 80


def test_a_long_excerpt_is_cut_around_its_change():
    example = Example("a:1", "x " * 90 + "Monday" + " y" * 90, "x " * 90 + "Friday" + " y" * 90)

    said = text(report(finding(example=example)))
    assert "x Monday y" in said
    assert "x Friday y" in said


def test_many_large_findings_keep_to_80_columns_and_each_group_gets_its_fix():
    findings = [finding(id=str(n), title="Long title " * 9, fix=f"Fix {n}.") for n in range(40)]
    groups = [Group("team " * 30, TOTALS, "29"), Group(None, TOTALS, None)]
    large = {"cost_usd": 2e6, "no_cache_usd": 3e6, "saving_usd": 1e6, "monthly_usd": 1e7}

    said = text(report(*findings, groups=groups, notes=["A note. " * 30], **large), by="team")
    assert max(map(len, said.splitlines())) <= 80
    assert "30. volatile_text" in said
    assert "Fix 29." in said
    assert "Fix 28." not in said
    assert "And 31 more." in said
    assert "(none)" in said
    assert "A note." in said


@pytest.mark.parametrize(
    ("amount", "spelled"),
    [(1234.5, "$1,234.50"), (0.25, "$0.25"), (0.0247, "$0.025"), (0.00004, "$0.000040"), (0, "$0")],
)
def test_a_tiny_amount_keeps_its_digits(amount, spelled):
    assert usd(amount) == spelled


def test_a_share_is_never_rounded_to_all_or_nothing():
    assert [percent(share) for share in (0, 0.001, 0.999, 1)] == ["0%", "<1%", ">99%", "100%"]


@pytest.mark.parametrize(
    ("start", "spelled"),
    [
        ((2026, 2, 5), "5 Feb 2026"),
        ((2026, 1, 5), "5 Jan – 5 Feb 2026"),
        ((2025, 2, 5), "5 Feb 2025 – 5 Feb 2026"),
    ],
)
def test_dates_leave_out_only_what_repeats(start, spelled):
    assert dates(Window(datetime(*start, tzinfo=UTC), datetime(2026, 2, 5, tzinfo=UTC))) == spelled


def explained(*calls):
    return uncoloured(explained_text(calls))


def test_explain_draws_each_call_and_marks_pauses_and_breaks():
    broken = call(
        source="agent.jsonl:3",
        pause_seconds=720,
        breaks=[CallBreak("expired", None), CallBreak("volatile_text", "system[0]")],
        lost_usd=0.2,
    )

    lines = explained(call(), call(conversation=1, source="agent.jsonl:2"), broken).splitlines()
    assert lines[7:11] == [
        "     1 09:14:02 █████████▒▒▒▒▒░░░░    5,000    3,000    2,000     $0.25    4,990",
        "                … a pause of 12 min",
        "     3 09:14:02 █████████▒▒▒▒▒░░░░    5,000    3,000    2,000     $0.25    4,990",
        "                ^ expired, volatile_text at system[0], lost $0.20",
    ]
    assert "On their own · 1 call" in lines


def test_explain_marks_estimates_and_unknowns():
    said = explained(call(observed=None), call(observed=None, predicted=None, cost_usd=None))

    estimated, unknown = said.splitlines()[-2:]
    assert estimated.split()[3:] == ["~4,990", "~3,010", "~2,000", "~$0.25"]
    assert unknown.split()[2:] == ["n/a", "n/a", "n/a", "unpriced"]


def test_explain_keeps_its_columns_for_figures_of_any_size():
    huge = call(observed=Tokens(10**9, 10**8, 0, 0), cost_usd=12_345.0)

    table = explained(call(cost_usd=1e-6), huge).splitlines()[-3:]

    assert len(set(map(len, table))) == 1


def planned(current, *policies):
    plan = Plan(
        current_usd=current,
        floor_usd=None if current is None else 1.0,
        best="automatic",
        policies=[PolicyCost(name, f"About {name}.", cost) for name, cost in policies],
        calls=[],
        steps=['Add "cache_control".'],
        notes=[],
        warnings=[],
    )
    return " ".join(uncoloured(plan_text(plan)).split())


def test_plan_ranks_policies_and_ends_with_what_to_send():
    said = planned(8.0, ("automatic", 2.0), ("none", 10.0))

    assert said.startswith('Spent $8.00. The best policy costs $2.00, 75% less. It is "automatic".')
    assert "automatic $2.00 75% less ████ none $10.00 25% more" in said
    assert "(floor) $1.00" in said
    assert said.endswith('Add "cache_control".')


def test_plan_promises_nothing_that_it_cannot_show():
    assert "No other policy would have cost less." in planned(2.0, ("automatic", 2.0))
    assert "$" not in planned(None)
