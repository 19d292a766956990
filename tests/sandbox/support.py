"""Running commands under `sentinel run`."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from sentinel_client.sandbox.abstract_sockets import LANDLOCK_NEEDED, landlock_version
from tests.support.instance import AS_A_USER, BIN


def _sandbox_works():
    probe = ["bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true"]
    return shutil.which("bwrap") and subprocess.run([*USER, *probe], capture_output=True).returncode == 0


# The kernel lets root into a user namespace only if it has kept this one capability.
USER = [*AS_A_USER[:-1], "--bounding-set=-all,+setfcap"] if AS_A_USER else []
needs_sandbox = pytest.mark.skipif(not _sandbox_works(), reason="needs bubblewrap and user namespaces")
needs_landlock = pytest.mark.skipif(landlock_version() < LANDLOCK_NEEDED, reason="needs Landlock of Linux 6.12")


def confined(*argv, claw="tidy", options=()):
    return [*USER, BIN / "sentinel", "run", "--claw", claw, *options, "--", *argv]


def python(code, *arguments):
    return [sys.executable, "-c", code, *arguments]


@contextmanager
def started(instance, argv, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(argv, **{"env": instance.env, "cwd": instance.files, **pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def session(instance, **confinement):
    """Gives a function that evaluates Python in one lasting sandbox, to its value or the name of its error."""
    with started(instance, confined(*python(_EVALUATOR), **confinement)) as process:

        def inside(expression):
            print(expression, file=process.stdin, flush=True)
            return process.stdout.readline().removesuffix("\n")

        assert inside("'ready'") == "ready"
        yield inside


_EVALUATOR = """
import errno, os, socket, sys
from pathlib import Path
from sentinel.protocol.locations import Locations
from sentinel_client import Claw
from sentinel_client import SentinelError
from sentinel_client.sdk import blocking

places = Locations()

def connect(address, family=socket.AF_UNIX):
    with socket.socket(family) as client:
        client.connect(address)
    return "connected"

for line in sys.stdin:
    try:
        print(eval(line), flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
    except SentinelError as error:
        print(error.code, flush=True)
"""
