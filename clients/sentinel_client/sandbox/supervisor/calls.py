"""Receiving the system calls that the kernel intercepts for the supervisor, and reading their arguments.

seccomp_unotify(2) describes the mechanism. A call normally goes on unchanged once the supervisor has answered, so
the kernel still checks it against the caller's own rights.
"""

import ctypes
import fcntl
import os
import select
import signal
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from . import kernel, wire
from .kernel import ALLOW, IF_ANY_BIT, IF_EQUAL, NOTIFY, RETURN, Instruction

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR, _SET_FLAGS = (
    0xC050_2100,
    0xC018_2101,
    0x8008_2102,
    0x4018_2103,
    0x4008_2104,
)
_CONTINUE = _SAME_PROCESSOR = _AT_THAT_NUMBER = 1
_NOTICE, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_LONGEST_PATH = 4096
UNCHANGED_ID = 0xFFFF_FFFF
# Names that mean something else to each process, and what they stand for.
_OWN_NAMES = {"/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/"}


class Signature(NamedTuple):
    kind: str
    arguments: str  # a letter for each one that matters


# Each call has its signature, its number on x86-64, and its number in the table that newer architectures share.
# The letters of a signature are:
#   d     a descriptor: of the folder if a path follows, or else of the file
#   p, l  a path; with l, a link at its end is not followed
#   D, P  the folder and the path of the new name
#   f, a  flags; with a, those that begin with AT_
#   t     times
#   h     a struct
#   u, g  an owner and a group
#   s     a signal
#   n     the name of an xattr, with its value v and that value's size z
_CALLS: dict[str, tuple[Signature, int, int | None]] = {
    "rename": (Signature("rename", "lP"), 82, None),
    "renameat": (Signature("rename", "dlDP"), 264, 38),
    "renameat2": (Signature("rename", "dlDPf"), 316, 276),
    "link": (Signature("link", "lP"), 86, None),
    "linkat": (Signature("link", "dlDPf"), 265, 37),
    "open": (Signature("open", "pf"), 2, None),
    "openat": (Signature("open", "dpf"), 257, 56),
    "openat2": (Signature("open", "dph"), 437, 437),
    "creat": (Signature("write", "p"), 85, None),
    "truncate": (Signature("write", "p"), 76, 45),
    "chmod": (Signature("change", "p"), 90, None),
    "fchmod": (Signature("change", "d"), 91, 52),
    "fchmodat": (Signature("change", "dp"), 268, 53),
    "fchmodat2": (Signature("change", "dp-a"), 452, 452),
    "setxattr": (Signature("xattr", "pnvz"), 188, 5),
    "lsetxattr": (Signature("xattr", "lnvz"), 189, 6),
    "fsetxattr": (Signature("xattr", "dnvz"), 190, 7),
    "setxattrat": (Signature("change", "dpa"), 463, 463),
    "removexattr": (Signature("change", "p"), 197, 14),
    "lremovexattr": (Signature("change", "l"), 198, 15),
    "fremovexattr": (Signature("change", "d"), 199, 16),
    "removexattrat": (Signature("change", "dpa"), 466, 466),
    "utime": (Signature("times", "pt"), 132, None),
    "utimes": (Signature("times", "pt"), 235, None),
    "futimesat": (Signature("times", "dpt"), 261, None),
    "utimensat": (Signature("times", "dpta"), 280, 88),
    "chown": (Signature("chown", "pug"), 92, None),
    "fchown": (Signature("chown", "dug"), 93, 55),
    "lchown": (Signature("chown", "lug"), 94, None),
    "fchownat": (Signature("chown", "dpuga"), 260, 54),
    "rt_sigaction": (Signature("sigaction", "sh"), 13, None),
}
# The signals that a program gets in the course of its work. The others mostly end it.
_ROUTINE_SIGNALS = (
    *(signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF, signal.SIGCHLD, signal.SIGWINCH),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGIO, signal.SIGHUP),
)


def _signatures() -> dict[int, Signature]:
    if os.uname().machine == "x86_64":
        return {number: signature for signature, number, _ in _CALLS.values()}
    if os.uname().machine in ("aarch64", "riscv64", "loongarch64"):
        return {number: signature for signature, _, number in _CALLS.values() if number is not None}
    return {}


SIGNATURES = _signatures()


def call_filter() -> bytes | None:
    """Compile the filter that intercepts the calls. Returns None if that cannot work here."""
    if problem():
        return None
    assert kernel.MACHINE
    rules = {number: _rule(signature) for number, signature in SIGNATURES.items()}
    return kernel.compile_filter({kernel.MACHINE.architecture: rules})


