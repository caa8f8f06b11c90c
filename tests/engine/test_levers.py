"""A coding agent's user is given its own settings, each priced as the provider would bill it."""

from dataclasses import replace
from datetime import timedelta

import pytest
from pytest import approx

import coldspot
from tests.capture.commands import run
from tests.support.command import coldspot_json
from tests.support.provider import MODELS, OPUS, Provider, bill
from tests.support.traffic import (
    START,
    agent_loop,
    exchanges,
    prose,
    text,
    with_fields,
    write_lines,
)

PRICES = MODELS[OPUS]
EDITS = "cache_control", "marker", "rewrite"


def session(name, turns=8, role="main", **switches):
    loop = agent_loop(turns, markers="last", seed=name, app=name, result_tokens=400, **switches)
    labels = {"name": name, "role": role}
    return [replace(request, line={"labels": labels}) for request in loop]


def transcripts(folder, traffic, version="2.1.250"):
    """What Claude Code would have written of this traffic: a file for each session."""
    provider, lines = Provider(), {}
    for request in sorted(traffic, key=lambda request: request.time):
        name, role = request.line["labels"].values()
        own = lines.setdefault(name, [])
        id = f"{name}-{len(own)}"
        own.append(
            {
                "type": "assistant",
                "sessionId": name,
                "uuid": id,
                "parentUuid": own[-1]["uuid"] if own else None,
                "version": version,
                "cwd": "/home/ada/shop",
                "isSidechain": role == "subagent",
                "timestamp": (START + timedelta(seconds=request.time)).isoformat(),
                "message": {"id": id, "model": OPUS, "usage": provider.serve(request)},
            }
        )
    for name, own in lines.items():
        write_lines(folder / f"{name}.jsonl", own)
    return folder


def through_the_proxy(path, traffic, agent):
    lines = (line | {"headers": {"user-agent": agent}} for line in exchanges(traffic))
    return write_lines(path, (line | {"labels": {}} for line in lines))


def test_the_main_loop_and_sub_agents_each_get_their_own_lifetime(tmp_path):
    def traffic(main, subagent):
        slow = session("main", pause=600, ttl=main)
        return slow, session("helper", role="subagent", start=30, ttl=subagent)

    sent, fixed = traffic("5m", "1h"), traffic("1h", "5m")

    longer, shorter = coldspot.analyze(transcripts(tmp_path, sent[0] + sent[1])).findings

    assert '`"promptCacheTtl": "1h"` in `~/.claude/settings.json`' in longer.fix
    assert '`"subagentPromptCacheTtl": "5m"`' in shorter.fix
    savings = [bill(was) - bill(now) for was, now in zip(sent, fixed, strict=True)]
    assert [longer.saving_usd, shorter.saving_usd] == approx(savings, rel=0.02)


@pytest.mark.parametrize(
    ("version", "setting"),
    [
        ("2.1.243", 'Set `"promptCacheTtl": "1h"`'),
        ("2.1.242", "Start Claude Code with `ENABLE_PROMPT_CACHING_1H=1`"),
        ("2.1.107", "Update Claude Code from 2.1.107 to 2.1.243 or later"),
    ],
)
def test_the_setting_is_that_of_the_version_in_the_log(version, setting, tmp_path):
    log = transcripts(tmp_path, session("main", pause=600), version)

    [finding] = coldspot.analyze(log).findings

    assert setting in finding.fix
    assert not [word for word in EDITS if word in finding.fix]


def test_a_setting_for_both_roles_is_net_of_what_it_costs_the_other(tmp_path):
    def traffic(ttl):
        return session("main", pause=600, ttl=ttl) + session("helper", 3, "subagent", ttl=ttl)

    report = coldspot.analyze(transcripts(tmp_path, traffic("5m"), "2.1.200"))

    [finding] = report.findings
    assert "ENABLE_PROMPT_CACHING_1H" in finding.fix
    assert finding.saving_usd == approx(bill(traffic("5m")) - bill(traffic("1h")), rel=0.02)


def test_plan_gives_the_reports_setting_and_saving(tmp_path):
    log = transcripts(tmp_path, session("main", pause=600))

    plan, [finding] = coldspot_json("plan", log), coldspot.analyze(log).findings

    assert plan["current_usd"] - plan["policies"][0]["cost_usd"] == approx(finding.saving_usd)
    assert "promptCacheTtl" in plan["steps"][0]


def test_a_healthy_session_gets_no_advice(tmp_path):
    assert coldspot.analyze(transcripts(tmp_path, session("main"))).findings == []


