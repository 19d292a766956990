"""A real daemon in a scratch home, and the ways in which tests speak to it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from sentinel.protocol.locations import Locations
from sentinel_client import DaemonUnavailable
from sentinel_client.sdk import blocking

BIN = Path(sys.executable).parent
# Root passes every permission check unless it gives up its capabilities.
AS_A_USER = ["setpriv", "--inh-caps=-all", "--bounding-set=-all"] if os.geteuid() == 0 else []


def eventually(condition, seconds=30):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return found


def target(action, path, destination=None, **fields):
    return {"action": action, "path": str(path), **({"destination": str(destination)} if destination else {}), **fields}


class Instance:
    """`home` is $HOME. The user's files are in `files`, which is also each plan's and command's folder."""

    daemon_log = None  # the test's own standard error

    def __init__(self, home):
        self.home = Path(home)
        self.files = self.home / "files"
        self.files.mkdir(parents=True, exist_ok=True)
        self.places = Locations(self.home / ".starlight")
        # Nothing of the real desktop session is passed on, so no test can reach it.
        self.env = {
            "HOME": str(self.home),
            "STARLIGHT_HOME": str(self.places.home),
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
        }
        self.daemon = None

    def start(self, command=(BIN / "sentinel", "serve")):
        argv = [*AS_A_USER, *command]
        self.daemon = subprocess.Popen(argv, env=self.env, cwd="/", umask=0o022, stderr=self.daemon_log)
        eventually(self._answers, 60)

    def _answers(self):
        assert self.daemon.poll() is None, "the daemon exited"
        try:
            return self.claw("sentinel.status")
        except DaemonUnavailable:
            return None

    def kill(self):
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()

    def restart(self):
        self.kill()
        self.start()

    def configure(self, toml):
        self.places.settings.parent.mkdir(parents=True, exist_ok=True)
        self.places.settings.write_bytes(toml if isinstance(toml, bytes) else toml.encode())

    def run(self, *argv, **options):
        """In a session of its own, so that it cannot ask on the terminal of whoever runs the tests."""
        usual = {"env": self.env, "cwd": self.files, "capture_output": True, "text": True, "start_new_session": True}
        return subprocess.run(argv, **{**usual, "timeout": 120, **options})

    def claw(self, method, **params):
        return blocking.call(self.places.claw_socket, method, **params)

    def approver(self, method, **params):
        return blocking.call(self.places.approver_socket, method, **params)

    def plan(self, *targets, **fields):
        return {"claw_id": "tidy", "operation_type": "test", "cwd": str(self.files), "targets": list(targets), **fields}

    def submit(self, *targets, **fields):
        return self.claw("proposal.submit", plan=self.plan(*targets, **fields))

    def next_pending(self):
        """The header of the oldest pending proposal, once there is one."""
        return eventually(lambda: self.approver("proposal.list", state="pending")["proposals"])[-1]

    def decide(self, proposal, phrase="I confirm", **params):
        return self.approver("proposal.decide", id=proposal["id"], digest=proposal["digest"], phrase=phrase, **params)

    def wait(self, proposal):
        return self.claw("proposal.wait", id=proposal["id"])

    def settle(self, proposal, phrase="I confirm", **params):
        self.decide(proposal, phrase, **params)
        return self.wait(proposal)

    def commit(self, proposal, **params):
        outcome = self.settle(proposal, **params)
        assert outcome["state"] == "committed", outcome["reason"]
        return outcome

    def apply(self, *targets, **fields):
        return self.commit(self.submit(*targets, **fields))

    def undo(self, proposal, **params):
        return self.commit(self.claw("proposal.undo", id=proposal["id"], **params))

    def resolve(self, proposal, outcome, phrase="I confirm"):
        return self.approver("proposal.resolve", id=proposal["id"], outcome=outcome, phrase=phrase)

    def state(self, proposal):
        return self.claw("proposal.get", id=proposal["id"])["state"]

    def trail(self):
        return [json.loads(line) for line in self.places.audit_log.read_bytes().splitlines()]