def _rule(signature: Signature) -> list[Instruction]:
    notify, allow = (RETURN, 0, 0, NOTIFY), (RETURN, 0, 0, ALLOW)
    if signature.kind == "open" and "f" in signature.arguments:  # only to write to a file that may exist
        flags = kernel.load_argument(signature.arguments.index("f"))
        return [flags, (IF_ANY_BIT, 2, 0, os.O_EXCL), (IF_ANY_BIT, 0, 1, os.O_ACCMODE | os.O_TRUNC), notify, allow]
    if signature.kind == "sigaction":  # only to set the action for one of those signals
        count = len(_ROUTINE_SIGNALS)
        signals = [(IF_EQUAL, count - index, 0, number) for index, number in enumerate(_ROUTINE_SIGNALS)]
        action = [kernel.load_argument(1), (IF_EQUAL, 1, 0, 0), notify, allow]
        return [kernel.load_argument(0), *signals, allow, *action]
    if signature.arguments == "dug":  # only to another owner or group: programs call this on each file that they make
        rule = []
        for letter, own in (("u", os.geteuid()), ("g", os.getegid())):
            value = kernel.load_argument(signature.arguments.index(letter))
            rule += [value, (IF_EQUAL, 2, 0, own), (IF_EQUAL, 1, 0, UNCHANGED_ID), notify]
        return [*rule, allow]
    return [notify]


def problem() -> str | None:
    """If calls cannot be intercepted here, say why."""
    if not (SIGNATURES and kernel.MACHINE):
        return f"Sentinel does not know the system calls of {os.uname().machine}"
    if kernel.status_of(os.getpid()).get("Seccomp_filters") == "0":
        return None
    if not (child := os.fork()):
        try:
            kernel.listen(kernel.compile_filter({}))
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        return "another program already listens to this process's system calls through seccomp, as some containers do"
    return None


class Refusal(Exception):
    """The call is to fail with this error number. The text is for the person."""

    def __init__(self, number: int, text: str = "", *, if_failed: bool = False) -> None:
        self.number, self.text = number, text
        self.if_failed = if_failed  # many programs expect this error, so it matters only if one fails or complains


class Done(Exception):
    """The supervisor has done what the call asks for."""


class Place(NamedTuple):
    """A name in a folder. The folder is a descriptor, so its path may have any length."""

    folder: int
    name: str

    def stat(self) -> os.stat_result:
        return os.lstat(self.name, dir_fd=self.folder)

    def find(self) -> os.stat_result | None:
        try:
            return self.stat()
        except FileNotFoundError:
            return None

    @property
    def short_path(self) -> str:
        """A path through /proc, for the functions that take no descriptor."""
        return f"/proc/self/fd/{self.folder}/{self.name}"

    def path(self) -> str:
        """The absolute path. It is empty if it is too long for the kernel to give."""
        try:
            return kernel.path_of(self.folder).rstrip("/") + "/" + self.name
        except OSError:
            return ""


