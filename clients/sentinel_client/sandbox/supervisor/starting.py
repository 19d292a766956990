"""Starting a command: the first one, or one that joins it. Both get the same confinement."""

import errno
import fcntl
import os
import resource
import signal
import socket
import sys
import termios
from contextlib import suppress
from typing import NamedTuple, NoReturn

from . import kernel, wire

CANNOT_RUN, NOT_FOUND = 126, 127
_USUAL_FILE_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)  # the supervisor raises its own


class Started(NamedTuple):
    child: int  # the process whose exit code counts
    group: int
    listener: int | None  # for its calls, if the filter could be applied


def start(request: wire.Message, descriptors: list[int], call_filter: bytes | None) -> Started:
    """`request["numbers"]` has the number that each descriptor is to have in the command."""
    streams = dict(zip(request["numbers"], descriptors, strict=True))
    terminal = next(filter(os.isatty, descriptors), None)
    if terminal is not None and not request["joins"]:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            if not (child := os.fork()):
                try:
                    kernel.drop_capabilities()
                    if request["joins"]:
                        _lead_session(terminal)
                    _become(request, streams, terminal, call_filter, theirs)
                finally:
                    os._exit(CANNOT_RUN)
        wire.close_all(descriptors)
        report, listeners = wire.receive(ours)
    return Started(child, report["pid"], listeners[0] if listeners else None)


def exit_code(status: int) -> int:
    """Turn a status from waitpid into the exit code that a shell would give."""
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _lead_session(terminal: int | None) -> None:
    """Lead a new session, and return in a child that is to become the command.

    If the command led the session itself, its end would hang up on its background jobs.
    """
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.setsid()
    if terminal is not None:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    if not (child := os.fork()):
        return
    os.chdir("/")
    if terminal is not None:
        os.dup2(terminal, 0)
    for number in map(int, os.listdir("/proc/self/fd")):
        if number:
            with suppress(OSError):
                os.close(number)
    while os.WIFSTOPPED(status := os.waitpid(child, os.WUNTRACED)[1]):
        os.killpg(child, signal.SIGCONT)  # there is no shell here to bring it back
    with suppress(OSError):
        os.tcsetpgrp(0, os.getpid())
    os._exit(exit_code(status))


def _become(
    request: wire.Message,
    streams: dict[int, int],
    terminal: int | None,
    call_filter: bytes | None,
    supervisor: socket.socket,
) -> NoReturn:
    os.setpgid(0, 0)
    if terminal is not None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])
        os.tcsetpgrp(terminal, os.getpid())
    streams.setdefault(0, os.open(os.devnull, os.O_RDONLY))
    wire.send(supervisor, {"pid": os.getpid()}, [kernel.listen(call_filter)] if call_filter else [])

    above = max(streams) + 1
    moved = {number: fcntl.fcntl(each, fcntl.F_DUPFD_CLOEXEC, above) for number, each in streams.items()}
    for number, descriptor in moved.items():
        os.dup2(descriptor, number)
    os.umask(request["umask"])
    resource.setrlimit(resource.RLIMIT_NOFILE, _USUAL_FILE_LIMIT)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])

    argv = request["argv"]
    try:
        if request["cwd"]:
            os.chdir(request["cwd"])
    except OSError as error:
        _fail(f"the draft has no folder {request['cwd']!r} to run in: {error.strerror}", CANNOT_RUN)
    try:
        _execute(argv, request["variables"])
    except FileNotFoundError as error:
        _fail(f"cannot run {argv[0]!r}: {error.strerror}. If it is hidden from the sandbox, see --read.", NOT_FOUND)
    except (OSError, ValueError) as error:
        _fail(f"cannot run {argv[0]!r}: {getattr(error, 'strerror', error)}", CANNOT_RUN)


def _execute(argv: list[str], variables: dict[str, str]) -> NoReturn:
    """Run it as a shell does: pass over a folder on PATH that cannot be searched, and run a script without #!."""
    folders = os.get_exec_path(variables)
    if "/" not in argv[0] and not any(os.path.isfile(os.path.join(folder, argv[0])) for folder in folders):
        raise FileNotFoundError(errno.ENOENT, "command not found")
    try:
        os.execvpe(argv[0], argv, variables)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    os.execve("/bin/sh", ["sh", "-c", '"$@"', "sh", *argv], variables)


def _fail(cause: str, code: int) -> NoReturn:
    print(f"Error: {cause}", file=sys.stderr, flush=True)
    os._exit(code)
