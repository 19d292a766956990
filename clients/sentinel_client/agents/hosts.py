"""The agent hosts that Sentinel knows, and what each one needs."""

import hashlib
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import escape
from sentinel_client.agents import hook
from sentinel_client.agents.channel import SOCKET_NAME

# Where the sandbox shows the folder with the hooks' socket and settings. It is the same in every run.
HOOKS_PLACE = Path("/run/sentinel-hooks")
_SECONDS_FOR_HOOK = 3600  # a sync of a large folder, or a wait while the person reads
_CODEX_HOOKS = re.compile(r"(-c=?|--config=)?hooks(\.(UserPromptSubmit|Stop|state\b[^=]*))?\s*=")


class Hooked(NamedTuple):
    """A host's arguments with the hooks set, and the places at which the sandbox must show more files."""

    arguments: Sequence[str]
    files: Mapping[Path, Path]


@dataclass(frozen=True)
class Host:
    title: str
    hosts: Sequence[str]  # its maker's model and sign-in hosts
    keys: Sequence[str]  # the variables that hold its own credentials
    start_event: str
    end_event: str
    # Takes the hook command of each event, the person's arguments, and the folder that is shown at HOOKS_PLACE.
    set_hooks: Callable[[Mapping[str, str], Sequence[str], Path], Hooked]
    variables: Mapping[str, str] = field(default_factory=dict)

    def hooked(self, arguments: Sequence[str], folder: Path) -> Hooked:
        shutil.copyfile(hook.__file__, folder / "hook.py")
        program = [sys.executable, "-IS", str(HOOKS_PLACE / "hook.py"), str(HOOKS_PLACE / SOCKET_NAME)]
        commands = {self.start_event: shlex.join([*program, "start"]), self.end_event: shlex.join([*program, "end"])}
        arguments, files = self.set_hooks(commands, arguments, folder)
        return Hooked(arguments, {HOOKS_PLACE: folder, **files})


def _group(command: str, timeout: int) -> dict[str, Any]:
    return {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}


def _options(arguments: Sequence[str]) -> Sequence[str]:
    """The arguments before any `--`."""
    return arguments[: arguments.index("--")] if "--" in arguments else arguments


def _for_claude(commands: Mapping[str, str], arguments: Sequence[str], folder: Path) -> Hooked:
    """It adds the hooks of `--settings` to those of its files, but takes only one `--settings`, so we extend yours."""
    remaining = list(arguments)
    settings: dict[str, Any] = {}
    try:
        while (given := _take_option(remaining, "--settings")) is not None:
            settings = json.loads(given if given.lstrip().startswith("{") else Path(given).read_bytes())
        for event, command in commands.items():
            settings.setdefault("hooks", {}).setdefault(event, []).append(_group(command, _SECONDS_FOR_HOOK))
    except (ValueError, AttributeError) as error:
        raise SentinelError(f"nothing was run: --settings must give a JSON object ({escape(str(error))})") from None
    (folder / "settings.json").write_text(json.dumps(settings))
    return Hooked(["--settings", str(HOOKS_PLACE / "settings.json"), *remaining], {})


def _take_option(arguments: list[str], name: str) -> str | None:
    """Remove the first `NAME VALUE` or `NAME=VALUE`, and return the value."""
    for place, word in enumerate(_options(arguments)):
        if word.startswith(f"{name}="):
            return arguments.pop(place).partition("=")[2]
        if word == name and place + 1 < len(arguments):
            del arguments[place]
            return arguments.pop(place)
    return None


def _for_codex(commands: Mapping[str, str], arguments: Sequence[str], _folder: Path) -> Hooked:
    """Codex runs a hook only if its hash is trusted. We trust our two, and leave its check on for all others."""
    if any(_CODEX_HOOKS.match(word) for word in _options(arguments)):
        raise SentinelError("nothing was run: hooks given with -c would clash with Sentinel's. Put yours in ~/.codex.")
    overrides, trusted = [], []
    for event, command in commands.items():
        label = {"UserPromptSubmit": "user_prompt_submit", "Stop": "stop"}[event]
        handler = {"type": "command", "command": command, "timeout": _SECONDS_FOR_HOOK}
        fields = ",".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in handler.items())
        overrides += ["-c", f"hooks.{event}=[{{hooks=[{{{fields}}}]}}]"]
        trusted.append(f'"/<session-flags>/config.toml:{label}:0:0"={{trusted_hash="{codex_hash(label, handler)}"}}')
    overrides += ["-c", f"hooks.state={{{','.join(trusted)}}}"]
    # A `-c` after a subcommand may replace those before it, so ours go beside the person's last one.
    places = [place for place, word in enumerate(_options(arguments)) if word.startswith(("-c", "--config"))]
    place = max(places, default=0)
    return Hooked([*arguments[:place], *overrides, *arguments[place:]], {})


def codex_hash(label: str, handler: Mapping[str, object]) -> str:
    """The hash by which Codex knows a hook that was trusted."""
    identity = {"event_name": label, "hooks": [{**handler, "async": False}]}
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(canonical.encode()).hexdigest()}"


def _for_gemini(commands: Mapping[str, str], arguments: Sequence[str], folder: Path) -> Hooked:
    """As an extension, because it must be able to write to its own settings."""
    extension = folder / "extension"
    (extension / "hooks").mkdir(parents=True)
    (extension / "gemini-extension.json").write_text(json.dumps({"name": "sentinel-hooks", "version": "1.0.0"}))
    hooks = {event: [_group(command, _SECONDS_FOR_HOOK * 1000)] for event, command in commands.items()}
    (extension / "hooks/hooks.json").write_text(json.dumps({"hooks": hooks}))
    home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home())
    return Hooked(arguments, {home / ".gemini/extensions/sentinel-hooks": extension})


HOSTS = {
    "claude": Host(
        "Claude Code",
        hosts=("api.anthropic.com", "claude.ai", "platform.claude.com"),
        keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN"),
        start_event="UserPromptSubmit",
        end_event="Stop",
        set_hooks=_for_claude,
    ),
    "codex": Host(
        "Codex",
        hosts=("api.openai.com", "auth.openai.com", "chatgpt.com"),
        keys=("OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"),
        start_event="UserPromptSubmit",
        end_event="Stop",
        set_hooks=_for_codex,
    ),
    "gemini": Host(
        "Gemini CLI",
        hosts=(
            "generativelanguage.googleapis.com",
            "cloudcode-pa.googleapis.com",
            "accounts.google.com",
            "oauth2.googleapis.com",
        ),
        keys=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        start_event="BeforeAgent",
        end_event="AfterAgent",
        set_hooks=_for_gemini,
        variables={"NO_BROWSER": "true"},  # no browser is in reach, so it signs in with a code that you paste
    ),
}