class _Memory:
    """Reads other processes' memory. Unlike /proc/PID/mem, this also works if they are not dumpable."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_LONGEST_PATH)
        self._here = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _LONGEST_PATH)
        self._there = (ctypes.c_size_t * 2)(0, _LONGEST_PATH)
        self._read = kernel.libc.process_vm_readv
        self._read.argtypes = (ctypes.c_int, *[ctypes.c_size_t] * 5)
        self._vectors = ctypes.addressof(self._here), 1, ctypes.addressof(self._there), 1, 0

    def read(self, pid: int, address: int) -> "ctypes.Array[ctypes.c_char]":
        """Read as much as is mapped at that address, up to the length of the longest path."""
        self._there[0] = address
        kernel.checked(self._read(pid, *self._vectors))
        return self._buffer


class Call:
    """An intercepted call that waits for its answer. `arguments` is keyed by the letters of its signature."""

    def __init__(self, listener: int, memory: _Memory, notice: bytes) -> None:
        self._listener, self._memory = listener, memory
        self.key, self.pid, _, number, _, _, *values = _NOTICE.unpack(notice)
        self.kind, letters = SIGNATURES[number]
        self.arguments: dict[str, int] = dict(zip(letters, values, strict=False))
        self.opened: list[int] = []  # closed once it is answered
        self._folders: dict[str, int] = {}  # those of them that are folders, by the path that reaches each
        self.descriptor: int | None = None  # set by `subject`, if the caller names the file by a descriptor

    def require_valid(self) -> None:
        """Raise if the caller was killed. What was read may then have come from another process with its id."""
        fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", self.key))

    def read(self, letter: str, layout: str) -> tuple[int, ...]:
        return struct.unpack_from(layout, self._memory.read(self.pid, self.arguments[letter]))

    def read_bytes(self, letter: str, size: int) -> bytes:
        return self._memory.read(self.pid, self.arguments[letter]).raw[:size]

    @property
    def follows_links(self) -> bool:
        """Whether the call follows a link at the end of its path. Call `subject` first."""
        if self.descriptor is not None:
            return True
        return "l" not in self.arguments and not self.arguments.get("a", 0) & _AT_SYMLINK_NOFOLLOW

    def subject(self) -> str:
        """A path by which the supervisor reaches the file that the call is about."""
        return self._reach(self.arguments.get("d"), self.arguments.get("p") or self.arguments.get("l"))

    def new_name(self) -> str:
        return self._reach(self.arguments.get("D"), self.arguments["P"])

    def _reach(self, descriptor: int | None, address: int | None) -> str:
        path = os.fsdecode(self._memory.read(self.pid, address).value) if address else ""
        if not path.startswith("/"):
            return self._below(_AT_FDCWD if descriptor is None else ctypes.c_int(descriptor).value, path)
        for prefix, meaning in _OWN_NAMES.items():
            if path.startswith(prefix):
                inner = meaning + path.removeprefix(prefix)
                if not inner.startswith("fd/"):
                    return f"/proc/{self.pid}/{inner}"
                number, _, rest = inner.removeprefix("fd/").partition("/")
                return self._below(int(number), rest)
        return f"/proc/{self.pid}/root{path}"

    def _below(self, number: int, path: str) -> str:
        if number == _AT_FDCWD:
            return f"/proc/{self.pid}/cwd/{path}"
        try:
            self.opened.append(os.open(f"/proc/{self.pid}/fd/{number}", os.O_PATH))
        except PermissionError:
            self.opened.append(kernel.copy_descriptor(self.pid, number))
        reached = f"/proc/self/fd/{self.opened[-1]}"
        if not path:
            self.descriptor = number
            return reached
        self._folders[reached] = self.opened[-1]
        return f"{reached}/{path}"

    def place(self, path: str, *, follow: bool = False) -> Place:
        """Open the folder of a path. With `follow`, a link at its end is resolved first."""
        if follow:
            self.opened.append(os.open(path, os.O_PATH))
            path = kernel.path_of(self.opened[-1])
        folder, _, name = path.rstrip("/").rpartition("/")
        if folder not in self._folders:
            self.opened.append(os.open(folder or "/", os.O_PATH | os.O_DIRECTORY))
            self._folders[folder] = self.opened[-1]
        return Place(self._folders[folder], name)

    def reopen_descriptor(self, place: Place) -> None:
        """Make the caller's descriptor lead to the file that is now at this place."""
        with open(f"/proc/{self.pid}/fdinfo/{self.descriptor}") as facts:
            position, flags = int(facts.readline().split()[1]), int(facts.readline().split()[1], 8)
        self.opened.append(new := os.open(place.name, flags & ~os.O_PATH, dir_fd=place.folder))
        if position:
            os.lseek(new, position, os.SEEK_SET)
        request = struct.pack("Q4I", self.key, _AT_THAT_NUMBER, new, self.descriptor, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, request)


def serve(listener: int, handle: Callable[[Call], None], tell: Callable[[wire.Message], None]) -> None:
    """Answer the calls of one command and its children, until the last of them has ended."""
    with suppress(OSError):  # before Linux 6.6
        fcntl.ioctl(listener, _SET_FLAGS, _SAME_PROCESSOR)
    memory, blank, told = _Memory(), bytes(_NOTICE.size), set[str]()
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while True:
        try:
            call = Call(listener, memory, fcntl.ioctl(listener, _RECEIVE, blank))
        except OSError:  # the caller was interrupted or killed
            if poll.poll()[0][1] & select.POLLHUP:
                return os.close(listener)
            continue
        error, flags = 0, _CONTINUE
        try:
            handle(call)
        except Done:
            flags = 0
        except Refusal as refusal:
            error, flags = -refusal.number, 0
            if refusal.text and refusal.text not in told:
                told.add(refusal.text)
                tell({"note": refusal.text, "if_failed": refusal.if_failed, "error": os.strerror(refusal.number)})
        except Exception:  # most often a path that does not exist; the kernel gives the caller the right error
            pass
        wire.close_all(call.opened)
        try:  # noqa: SIM105 - every call comes through here, and suppress() is slower
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(call.key, 0, error, flags))
        except OSError:
            pass
