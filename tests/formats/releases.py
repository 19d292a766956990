"""Running the earlier releases from the repository's history."""

import subprocess
import sys
from pathlib import Path

import pytest

from sentinel_client.sdk import wire

# For each stored format: its release, and where that had its Kernel.
RELEASES = {
    1: ("02355c686a8fe6b614fb1acd9dad6ea800799d81", "sentinel.transaction.kernel"),
    2: ("6c2d207b6a367c510f9aa331c48de33e2b5e4e08", "sentinel.engine.execute.kernel"),
}
# Its daemon, which kills itself at the rename that the file `die-at` counts down to.
_DAEMON = """
import importlib, os, pathlib, sys
sys.path.insert(0, sys.argv[1])
from sentinel.daemon.server import serve
from sentinel.protocol.locations import Locations

Kernel = importlib.import_module(sys.argv[2]).Kernel

def rename(*given, real=Kernel.rename, fuse=pathlib.Path.home() / "die-at"):
    if fuse.exists():
        left = int(fuse.read_text())
        fuse.write_text(str(left - 1)) if left else os.kill(os.getpid(), 9)
    real(*given)

Kernel.rename = rename
serve(Locations())
"""
_COMMAND = """
import sys
source = sys.argv.pop(1)
sys.path[:0] = source, f"{source}/clients"
from sentinel_client.commands import main
main()
"""


class Release:
    def __init__(self, stored_format, folder):
        commit, kernel = RELEASES[stored_format]
        archive = subprocess.run(
            ["git", "archive", commit, "sentinel", "clients"],
            cwd=Path(__file__).parents[2],
            capture_output=True,
        )
        if archive.returncode:
            pytest.skip(f"git cannot read the repository's history: {archive.stderr.decode().strip()}")
        subprocess.run(["tar", "--extract", "--directory", folder], input=archive.stdout, check=True)
        self.daemon = [sys.executable, "-c", _DAEMON, folder, kernel]
        self.command = [sys.executable, "-c", _COMMAND, folder]


def speak_as_then(monkeypatch):
    """Today's SDK adds a field to each plan that those daemons do not know."""

    def encode(method, params, real=wire.encode):
        if "plan" in params:
            params = {**params, "plan": {name: value for name, value in params["plan"].items() if name != "umask"}}
        return real(method, params)

    monkeypatch.setattr(wire, "encode", encode)
