"""The first program inside the sandbox: it adds Landlock's rules, and becomes the Claw.

Landlock forbids mounting, so this must come after bubblewrap. It runs as a script, on the standard library alone.
Its argument is a descriptor of these words, with zero bytes between them:

    READY_DESCRIPTOR SOCKET_FOLDER SCRATCH_FOLDER... -- COMMAND...
"""

import ctypes
import os
import signal
import struct
import sys
from collections.abc import Sequence

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = _ABSTRACT_SOCKETS = 1

# The version of Landlock's interface that brought each guard.
GUARDS_WRITING, GUARDS_ABSTRACT_SOCKETS, GUARDS_NAMED_SOCKETS = 3, 6, 9
_WRITE = 0b111_1111_1111_0010  # every right of version 3 but to execute, read and list
_CONNECT = 1 << 16


def landlock_version() -> int:
    try:
        return _system_call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def _system_call(number: int, *arguments: bytes | int | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def close_abstract_sockets() -> None:
    """Unlike rules about files, this leaves a process free to mount."""
    if landlock_version() >= GUARDS_ABSTRACT_SOCKETS:
        handled = struct.pack("=QQQ", 0, 0, _ABSTRACT_SOCKETS)
        _system_call(_RESTRICT_SELF, _system_call(_CREATE_RULESET, handled, len(handled), 0), 0)


def _restrict(socket_folder: str, scratch_folders: Sequence[str]) -> None:
    """Sockets that the Claw itself makes stay open to it."""
    version = landlock_version()
    if version < GUARDS_WRITING:
        return
    connect = _CONNECT if version >= GUARDS_NAMED_SOCKETS else 0
    scope = _ABSTRACT_SOCKETS if version >= GUARDS_ABSTRACT_SOCKETS else 0
    handled = struct.pack("=QQQ", _WRITE | connect, 0, scope)
    ruleset = _system_call(_CREATE_RULESET, handled, len(handled), 0)
    for folder, rights in {socket_folder: connect, **dict.fromkeys(scratch_folders, _WRITE)}.items():
        if rights:
            _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, os.open(folder, os.O_PATH)), 0)
    _system_call(_RESTRICT_SELF, ruleset, 0)


def _main(arguments: list[str]) -> int:
    divide = arguments.index("--")
    (ready, socket_folder, *scratch_folders), command = arguments[:divide], arguments[divide + 1 :]
    try:
        _restrict(socket_folder, scratch_folders)
    except OSError as error:
        print(f"Landlock: {error.strerror}", file=sys.stderr)
        return 1
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):  # Python changed these
        signal.signal(number, signal.SIG_DFL)
    os.write(int(ready), b"!")
    os.close(int(ready))
    try:
        os.execvp(command[0], command)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        print(f"Error: cannot run {command[0]!r} in the sandbox: {cause}. --read exposes more.", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    with open(int(sys.argv[1]), "rb") as given:
        words = os.fsdecode(given.read()).split("\0")
    sys.exit(_main(words))
