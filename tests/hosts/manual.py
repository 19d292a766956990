"""Doing what a section of docs/agents.md says, so that the page cannot drift from what works."""

import re
import shlex
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/agents.md"


def agent_command(program):
    """The command that runs a host under `sentinel agent` with its own questions turned off."""
    (line,) = re.findall(rf"(?m)^sentinel agent -- {program} .*", PAGE.read_text())
    return shlex.split(line)


def follow(heading, instance):
    """Write the section's files and run its commands, but for the last. That one starts the host, and is returned."""
    (section,) = re.findall(rf"(?ms)^### {heading}\n(.*?)^##", PAGE.read_text())
    commands = []
    for prose, language, block in re.findall(r"(?ms)(.*?)^```(\w+)\n(.*?)^```", section):
        if language == "sh":
            commands += (shlex.split(line, comments=True) for line in block.splitlines())
        else:
            file = instance.home / re.search(r"In `~/(.+?)`", prose)[1]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block)
    for command in commands[:-1]:
        instance.run(*command, check=True)
    return commands[-1]
