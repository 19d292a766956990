"""For each host: how to point it at the scripted model, and what its model would say to use each of its tools."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from sentinel_client.agents.hosts import codex_hash
from tests.hosts import manual
from tests.hosts.model import LAST_WORDS, Call, GenerateContent, Messages, Responses
from tests.sandbox.support import USER, started
from tests.support.instance import BIN


def has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def path_with_hosts():
    return f"{sys.prefix}/hosts/node_modules/.bin:{BIN}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"


def type_in(terminal, text):
    for keys in (text, "\r"):
        deadline = time.monotonic() + 1.5  # keys that come at once are taken for a paste
        while time.monotonic() < deadline:
            terminal.read()
        terminal.send(keys)


def _add_settings(file, settings):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | settings))


def _handler(command):
    return {"type": "command", "command": command, "timeout": 600}


def _hooks(event, command):
    return {"hooks": {event: [{"hooks": [_handler(command)]}]}}


class Agent:
    """`session` gives the arguments that open the full-screen program with a task, and `prompt` those for one run.

    `add_own_hook` sets one of the person's for the start of a turn, and gives its file.
    """

    def __init__(self, instance, model):
        self.instance, self.model = instance, model
        instance.env |= self.environment()

    def sign_in(self):
        """What the environment cannot say."""

    def under_sentinel(self, *options):
        """The manual's command, with the scripted model among the allowed hosts."""
        command = manual.agent_command(self.program)
        return [*command[:2], "--allow", self.model.url.removeprefix("http://"), *options, *command[2:]]

    def path(self, name):
        return str(self.instance.files / name)

    @contextmanager
    def playing(self, command, *calls):
        """Run the command through the calls. It must have ended well by the end of the block."""
        self.sign_in()
        self.model.play(*calls)
        with started(self.instance, [*USER, *command], stdin=subprocess.DEVNULL) as process:
            yield process
            output, _ = process.communicate(timeout=120)
        assert process.returncode == 0 and LAST_WORDS in output, output


class ClaudeCode(Agent):
    name, program, dialect = "Claude Code", "claude", Messages

    def environment(self):
        return {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def sign_in(self):
        known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
        _add_settings(self.instance.home / ".claude.json", known)

    def add_own_hook(self, command):
        _add_settings(file := self.instance.home / ".claude/settings.json", _hooks("UserPromptSubmit", command))
        return file

    def session(self, text):
        trusted = {"projects": {str(self.instance.files): {"hasTrustDialogAccepted": True}}}
        _add_settings(self.instance.home / ".claude.json", trusted)
        return ["--", text]

    def prompt(self, text, *, resume=False):
        return ["-p", text, *(["--continue"] if resume else [])]

    def sentinel(self, tool, **arguments):
        return Call(f"mcp__sentinel__{tool}", arguments)

    def read(self, name):
        return Call("Read", {"file_path": self.path(name)})

    def create(self, name, content):
        return Call("Write", {"file_path": self.path(name), "content": content})

    def edit(self, name, old, new):
        return Call("Edit", {"file_path": self.path(name), "old_string": old, "new_string": new})

    def shell(self, command):
        return Call("Bash", {"command": command})


class Codex(Agent):
    """Its tools are functions within one tool, which runs JavaScript."""

    name, program, dialect = "Codex", "codex", Responses

    def environment(self):
        return {"OPENAI_API_KEY": "dummy"}

    def _settings(self):
        provider = f'{{name="mock", base_url="{self.model.url}/v1", wire_api="responses", env_key="OPENAI_API_KEY"}}'
        return ["-c", "model_provider=scripted", "-c", f"model_providers.scripted={provider}"]

    def add_own_hook(self, command):
        _add_settings(file := self.instance.home / ".codex/hooks.json", _hooks("UserPromptSubmit", command))
        digest = codex_hash("user_prompt_submit", _handler(command))
        trust = f'[hooks.state."{file}:user_prompt_submit:0:0"]\ntrusted_hash = "{digest}"\n'
        file.with_name("config.toml").write_text(trust)
        return file

    def session(self, text):
        return [*self._settings(), "-c", f'projects={{"{self.instance.files}"={{trust_level="trusted"}}}}', text]

    def prompt(self, text, *, resume=False):
        return ["exec", *self._settings(), *(["resume", "--last"] if resume else []), text]

    def _call(self, function, argument):
        return Call("exec", f"text(await tools.{function}({json.dumps(argument)}))")

    def _patch(self, *lines):
        return self._call("apply_patch", "\n".join(["*** Begin Patch", *lines, "*** End Patch"]))

    def sentinel(self, tool, **arguments):
        return self._call(f"mcp__sentinel__{tool}", arguments)

    def read(self, name):
        return self.shell(f"cat {name}")

    def create(self, name, content):
        return self._patch(f"*** Add File: {name}", *(f"+{line}" for line in content.splitlines()))

    def edit(self, name, old, new):
        return self._patch(f"*** Update File: {name}", "@@", f"-{old}", f"+{new}")

    def shell(self, command):
        return self._call("exec_command", {"cmd": command})


class Gemini(Agent):
    name, program, dialect = "Gemini CLI", "gemini", GenerateContent

    def environment(self):
        return {
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_MODEL": "gemini-2.5-pro",  # or it would first ask the model which model to use
        }

    def sign_in(self):
        by_key = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        _add_settings(
            self.instance.home / ".gemini/settings.json", by_key | {"privacy": {"usageStatisticsEnabled": False}}
        )

    def add_own_hook(self, command):
        _add_settings(file := self.instance.home / ".gemini/settings.json", _hooks("BeforeAgent", command))
        return file

    def session(self, text):
        return ["--prompt-interactive", text]

    def prompt(self, text, *, resume=False):
        return ["-p", text, *(["--resume", "latest"] if resume else [])]

    def sentinel(self, tool, **arguments):
        return Call(f"mcp_sentinel_{tool}", {**arguments, "wait_for_previous": True})

    def read(self, name):
        return Call("read_file", {"file_path": self.path(name)})

    def create(self, name, content):
        return Call("write_file", {"file_path": self.path(name), "content": content})

    def edit(self, name, old, new):
        change = {"old_string": old, "new_string": new, "instruction": "Mend it."}
        return Call("replace", {"file_path": self.path(name), **change})

    def shell(self, command):
        return Call("run_shell_command", {"command": command})
