"""The first program inside the sandbox of `sentinel try`. It starts the command, and makes up for what overlays lack.

An overlay cannot rename a folder that it did not make, nor copy up a file of another owner or group. So the kernel
holds each call that might need to, while this program puts an equal copy in the place of the original. The call
then goes on unchanged. Renames are logged, since an overlay keeps no trace of them. All this guards nothing, and is
as confined as the command. It runs as a script, and gets these words as entry.py does:

    READY_DESCRIPTOR LOG_DESCRIPTOR FOREIGN_FILES COMMAND...
"""

import _thread
import ctypes
import errno
import fcntl
import os
import signal
import stat
import struct
import sys
import termios
from collections.abc import Callable

_RECEIVE, _SEND, _SET_FLAGS = 0xC050_2100, 0xC018_2101, 0x4008_2104
_SET_FILTER, _LISTEN, _NO_INTERRUPTS, _CONTINUE, _SAME_PROCESSOR = 1, 8, 32, 1, 1
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _HOLD = 0x7FFF_0000, 0x7FC0_0000
_AT_FDCWD, _EXCHANGE = -100 & 0xFFFF_FFFF, 2
_OWN, _NOBODY = (os.geteuid(), os.getegid()), 65534  # every other id shows as nobody's
_SET_DUMPABLE = 4
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")

# For each call: what it does, and whether a folder's descriptor comes before its path.
_COMMON = {452: ("change", True)}
_GENERIC = {38: ("rename", True), 276: ("rename2", True), 56: ("open", True), 45: ("write", False), **_COMMON}
_GENERIC |= {53: ("change", True), 88: ("change", True), 37: ("link", True)}
_X86 = {82: ("rename", False), 264: ("rename", True), 316: ("rename2", True), 2: ("open", False), 257: ("open", True)}
_X86 |= {76: ("write", False), 85: ("write", False), 90: ("change", False), 268: ("change", True), **_COMMON}
_X86 |= {280: ("change", True), 86: ("link", False), 265: ("link", True)}
# The number of seccomp(2), the architecture as it reports it, and the calls.
_MACHINES = {
    "x86_64": (317, 0xC000_003E, _X86),
    "aarch64": (277, 0xC000_00B7, _GENERIC),
    "riscv64": (277, 0xC000_00F3, _GENERIC),
}

Calls = dict[int, tuple[str, bool]]

_rebuilding = _thread.allocate_lock()  # a folder must not be left in two halves when the command is interrupted


def _filter(architecture: int, calls: Calls) -> bytes:
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _ALLOW), (_LOAD, 0, 0, 0)]
    for number, (deed, at) in calls.items():
        body = [(_RETURN, 0, 0, _HOLD)]
        if deed == "open":  # only to write to what may exist
            flags = [(_LOAD, 0, 0, 24 + 8 * at), (_IF_ANY_BIT, 2, 0, os.O_EXCL), (_IF_ANY_BIT, 0, 1, os.O_ACCMODE)]
            body = [*flags, *body, (_RETURN, 0, 0, _ALLOW)]
        program += [(_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("HBBI", *each) for each in (*program, (_RETURN, 0, 0, _ALLOW)))


def _hold_calls(log: int, foreign_files: bool) -> None:
    """Of this thread and what it starts. Where the kernel cannot, the command meets the overlay's limits."""
    if os.uname().machine not in _MACHINES:
        return
    seccomp, architecture, known = _MACHINES[os.uname().machine]
    calls = {number: call for number, call in known.items() if foreign_files or call[0].startswith("rename")}
    code = ctypes.create_string_buffer(_filter(architecture, calls))
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))
    given, give = os.pipe()
    _thread.start_new_thread(lambda: _serve(int(os.read(given, 20)), log, calls), ())  # first, so that it is not held
    for flags in (_LISTEN | _NO_INTERRUPTS, _LISTEN):
        if (listener := ctypes.CDLL(None).syscall(*map(ctypes.c_long, (seccomp, _SET_FILTER, flags)), program)) >= 0:
            os.write(give, b"%d" % listener)
            return


