"""Starting a command under bubblewrap, and seeing it to its end."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import escape
from sentinel_client.sandbox import entry, namespaces, old_terminal
from sentinel_client.sandbox import old_streams as streams
from sentinel_client.sandbox.bubblewrap import supervision_problem as supervision_problem
from sentinel_client.sandbox.terminal import PrivateTerminal

_ISOLATION = ("--unshare-all", "--unshare-user", "--new-session", "--die-with-parent", "--cap-drop", "ALL")
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_SECONDS_TO_END = 3
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_READY = b"!"
_NOT_ALLOWED = re.compile("namespace|[ug]id.map|loopback|not permitted|Permission denied")


def bubblewrap(network: bool) -> list[str]:
    program = shutil.which("bwrap")
    if program is None:
        raise SentinelError("nothing was run: confining a Claw needs bubblewrap, and no `bwrap` is on PATH")
    if network and entry.landlock_version() < entry.GUARDS_ABSTRACT_SOCKETS:
        print("Warning: on this kernel, --network also opens abstract sockets such as X11's.", file=sys.stderr)
    return [program, *_ISOLATION, *(["--share-net"] if network else [])]


class Sandbox:
    """Made once every guard is in place.

    `script` is the first program inside, with its arguments. `prepare` runs in the process that then becomes
    bubblewrap, where it may enter namespaces and mount.
    """

    def __init__(
        self,
        bubblewrap: Sequence[str],
        script: Sequence[str],
        environment: Mapping[str, str],
        prepare: Callable[[], None] | None = None,
        terminal: PrivateTerminal | None = None,
        descriptors: Sequence[int] = (),
    ) -> None:
        (info, info_end), (ready, ready_end) = os.pipe(), os.pipe()
        terminal = terminal and old_terminal.PrivateTerminal.if_wanted()  # type: ignore
        given = [terminal.stands_for(each) if terminal else None for each in (_STDIN, _STDOUT, _STDERR)]
        with tempfile.TemporaryFile() as file:  # bubblewrap takes only so many arguments
            words = os.dup(file.fileno())
        os.pwrite(words, os.fsencode("\0".join([str(ready_end), *script[1:]])), 0)
        self._terminal = terminal
        self.process = subprocess.Popen(
            [*bubblewrap, "--info-fd", str(info_end), "--", sys.executable, "-IS", script[0], str(words)],
            env=environment,
            stdin=given[_STDIN] or subprocess.PIPE,
            stdout=given[_STDOUT] or subprocess.PIPE,
            # One pipe keeps the order of what goes to one place.
            stderr=given[_STDERR] or (subprocess.STDOUT if os.path.sameopenfile(_STDOUT, _STDERR) else subprocess.PIPE),
            pass_fds=(info_end, ready_end, words, *descriptors),
            start_new_session=True,
            preexec_fn=prepare and (lambda: _prepare(prepare, ready_end)),
        )
        for each in (info_end, ready_end, words):
            os.close(each)
        with open(info, "rb") as facts, open(ready, "rb", buffering=0) as readiness:
            if (word := readiness.read(4096)) == _READY:
                self.group: int = json.load(facts)["child-pid"]
                return
        said = b"".join(filter(None, self.process.communicate())) + (terminal.last_words() if terminal else b"")
        if word:
            raise SentinelError(f"nothing was run: {os.fsdecode(word)}")
        cause = escape(os.fsdecode(said).strip())
        remedy = f"\n{namespaces.user_namespace_remedy()}" if _NOT_ALLOWED.search(cause) else ""
        raise SentinelError(f"nothing was run, because the sandbox could not be made: {cause}{remedy}")

    def finish(self) -> int:
        """Returns the command's exit code, as a shell would give it, once none of its processes is left."""
        process = self.process
        signal.signal(signal.SIGALRM, lambda *_: self._signal(signal.SIGKILL))
        before = {number: signal.getsignal(number) for number in _ENDING_SIGNALS}
        for number, handler in before.items():
            if handler != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._pass_on)
        if process.stdin:
            streams.feed(_STDIN, process.stdin)
        pipes = ((process.stdout, _STDOUT), (process.stderr, _STDERR))
        copiers = [streams.drain(pipe, to) for pipe, to in pipes if pipe]
        with self._terminal.connected() if self._terminal else nullcontext():
            code = process.wait()
            signal.alarm(0)
        for number, handler in before.items():
            signal.signal(number, handler)
        for copier in copiers:
            copier.join()
        return code if code >= 0 else 128 - code

    def _pass_on(self, number: int, _: object) -> None:
        self._signal(number)
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.alarm(_SECONDS_TO_END)

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.group, number)


def _prepare(prepare: Callable[[], None], ready: int) -> None:
    try:
        return prepare()
    except SentinelError as error:
        cause = error.message
    except OSError as error:
        cause = f"the sandbox could not be made: {escape(str(error))}"
    os.write(ready, os.fsencode(cause))
    os._exit(1)
