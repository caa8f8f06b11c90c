"""`report` with no path reads the logs that coding agents keep. Every home here is temporary."""

import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from coldspot.cli import app
from coldspot.logs.agents.locations import locations
from tests.logs.samples import JSON, save

TASK = "User/globalStorage/{}/tasks/1/ui_messages.json"
CLINE, ROO = TASK.format("saoudrizwan.claude-dev"), TASK.format("rooveterinaryinc.roo-cline")
TRACES = "User/globalStorage/github.copilot-chat/agent-traces.db"
MINI = "mini-swe-agent/last_mini_run.traj.json"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """With brackets in its name, which a glob would take for its own."""
    folder = tmp_path / "me [work]"
    folder.mkdir()
    for name in list(os.environ):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def agents_found():
    return [location.agent for location in locations() for _ in range(location.count_logs())]


def test_it_reads_every_agents_logs_and_says_which(home):
    save(home / ".claude/projects/shop/1.jsonl", *JSON["claude_code"])
    save(home / ".codex/sessions/2026/11/14/rollout-1.jsonl", *JSON["codex"])
    save(home / ".pi/agent/sessions/shop/1.jsonl", *JSON["pi"])
    save(home / ".gemini/tmp/abc/chats/session-1.jsonl", *JSON["gemini_cli"])
    save(home / ".local/share/opencode/storage/message/s/1.json", *JSON["opencode"])
    save(home / ".claude/projects/shop/1/tool-results/printed.txt", *JSON["har"])
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}

    result = run("report", "--format", "json")

    assert json.loads(result.stdout)["totals"]["calls"] == 15
    for agent in "Claude Code", "Codex", "pi", "Gemini CLI", "OpenCode":
        assert f"found: {agent}, 1 file in {home}" in result.stderr
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before


def test_it_reads_real_logs_where_their_agents_keep_them(home, shared_data, monkeypatch):
    monkeypatch.setattr("coldspot.logs.agents.locations.sys", SimpleNamespace(platform="linux"))
    places = {
        "more-logs/opencode/opencode.db": ".local/share/opencode/opencode.db",
        "more-logs/cline/session.messages.json": ".cline/data/sessions/1/1.messages.json",
        "new-logs/copilot-cli/events.jsonl": ".copilot/session-state/1/events.jsonl",
        "new-logs/copilot-chat/traces.db": f".config/Code/{TRACES}",
        "new-logs/kimi-code/wire.jsonl": ".kimi-code/sessions/wd_a/1/agents/main/wire.jsonl",
        "new-logs/amp/thread.json": ".local/share/amp/threads/T-1.json",
    }
    for sample, place in places.items():
        (home / place).parent.mkdir(parents=True)
        shutil.copy(shared_data / sample, home / place)
    samples = [shared_data / sample for sample in places]

    found, given = (run("report", *paths, "--format", "json") for paths in ((), samples))

    assert json.loads(found.stdout)["totals"] == json.loads(given.stdout)["totals"]


def test_with_none_it_says_where_it_looked_and_what_to_try(home):
    (home / ".claude/projects").mkdir(parents=True)

    result = run("report")

    assert result.exit_code == 2
    for words in home / ".claude/projects", "Roo Code", "coldspot run", "coldspot demo":
        assert str(words) in result.stderr


def test_it_looks_only_when_report_is_given_no_path(home):
    save(home / ".claude/projects/shop/1.jsonl", *JSON["claude_code"])

    given = run("report", save(Path("mine.jsonl"), *JSON["pi"]), "--format", "json")

    assert json.loads(given.stdout)["totals"]["calls"] == 3
    assert "found" not in given.stderr
    assert "Missing argument" in run("check").stderr


