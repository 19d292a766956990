"""A stand-in for Claude Code, which runs the hooks of its `--settings`. tests/hosts has the real hosts."""

import json
import subprocess
import sys
from contextlib import contextmanager

from tests.sandbox.support import USER, started
from tests.support.instance import BIN

SENTINEL = [*USER, BIN / "sentinel"]

# Each line of input is a turn: a shell command, between the two hooks. After "!" it runs with no hooks.
_HOST = """
import json, subprocess, sys

def run(command):
    return subprocess.run(command, shell=True, input="{}", text=True, stdout=subprocess.PIPE).stdout

def hooks(event):
    answers = [run(hook["command"]) for group in settings["hooks"][event] for hook in group["hooks"]]
    return json.loads(answers[-1])

settings = json.load(open(sys.argv[sys.argv.index("--settings") + 1]))
print("ready", flush=True)
for line in sys.stdin:
    if line.startswith("!"):
        start, output, end = {}, run(line[1:]), {}
    else:
        start, output, end = hooks("UserPromptSubmit"), run(line), hooks("Stop")
    model = start.get("hookSpecificOutput", {}).get("additionalContext", "")
    person = start.get("systemMessage", "") + end.get("systemMessage", "")
    print(json.dumps({"output": output, "model": model, "person": person}), flush=True)
"""


def install_host(instance):
    (folder := instance.home / "bin").mkdir(exist_ok=True)
    (folder / "claude").write_text(f"#!{sys.executable} -IS{_HOST}")
    (folder / "claude").chmod(0o755)
    instance.env["PATH"] = f"{folder}:{instance.env['PATH']}"


class Session:
    def __init__(self, process):
        self.process = process
        assert process.stdout.readline() == "ready\n", process.stderr.read()

    def turn(self, script):
        """Gives the script's `output`, and what the `model` and the `person` were told."""
        print(script, file=self.process.stdin, flush=True)
        print(script, answer := self.process.stdout.readline())
        return json.loads(answer)

    def quit(self):
        """Gives all that Sentinel itself has said."""
        print(said := self.process.communicate(timeout=60)[1])
        return said


@contextmanager
def agent(instance, *options, arguments=()):
    argv = [*SENTINEL, "agent", "--no-wait", *options, "--", "claude", *arguments]
    with started(instance, argv, stderr=subprocess.PIPE, start_new_session=True) as process:
        yield Session(process)


def pending(instance):
    headers = instance.approver("proposal.list", state="pending")["proposals"]
    return [instance.approver("proposal.get", id=each["id"]) for each in headers]


def names(proposal):
    return sorted(each["path"].rpartition("/")[2] for each in proposal["operations"])


def drop_hunk(instance, proposal, name, hunk, note):
    """Confirm all but one hunk of the file of that name."""
    (index,) = (each["index"] for each in proposal["operations"] if each["path"].endswith(f"/{name}"))
    basis = instance.approver("proposal.content", id=proposal["id"], index=index)["basis"]
    amend = [{"index": index, "basis": basis, "drop_hunks": [hunk]}]
    return instance.commit(proposal, amend=amend, notes=[{"index": index, "text": note}])
