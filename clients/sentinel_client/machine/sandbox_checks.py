"""Whether `sentinel run` and `sentinel try` can work here. Each check tries the thing itself."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from sentinel.protocol.text import escape, show_path
from sentinel_client.machine.findings import Finding
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.bubblewrap import supervision_problem

_NEEDS_NAMESPACES = "Allow user namespaces first."


def user_namespaces() -> Iterator[Finding]:
    if remedy := namespaces.user_namespace_problem():
        yield Finding("FAIL", "none can be made, and `sentinel run` and `sentinel try` need one", remedy)
    else:
        yield Finding("ok", "you can make one, and mount in it")


def bubblewrap() -> Iterator[Finding]:
    if not shutil.which("bwrap"):
        remedy = "Install the bubblewrap package, as with `sudo apt install bubblewrap`."
        yield Finding("FAIL", "no `bwrap` is on PATH, and `sentinel run` and `sentinel try` need it", remedy)
        return
    probe = ["bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ""]
    # Not from the current folder, whose mount may hang.
    ended = subprocess.run(probe, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if ended.returncode == 0:
        yield Finding("ok", "it can make a sandbox")
    else:
        in_container = "A container must allow a new /proc and new namespaces. Otherwise, install bubblewrap again."
        remedy = _NEEDS_NAMESPACES if namespaces.user_namespace_problem() else in_container
        yield Finding("FAIL", f"it cannot make a sandbox: {escape(ended.stderr.strip())}", remedy)


def overlays(folder: Path) -> Iterator[Finding]:
    """`folder` stands for the instance, which may not have been made yet."""
    try:
        remedy = _NEEDS_NAMESPACES if namespaces.user_namespace_problem() else namespaces.overlay_problem(folder)
    except OSError as error:
        remedy = f"Nothing can be made in {show_path(str(folder))} ({error.strerror}). Mend that first."
    if remedy:
        yield Finding("FAIL", "none can be mounted, and `sentinel try` needs them", remedy)
    else:
        yield Finding("ok", "the instance can keep drafts")
    if problem := supervision_problem():
        yield Finding("warn", problem, "Run Sentinel outside the program or container that has that listener.")