@pytest.mark.parametrize(
    ("system", "path", "agent"),
    [
        ("linux", ".config/claude/projects/a/1/subagents/2.jsonl", "Claude Code"),
        ("linux", ".claude/projects/a/1.jsonl.gz", "Claude Code"),
        ("linux", ".codex/archived_sessions/rollout-1.jsonl.zst", "Codex"),
        ("linux", ".local/share/opencode/opencode-beta.db", "OpenCode"),
        ("linux", ".cline/data/sessions/1/1.messages.json", "Cline"),
        ("linux", ".cline/data/tasks/1/ui_messages.json", "Cline"),
        ("linux", f".config/Code/{CLINE}", "Cline"),
        ("linux", f".config/VSCodium/{ROO}", "Roo Code"),
        ("linux", f".vscode-server/data/{ROO}", "Roo Code"),
        ("linux", ".copilot/session-state/1/events.jsonl", "Copilot CLI"),
        ("linux", ".copilot/session-state/1.jsonl", "Copilot CLI"),
        ("linux", ".copilot/session-store.db", "Copilot CLI"),
        ("linux", ".copilot/otel/1.jsonl", "Copilot CLI"),
        ("linux", f".config/Code/{TRACES}", "Copilot Chat"),
        ("darwin", f"Library/Application Support/Code - Insiders/{TRACES}", "Copilot Chat"),
        ("win32", f"AppData/Roaming/Code/{TRACES}", "Copilot Chat"),
        ("linux", ".kimi-code/sessions/wd_shop/1/agents/main/wire.jsonl", "Kimi Code"),
        ("linux", ".kimi/sessions/abc/1/wire.jsonl", "Kimi Code"),
        ("darwin", ".local/share/amp/threads/T-1.json", "Amp"),
        ("linux", f".config/{MINI}", "mini-swe-agent"),
        ("darwin", f"Library/Application Support/Code - Insiders/{CLINE}", "Cline"),
        ("darwin", f"Library/Application Support/{MINI}", "mini-swe-agent"),
        ("win32", f"AppData/Roaming/Code/{ROO}", "Roo Code"),
        ("win32", f"AppData/Local/mini-swe-agent/{MINI}", "mini-swe-agent"),
        ("win32", ".local/share/opencode/opencode.db", "OpenCode"),
    ],
)
def test_each_system_has_its_folders(home, monkeypatch, system, path, agent):
    save(home / path)
    monkeypatch.setattr(sys, "platform", system)

    assert agents_found() == [agent]


@pytest.mark.parametrize(
    ("variable", "value", "path", "agent"),
    [
        ("CLAUDE_CONFIG_DIR", "~/a, ~/b", "b/projects/shop/1.jsonl", "Claude Code"),
        ("XDG_CONFIG_HOME", "~/a", "a/claude/projects/shop/1.jsonl", "Claude Code"),
        ("CODEX_HOME", "~/a", "a/sessions/rollout-1.jsonl", "Codex"),
        ("CODEX_HOME", "", ".codex/sessions/rollout-1.jsonl", "Codex"),
        ("PI_CODING_AGENT_DIR", "~/a", "a/sessions/shop/1.jsonl", "pi"),
        ("PI_CODING_AGENT_SESSION_DIR", "~/a", "a/1.jsonl", "pi"),
        ("GEMINI_CLI_HOME", "~/a", "a/.gemini/tmp/abc/chats/1.json", "Gemini CLI"),
        ("XDG_DATA_HOME", "~/a", "a/opencode/opencode.db", "OpenCode"),
        ("OPENCODE_DB", "~/a/mine.sqlite", "a/mine.sqlite", "OpenCode"),
        ("COPILOT_HOME", "~/a", "a/session-state/1/events.jsonl", "Copilot CLI"),
        ("COPILOT_OTEL_FILE_EXPORTER_PATH", "~/a.jsonl", "a.jsonl", "Copilot CLI"),
        ("KIMI_CODE_HOME", "~/a", "a/sessions/wd_shop/1/agents/main/wire.jsonl", "Kimi Code"),
        ("KIMI_SHARE_DIR", "~/a", "a/sessions/abc/1/wire.jsonl", "Kimi Code"),
        ("XDG_DATA_HOME", "~/a", "a/amp/threads/T-1.json", "Amp"),
        ("CLINE_DIR", "~/a", "a/data/sessions/1/1.messages.json", "Cline"),
        ("CLINE_DATA_DIR", "~/a", "a/sessions/1/1.messages.json", "Cline"),
        ("CLINE_SESSION_DATA_DIR", "~/a", "a/1/1.messages.json", "Cline"),
        ("MSWEA_GLOBAL_CONFIG_DIR", "~/a", "a/last_mini_run.traj.json", "mini-swe-agent"),
    ],
)
def test_an_agents_variable_moves_its_logs(home, monkeypatch, variable, value, path, agent):
    save(home / path)
    monkeypatch.setenv(variable, value)

    assert agents_found() == [agent]


def test_pis_settings_move_its_logs(home):
    save(home / ".pi/agent/settings.json", {"sessionDir": "~/a"})
    save(home / "a/1.jsonl")

    assert agents_found() == ["pi"]


def test_what_lies_beside_the_logs_is_left_alone(home):
    for path in (
        *(".claude/settings.json", ".codex/history.jsonl", ".gemini/tmp/abc/logs.json"),
        *(".local/share/opencode/opencode.db-wal", ".cline/data/tasks/1/task_metadata.json"),
        *(
            ".copilot/config.json",
            ".local/share/amp/secrets.json",
            ".kimi/sessions/a/1/context.jsonl",
        ),
    ):
        save(home / path)

    assert agents_found() == []
