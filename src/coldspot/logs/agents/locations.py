"""Where coding agents keep their logs on this machine."""

import glob
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf")
_TASKS = "*/ui_messages.json"


class Location(NamedTuple):
    agent: str
    folder: Path
    logs: str
    """A glob within the folder. Agents keep credentials and tools' output beside their logs."""

    @property
    def pattern(self) -> str:
        return str(Path(glob.escape(str(self.folder)), self.logs))

    def count_logs(self) -> int:
        return len(glob.glob(self.pattern, recursive=True))  # noqa: PTH207


def locations() -> Iterator[Location]:
    """Every place where an agent's logs could be, as its environment variables have it."""
    home = Path.home()
    config = _variable("XDG_CONFIG_HOME") or home / ".config"

    listed = os.environ.get("CLAUDE_CONFIG_DIR", "").split(",")
    moved = [Path(each.strip()).expanduser() for each in listed if each.strip()]
    for claude in moved or (home / ".claude", config / "claude"):
        yield Location("Claude Code", claude / "projects", "**/*.jsonl*")

    codex = _variable("CODEX_HOME") or home / ".codex"
    yield Location("Codex", codex / "sessions", "**/*.jsonl*")
    yield Location("Codex", codex / "archived_sessions", "**/*.jsonl*")

    pi = _variable("PI_CODING_AGENT_DIR") or home / ".pi/agent"
    yield Location("pi", pi / "sessions", "**/*.jsonl*")
    if sessions := _variable("PI_CODING_AGENT_SESSION_DIR") or _setting(
        pi / "settings.json", "sessionDir"
    ):
        yield Location("pi", sessions, "**/*.jsonl*")

    gemini = (_variable("GEMINI_CLI_HOME") or home) / ".gemini"
    yield Location("Gemini CLI", gemini / "tmp", "*/chats/**/*.json*")

    copilot = _variable("COPILOT_HOME") or home / ".copilot"
    yield Location("Copilot CLI", copilot / "session-state", "*/events.jsonl")
    yield Location("Copilot CLI", copilot / "session-state", "*.jsonl")
    yield Location("Copilot CLI", copilot, "session-store.db")
    yield Location("Copilot CLI", copilot / "otel", "**/*.jsonl")
    if spans := _variable("COPILOT_OTEL_FILE_EXPORTER_PATH"):
        yield Location("Copilot CLI", spans.parent, glob.escape(spans.name))

    kimi = _variable("KIMI_CODE_HOME") or home / ".kimi-code"
    yield Location("Kimi Code", kimi / "sessions", "**/wire.jsonl")
    kimi = _variable("KIMI_SHARE_DIR") or home / ".kimi"
    yield Location("Kimi Code", kimi / "sessions", "**/wire.jsonl")

    data = _variable("XDG_DATA_HOME") or home / ".local/share"
    yield Location("Amp", data / "amp/threads", "*.json")

    opencode = data / "opencode"
    if database := _variable("OPENCODE_DB"):
        yield Location("OpenCode", (opencode / database).parent, glob.escape(database.name))
    else:
        yield Location("OpenCode", opencode, "opencode*.db")
    yield Location("OpenCode", opencode / "storage/message", "**/*.json")

    cline = _variable("CLINE_DATA_DIR") or (_variable("CLINE_DIR") or home / ".cline") / "data"
    sessions = _variable("CLINE_SESSION_DATA_DIR") or cline / "sessions"
    yield Location("Cline", sessions, "**/*.messages.json")
    yield Location("Cline", cline / "tasks", _TASKS)

    editors, mini = _application_folders(home, config)
    storages = [editors / editor / "User/globalStorage" for editor in _EDITORS]
    storages.append(home / ".vscode-server/data/User/globalStorage")
    # The usual editor is always named, and the others only where they are installed.
    for storage in storages[:1] + [each for each in storages[1:] if os.path.isdir(each)]:  # noqa: PTH112
        yield Location("Cline", storage / "saoudrizwan.claude-dev/tasks", _TASKS)
        yield Location("Roo Code", storage / "rooveterinaryinc.roo-cline/tasks", _TASKS)
        yield Location("Copilot Chat", storage / "github.copilot-chat", "agent-traces.db")

    mini = _variable("MSWEA_GLOBAL_CONFIG_DIR") or mini / "mini-swe-agent"
    yield Location("mini-swe-agent", mini, "*.traj.json")


def _application_folders(home: Path, config: Path) -> tuple[Path, Path]:
    """The folder above the editors' settings, and the one above mini-swe-agent's."""
    support = home / "Library/Application Support"
    roaming = _variable("APPDATA") or home / "AppData/Roaming"
    local = _variable("LOCALAPPDATA") or home / "AppData/Local"
    by_system = {"darwin": (support, support), "win32": (roaming, local / "mini-swe-agent")}
    return by_system.get(sys.platform, (config, config))


def _variable(name: str) -> Path | None:
    value = os.environ.get(name, "").strip()
    return Path(value).expanduser() if value else None


def _setting(file: Path, name: str) -> Path | None:
    """The folder that an agent's JSON settings name, if they can be read and do."""
    try:
        value = json.loads(file.read_bytes())[name]
        return Path(value).expanduser() if value else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
