import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.sandbox.support import USER, started
from tests.support.terminal import Terminal

_DRIVER = Path(__file__).with_name("driver.py")


class BareDraft:
    """A draft behind an overlay, without the merge and the proposal."""

    def __init__(self, instance):
        self.instance, self.files = instance, instance.files
        self.folder = instance.places.private / "bare"
        self.upper = Path(f"{self.folder}/upper{self.files}")
        self.user = list(USER)

    def argv(self, script):
        """Of a shell script, or of a command."""
        command = ["sh", "-ec", script] if isinstance(script, str) else script
        return [*self.user, sys.executable, _DRIVER, self.folder, *command]

    def attempt(self, script, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return self.instance.run(*self.argv(script), **options)

    def run(self, script, **options):
        ran = self.attempt(script, **options)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def outside(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.files, env=self.instance.env, check=True)

    @contextmanager
    def running(self, script):
        """From when the script has printed a line."""
        with started(self.instance, self.argv(script)) as process:
            assert process.stdout.readline()
            yield process

    def on_terminal(self, script, **variables):
        return Terminal(self.argv(script), env=self.instance.env | variables, cwd=self.files)

    def log(self):
        words = os.fsdecode((self.folder / "log").read_bytes()).replace(f"{self.files}/", "").split("\0")
        return [" ".join(words[at : at + 3]).strip() for at in range(0, len(words) - 1, 3)]

    def ending(self):
        return json.loads((self.folder / "ending").read_text())


@pytest.fixture
def bare(shared):
    draft = BareDraft(shared)
    yield draft
    subprocess.run(["chmod", "-R", "u+rwX", draft.folder, draft.files], capture_output=True)
    subprocess.run(["find", draft.folder, draft.files, "-mindepth", "1", "-delete"], capture_output=True)


@pytest.fixture
def other_group(bare):
    """One that the drafted command is in, beside its primary one."""
    if os.geteuid() == 0:
        bare.user.insert(1, "--groups=4242")
        return 4242
    return next(iter(set(os.getgroups()) - {os.getegid()}), None) or pytest.skip("needs a second group")
