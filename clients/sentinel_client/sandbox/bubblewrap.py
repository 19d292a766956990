"""Starting the supervisor under bubblewrap, and talking to it."""

import errno
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Lock

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import escape
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.supervisor import calls, kernel, main, wire

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--new-session", "--die-with-parent", "--as-pid-1"),
    *("--cap-drop", "ALL", "--cap-add", "CAP_SYS_PTRACE"),  # for the supervisor, over the sandbox's own processes
)
# The supervisor is imported as a package of its own, so that nothing else of Sentinel's is. Inside the sandbox it can
# write no bytecode, so importing `main` here also saves compiling it at every start.
_PACKAGES = str(Path(main.__file__).resolve().parents[1])
_START = "import sys; sys.path.append(sys.argv[1]); from supervisor.main import main; main(sys.argv[2])"
_NOT_PREPARED = 113  # the exit code if `prepare` failed
_NOT_ALLOWED = re.compile("namespace|[ug]id.map|loopback|not permitted|Permission denied")


def find_bubblewrap() -> str:
    program = shutil.which("bwrap")
    if program is None:
        raise SentinelError("nothing was run: confining a Claw needs bubblewrap, and no `bwrap` is on PATH")
    return program


def supervision_problem() -> str | None:
    """If the supervisor cannot intercept system calls here, say why and what will not work."""
    if cause := calls.problem():
        return (
            f"The sandbox cannot watch renames here, because {cause}. Except in a named draft's own folders, "
            "a folder cannot be renamed, hard links part, and a move may land as a copy and a deletion."
        )
    return None


class Sandbox:
    """A sandbox in which only the supervisor runs so far. `pid` is that of the supervisor.

    `prepare` runs in the process that then becomes bubblewrap, where it may enter namespaces and mount. `settings` and
    `files` are the supervisor's first message.
    """

    def __init__(
        self, arguments: Sequence[str], prepare: Callable[[], None], settings: wire.Message, files: Sequence[int]
    ) -> None:
        program = find_bubblewrap()
        self._channel, channel_end = socket.socketpair()
        self._sending = Lock()
        (info, info_end), (rules, rules_end) = os.pipe(), os.pipe()
        os.write(rules_end, kernel.keyring_filter())
        os.close(rules_end)
        given = (info_end, rules, channel_end.detach())
        supervisor = [sys.executable, "-IBS", "-c", _START, _PACKAGES, str(given[2])]
        self.process = subprocess.Popen(
            [program, *_ISOLATION, *arguments, "--info-fd", str(info_end), "--seccomp", str(rules), "--", *supervisor],
            env=_locale(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=given,
            start_new_session=True,
            preexec_fn=lambda: _prepare(prepare),
        )
        wire.close_all(given)
        with open(info, "rb") as facts:
            try:
                wire.send(self._channel, settings, files)
                wire.receive(self._channel)
            except ConnectionError:
                raise self._failure() from None
            self.pid: int = json.load(facts)["child-pid"]

    def connect(self) -> socket.socket:
        """Open a connection to the supervisor, which serves one request."""
        ours, theirs = socket.socketpair()
        with theirs, self._sending:
            wire.send(self._channel, {}, [theirs.fileno()])
        return ours

    def ask(self, request: str, **fields: object) -> wire.Message:
        with self.connect() as connection:
            return wire.ask(connection, {"ask": request, **fields})[0]

    def make_socket(self, family: socket.AddressFamily) -> socket.socket:
        """Make a TCP socket in the sandbox's network."""
        with self.connect() as connection:
            try:
                return socket.socket(fileno=wire.ask(connection, {"ask": "socket", "family": family})[1][0])
            except ConnectionError:
                raise OSError(errno.EAFNOSUPPORT, "the sandbox made no socket") from None

    def close(self) -> None:
        """End the sandbox, and wait until none of its processes is left."""
        self._channel.close()
        self.process.wait()
        assert self.process.stderr
        self.process.stderr.close()

    def _failure(self) -> SentinelError:
        self._channel.close()
        said = os.fsdecode(self.process.communicate()[1]).strip()
        if self.process.returncode == _NOT_PREPARED:
            return SentinelError(f"nothing was run: {said}")
        remedy = f"\n{namespaces.user_namespace_remedy()}" if _NOT_ALLOWED.search(said) else ""
        return SentinelError(f"nothing was run, because the sandbox could not be made: {escape(said)}{remedy}")


def _locale() -> dict[str, str]:
    """The supervisor must encode names as this process does, and needs no other variable."""
    if sys.getfilesystemencoding() == "utf-8":
        kept: tuple[str, ...] = ("LD_LIBRARY_PATH",)
    else:
        kept = ("LD_LIBRARY_PATH", "LC_ALL", "LC_CTYPE", "LANG")
    return {name: value for name, value in os.environ.items() if name in kept}


def _prepare(prepare: Callable[[], None]) -> None:
    try:
        prepare()
        return kernel.leave_session_keyring()  # only now, so that the overlays keep the keys of encrypted folders
    except SentinelError as error:
        cause = error.message
    except OSError as error:
        cause = f"the sandbox could not be made: {escape(str(error))}"
    os.write(2, os.fsencode(cause))
    os._exit(_NOT_PREPARED)
