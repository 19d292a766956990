"""A daemon to measure, and stopwatches that stop when it announces a state."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager

from sentinel_client.sdk import wire
from tests.daemon.peer import memory
from tests.support.instance import Instance


class Stand(Instance):
    daemon_log = subprocess.DEVNULL

    def remove(self):
        self.kill()
        subprocess.run(["rm", "-rf", self.home], check=False, stderr=subprocess.DEVNULL)

    def project(self, name, count):
        """A folder with that many small texts, a hundred to a subfolder."""
        (self.files / name).mkdir()
        for number in range(count):
            folder = self.files / name / f"package{number // 100}"
            if number % 100 == 0:
                folder.mkdir()
            (folder / f"module{number}.py").write_text(f"NUMBER = {number}\n" * 10)
        self.rest()

    def fresh(self, count=0, content=b""):
        """A new folder `from` with that many files, each with its name in its content, and an empty `to`."""
        shutil.rmtree(self.files)
        for name in ("from", "to"):
            (self.files / name).mkdir(parents=True)
        names = [f"from/{number:06}.dat" for number in range(count)]
        for name in names:
            (self.files / name).write_bytes(content and name.encode() + content[len(name) :])
        (self.home / "names").write_text("\n".join(names))
        self.rest()
        return names

    def rest(self):
        """Let the daemon finish its sweeping, and put all that was written on the disk."""
        time.sleep(0.3)
        subprocess.run(["sync", "-f", self.home], check=True)

    def shell(self, script):
        quiet = {"stdout": subprocess.DEVNULL, "capture_output": False}
        return stopwatch(self.run, "sh", "-ec", script, check=True, timeout=None, **quiet)

    def timed(self, targets, state="committed"):
        """Returns the proposal, and the seconds from its submission and from its confirmation."""
        request = wire.encode("proposal.submit", {"plan": self.plan(*targets)})
        with wire.connect(self.places.claw_socket) as claw, claw.makefile("rb") as answers, self.watching() as until:
            started = time.perf_counter()
            claw.sendall(request)
            answers.readline()
            proposal = until("pending")
            confirmed = time.perf_counter()
            self.decide(proposal)
            until(state)
            ended = time.perf_counter()
        return proposal, ended - started, ended - confirmed

    def seconds_until(self, state, method, **params):
        with self.watching() as until, wire.connect(self.places.approver_socket) as caller:
            started = time.perf_counter()
            caller.sendall(wire.encode(method, params))
            until(state)
            return time.perf_counter() - started

    @contextmanager
    def watching(self):
        with wire.connect(self.places.approver_socket) as approver, approver.makefile("rb") as lines:
            approver.sendall(wire.encode("approver.attach", {}))
            lines.readline()

            def until(state):
                while (header := json.loads(lines.readline())["params"])["state"] != state:
                    assert header["state"] in ("pending", "executing"), header
                return header

            yield until

    def mebibytes(self, field="VmRSS"):
        return memory(self, field) / (1 << 20)


def stopwatch(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started