def in_sittings(traffic, pause):
    """Three calls ten minutes apart, then the pause, and so on."""
    times = (600 * turn + (pause - 600) * (turn // 3) for turn in range(len(traffic)))
    return [replace(request, time=time) for request, time in zip(traffic, times, strict=True)]


def long_session(folder, tokens):
    """Each sitting writes the whole history again."""
    loop = in_sittings(session("main", 9, ttl="1h"), 7200)
    system = [text(prose("long", tokens - 2000))]
    return transcripts(folder, with_fields(loop, lambda _: {"system": system}), "2.1.300")


@pytest.mark.parametrize(
    ("tokens", "words"), [(210_000, "idleCompaction"), (110_000, "IDLE_COMPACT_MIN_TOKENS")]
)
def test_idle_compaction_is_an_estimate_to_review(tokens, words, tmp_path):
    findings = coldspot.analyze(long_session(tmp_path, tokens)).findings

    [finding] = [each for each in findings if each.cause == "expired"]
    assert words in finding.fix
    assert (finding.quality_risk, finding.estimated) == ("review", True)
    assert 0 < finding.saving_usd < 2 * tokens * PRICES.write_long / 1e6


def test_a_conversation_too_short_to_compact_gets_no_such_advice(tmp_path):
    findings = coldspot.analyze(long_session(tmp_path, 90_000)).findings

    assert [each.saving_usd for each in findings if each.cause == "expired"] == [0]


def pinged(traffic, every, most):
    """With up to `most` copies of each request in the pause after it, and after the last."""
    ends = [request.time for request in traffic[1:]] + [float("inf")]
    pings = [
        replace(request, time=request.time + n * every, output=0)
        for request, end in zip(traffic, ends, strict=True)
        for n in range(1, most + 1)
        if request.time + n * every < end
    ]
    return traffic + pings


def test_pings_are_charged_after_the_last_turn_too(tmp_path):
    traffic = session("main", pause=420)
    lines = (line | {"labels": {"client": "Aider"}} for line in exchanges(traffic))

    [finding] = coldspot.analyze(write_lines(tmp_path / "log.jsonl", lines)).findings

    assert "`--cache-keepalive-pings 1`" in finding.fix
    assert finding.detail["pings"] == len(traffic)
    assert finding.saving_usd == approx(bill(traffic) - bill(pinged(traffic, 295, 1)), rel=0.02)


def test_opencode_1_is_told_which_version_has_pings(tmp_path):
    traffic = in_sittings(session("main", 12, ttl="1h"), 4200)
    log = through_the_proxy(tmp_path / "log.jsonl", traffic, "opencode/1.19.5")

    [finding] = [each for each in coldspot.analyze(log).findings if "pings" in each.detail]

    assert "from 1.19.5 to 2.0.0 or later" in finding.fix


def test_a_program_gets_pings_only_where_no_lifetime_helps(report_of):
    traffic = in_sittings(session("main", 12, ttl="1h"), 4200)

    [finding] = [each for each in report_of(traffic).findings if "pings" in each.detail]
    [within_the_hour] = report_of(session("main", pause=600)).findings

    assert "every 3,570 seconds, once" in finding.fix
    assert finding.saving_usd == approx(bill(traffic) - bill(pinged(traffic, 3570, 1)), rel=0.02)
    assert "pings" not in within_the_hour.detail


@pytest.mark.parametrize(
    "fault",
    [{"timestamp": "system"}, {"reminder": "deleted"}, {"tools": "shuffled"}, {"markers": "none"}],
    ids=str,
)
@pytest.mark.parametrize("agent", ["claude-cli/2.1.250 (external, cli)", "opencode/1.4.0"])
def test_an_agents_user_is_never_told_to_edit_a_request(agent, fault, tmp_path):
    log = through_the_proxy(tmp_path / "log.jsonl", agent_loop(6, **fault), agent)

    findings = coldspot.analyze(log).findings

    assert findings
    assert not [word for each in findings for word in EDITS if word in each.fix]
    assert not any(each.diff for each in findings)
    assert coldspot_json("fix", log, "--risk", "review")["fixes"] == []


def test_the_proxy_says_how_it_changes_claude_codes_traffic():
    assert "ENABLE_TOOL_SEARCH=true" in run("proxy", "--help").stdout


def test_the_real_logs_get_the_verdicts_that_their_lines_show(shared_data):
    def causes(folder):
        calls = coldspot_json("explain", shared_data / "logs" / folder)["calls"]
        return {call["source"]: [each["cause"] for each in call["breaks"]] for call in calls}

    def at(found, name, line):
        [own] = [found[each] for each in found if name in each and each.endswith(f":{line}")]
        return own

    pi = causes("pi/large-session.jsonl")
    assert [at(pi, "large", line) for line in (642, 664)] == [["rewritten"]] * 2
    assert [at(pi, "large", line) for line in (492, 524)] == [["setting_changed"]] * 2

    findings = coldspot.analyze(shared_data / "logs/claude-code").findings
    [search] = [each for each in findings if "tool search changes" in each.title]
    assert (search.calls, search.saving_usd) == (3, 0)
    assert "MCP" not in search.fix