def _serve(listener: int, log: int, calls: Calls) -> None:
    """Every rename waits for one round of this loop, so it makes as few system calls as it can."""
    _attempt(fcntl.ioctl, listener, _SET_FLAGS, _SAME_PROCESSOR)
    caller, blank = _Caller(), bytes(_NOTICE.size)
    while True:
        try:
            key, pid, _, number, _, _, *arguments = _NOTICE.unpack(fcntl.ioctl(listener, _RECEIVE, blank))
        except OSError:  # the caller was killed
            continue
        deed, at = calls[number]
        places = arguments if at else [_AT_FDCWD, arguments[0], _AT_FDCWD, arguments[1]]
        if deed == "rename" or deed == "rename2":
            _attempt(_before_rename, caller, pid, places, arguments[4] * (deed == "rename2"), log)
        else:
            _attempt(_before_change, caller, pid, places, deed == "link")
        _attempt(fcntl.ioctl, listener, _SEND, _ANSWER.pack(key, 0, 0, _CONTINUE))


def _attempt(function: Callable[..., object], *arguments: object) -> bool:
    try:
        function(*arguments)
    except Exception:  # a held call must go on, whatever went wrong here
        return False
    return True


class _Caller:
    """The process whose call is held. Its files in /proc stay open, because one process makes many calls."""

    def __init__(self) -> None:
        self._pid, self._folder, self._memory = 0, os.open("/", os.O_PATH), os.open("/", os.O_PATH)

    def path(self, pid: int, folder: int, address: int, known: dict[int, bytes]) -> bytes:
        """Links are left as they are. `known` gathers the folders of one call."""
        if pid != self._pid or not (text := os.pread(self._memory, 256, address)):  # empty after an exec
            self._turn_to(pid)
            text = os.pread(self._memory, 256, address)
        path = (text if 0 in text else os.pread(self._memory, 4096, address)).partition(b"\0")[0]
        if not path.startswith(b"/"):
            if (folder := folder & 0xFFFF_FFFF) not in known:
                known[folder] = os.readlink(b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder, dir_fd=self._folder)
            path = b"%s/%s" % (known[folder], path)
        return path.rstrip(b"/")

    def _turn_to(self, pid: int) -> None:
        self._pid = 0
        for name, flags, kept in (("", os.O_PATH, self._folder), ("mem", os.O_RDONLY, self._memory)):
            os.dup2(opened := os.open(f"/proc/{pid}/{name}", flags), kept, inheritable=False)
            os.close(opened)
        self._pid = pid


def _before_rename(caller: _Caller, pid: int, places: list[int], flags: int, log: int) -> None:
    known: dict[int, bytes] = {}
    source, destination = caller.path(pid, places[0], places[1], known), caller.path(pid, places[2], places[3], known)
    if flags & _EXCHANGE:
        _prepare_to_move(source)
        _prepare_to_move(destination)
    elif not (flags and os.access(destination, os.F_OK, follow_symlinks=False)):  # mv tries that, to learn what it is
        is_folder = _prepare_to_move(source)
        if not (is_folder and _is_no_place_for(source, destination)):
            os.write(log, b"%s\0%s\0" % (source, destination))


def _prepare_to_move(path: bytes) -> bool:
    """Returns whether it is a folder."""
    is_folder = stat.S_ISDIR((info := os.lstat(path)).st_mode)
    if is_folder and os.path.basename(path) not in (b"", b".", b".."):
        with _rebuilding:
            _make_movable(os.path.realpath(os.fsdecode(path)))
    elif _is_foreign(path, info):
        _make_own(os.fsdecode(path))
    return is_folder


def _is_no_place_for(folder: bytes, destination: bytes) -> bool:
    """Such a rename fails, and in the log it would have the folder taken for another."""
    return destination.startswith(folder + b"/") or (os.path.lexists(destination) and bool(os.listdir(destination)))


def _before_change(caller: _Caller, pid: int, places: list[int], linking: bool) -> None:
    path = os.fsdecode(caller.path(pid, places[0], places[1], {}))
    if stat.S_ISLNK((info := os.lstat(path)).st_mode) and not linking:
        info = os.lstat(path := os.path.realpath(path))
    if _is_foreign(path, info) and (linking or os.access(path, os.W_OK)):
        _make_own(path)


