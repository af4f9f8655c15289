"""Where coding agents keep their session logs."""

import os
import sys
from pathlib import Path

from observer.errors import UserError

EDITORS = ("Code", "Code - Insiders", "Code - OSS", "VSCodium", "Cursor", "Windsurf")
REMOTE_EDITORS = ("vscode", "vscodium", "cursor", "windsurf")
CLINE_AND_FORKS = ("saoudrizwan.claude-dev", "rooveterinaryinc.roo-cline", "kilocode.kilo-code")


def claude_code_folders() -> list[Path]:
    return _required(_claude_code(), "Claude Code", "CLAUDE_CONFIG_DIR")


def codex_folders() -> list[Path]:
    return _required(_codex(), "Codex", "CODEX_HOME")


def every_agents_logs() -> list[Path]:
    gemini = _folder("GEMINI_CLI_HOME", "~") / ".gemini"
    opencode = _folder("XDG_DATA_HOME", "~/.local/share") / "opencode"
    found = [
        *_holding(_claude_code() + _codex(), "*.jsonl*"),
        *_holding(sorted(gemini.glob("tmp/*/chats")), "*.json*"),
        *_holding(sorted(_folder("QWEN_HOME", "~/.qwen").glob("*/*/chats")), "*.json*"),
        *sorted(opencode.glob("opencode*.db")),
        *_holding([opencode / "storage/message"], "*.json"),
        *_holding(_cline(), "ui_messages.json"),
        *_holding(
            [_folder("CLINE_SESSION_DATA_DIR", _cline_data() / "sessions")], "*.messages.json"
        ),
    ]
    if not found:
        raise UserError(
            "No logs of Claude Code, Codex, Gemini CLI, Qwen Code, OpenCode or Cline in their usual"
            " folders. Name the folder that holds them."
        )
    return found


def _claude_code() -> list[Path]:
    usual = [Path("~/.claude").expanduser(), _folder("XDG_CONFIG_HOME", "~/.config") / "claude"]
    return [home / "projects" for home in _named_in("CLAUDE_CONFIG_DIR") or usual]


def _codex() -> list[Path]:
    homes = _named_in("CODEX_HOME") or [Path("~/.codex").expanduser()]
    return [home / name for home in homes for name in ("sessions", "archived_sessions")]


def _cline() -> list[Path]:
    if sys.platform == "darwin":
        settings = Path("~/Library/Application Support").expanduser()
    else:
        settings = _folder("XDG_CONFIG_HOME", "~/.config")
    editors = [settings / name for name in EDITORS]
    editors += [Path(f"~/.{name}-server/data").expanduser() for name in REMOTE_EDITORS]
    homes = [each / "User/globalStorage" / name for each in editors for name in CLINE_AND_FORKS]
    return [home / "tasks" for home in (*homes, _cline_data())]


def _cline_data() -> Path:
    return _folder("CLINE_DATA_DIR", _folder("CLINE_DIR", "~/.cline") / "data")


def _folder(variable: str, usual: str | Path) -> Path:
    return Path(os.environ.get(variable) or usual).expanduser()


def _named_in(variable: str) -> list[Path]:
    parts = map(str.strip, os.environ.get(variable, "").split(","))
    return [Path(part).expanduser() for part in parts if part]


def _holding(folders: list[Path], pattern: str) -> list[Path]:
    return [each for each in folders if any(each.rglob(pattern))]


def _required(folders: list[Path], agent: str, variable: str) -> list[Path]:
    if found := _holding(folders, "*.jsonl*"):
        return found
    searched = " or ".join(map(str, folders))
    raise UserError(f"No {agent} logs in {searched}. Name their folder, or set {variable}.")