def _is_foreign(path: str | bytes, info: os.stat_result) -> bool:
    if not (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)):
        return False
    if _NOBODY in _OWN and (info.st_uid, info.st_gid) == _OWN:  # only a copy-up can tell
        return not _attempt(lambda: os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns), follow_symlinks=False))
    return (info.st_uid, info.st_gid) != _OWN


def _beside(path: str) -> str:
    return f"{os.path.dirname(path)}/.renaming-{os.urandom(6).hex()}"


def _make_own(path: str) -> None:
    import shutil

    folder, copy = os.path.dirname(path), _beside(path)
    before = os.stat(folder)
    try:
        shutil.copy2(path, copy, follow_symlinks=False)
        os.rename(copy, path)
    finally:
        _attempt(os.unlink, copy)
        os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))


def _make_movable(folder: str) -> None:
    detour = _beside(folder)
    try:
        _move(folder, detour)
    except OSError:
        if os.path.isdir(detour):  # bring back what has gone ahead
            _move_entries(detour, folder)
            os.rmdir(detour)
        raise
    os.rename(detour, folder)


def _move(source: str, destination: str) -> None:
    if _is_foreign(source, info := os.lstat(source)):
        _make_own(source)
    if not stat.S_ISDIR(info.st_mode):
        return os.rename(source, destination)
    locked = info.st_mode & 0o700 != 0o700
    if locked:
        os.chmod(source, info.st_mode | 0o700)
    try:
        os.rename(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _rebuild(source, destination, info)
    finally:
        if locked:
            os.chmod(source if os.path.lexists(source) else destination, info.st_mode)
    return None


def _rebuild(source: str, destination: str, info: os.stat_result) -> None:
    os.mkdir(destination, 0o700)
    _move_entries(source, destination)
    for name in os.listxattr(source):
        _attempt(os.setxattr, destination, name, os.getxattr(source, name))
    os.rmdir(source)
    os.chmod(destination, info.st_mode)
    os.utime(destination, ns=(info.st_atime_ns, info.st_mtime_ns))


def _move_entries(source: str, destination: str) -> None:
    for name in os.listdir(source):
        if os.path.isdir(there := f"{destination}/{name}") and not os.path.islink(there):
            _move_entries(f"{source}/{name}", there)
            os.rmdir(f"{source}/{name}")
        else:
            _move(f"{source}/{name}", there)


def _start(command: list[str]) -> int:
    restored = (signal.SIGPIPE, signal.SIGXFSZ)  # Python changed these
    # Like a shell, take no notice of a folder on PATH that cannot be searched.
    if "/" not in command[0] and not any(os.path.isfile(os.path.join(each, command[0])) for each in os.get_exec_path()):
        raise FileNotFoundError(errno.ENOENT, "command not found")
    try:
        return os.posix_spawnp(command[0], command, os.environ, setsigdef=restored)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return os.posix_spawn("/bin/sh", ["sh", "-c", '"$@"', "sh", *command], os.environ, setsigdef=restored)


def _main(ready: str, log: str, foreign_files: str, *command: str) -> int:
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which the first process of a namespace never gets
    if terminal := list(filter(os.isatty, range(3))):
        fcntl.ioctl(terminal[0], termios.TIOCSCTTY, 0)
    os.set_inheritable(int(log), False)
    ctypes.CDLL(None).prctl(_SET_DUMPABLE, ctypes.c_ulong(0))  # so the log cannot be opened through /proc
    _hold_calls(int(log), foreign_files == "True")
    os.write(int(ready), b"!")
    os.close(int(ready))
    try:
        child = _start(list(command))
    except (OSError, ValueError) as error:
        print(f"Error: cannot run {command[0]!r}: {getattr(error, 'strerror', error)}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    while True:
        pid, status = os.waitpid(-1, os.WUNTRACED)
        if pid == child and os.WIFSTOPPED(status):  # there is no shell here to bring it back
            os.killpg(0, signal.SIGCONT)
        elif pid == child:
            _rebuilding.acquire()
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


if __name__ == "__main__":
    with open(int(sys.argv[1]), "rb") as given:
        words = os.fsdecode(given.read()).split("\0")
    os._exit(_main(*words))
