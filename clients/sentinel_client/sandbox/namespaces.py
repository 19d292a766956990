"""The kernel's calls for namespaces and mounts, which Python lacks, and whether this machine allows them."""

import ctypes
import errno
import os
import re
import struct
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from sentinel.protocol.text import show_path

_NEW_MOUNTS, _NEW_USERS = 0x2_0000, 0x1000_0000
_BIND, _RECURSIVE, _SLAVE = 1 << 12, 1 << 14, 1 << 19
_FSCONFIG, _FSPICK, _MOUNT_SETATTR = 431, 433, 442
_AT_FDCWD, _READ_ONLY, _DETACH, _RECONFIGURE = -100, 1, 2, 7

_libc = ctypes.CDLL(None, use_errno=True)

# A setting in /proc/sys, the value with which it forbids user namespaces, and the remedy.
_SWITCHES = (
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "Only root may create user namespaces here. Allow them with `sudo sysctl kernel.unprivileged_userns_clone=1`",
    ),
    (
        "user/max_user_namespaces",
        "0",
        "No user namespaces may be created here. Allow them with `sudo sysctl user.max_user_namespaces=10000`",
    ),
)


def of_process(pid: int, cleanup: ExitStack) -> list[int]:
    """Open the user and mount namespaces of a process, for `enter`. They stay alive until the cleanup."""
    files = [cleanup.enter_context(open(f"/proc/{pid}/ns/{kind}", "rb")) for kind in ("user", "mnt")]  # noqa: SIM115
    return [file.fileno() for file in files]


def enter(others: Sequence[int] = ()) -> None:
    """Get a table of mounts that this process may change: a copy of its own, or of another sandbox's."""
    if not others:
        uid, gid = os.geteuid(), os.getegid()
        _check(_libc.unshare(_NEW_USERS))
        for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
            Path("/proc/self", name).write_text(text)
    else:
        for namespace in others:
            _check(_libc.setns(namespace, 0))
    _check(_libc.unshare(_NEW_MOUNTS))
    _mount("none", "/", flags=_RECURSIVE | _SLAVE)


def mount_memory(at: str | Path) -> None:
    _mount("tmpfs", at, "tmpfs", options="mode=700")


def mount_overlay(at: str | Path, lowers: list[Path], upper: tuple[Path, Path] | None, *, volatile: bool) -> None:
    """`upper` has the folder that takes the changes, and an empty one beside it. Without it, nothing can change."""
    # By descriptor, because the options have no room for long paths, commas or colons.
    opened = [os.open(folder, os.O_PATH | os.O_DIRECTORY) for folder in (*lowers, *(upper or ()))]
    try:
        names = [f"/proc/self/fd/{each}" for each in opened]
        options = f"userxattr,lowerdir={':'.join(names[: len(lowers)])}"
        if upper:
            options += f",upperdir={names[-2]},workdir={names[-1]},index=off"
            if volatile:
                options += ",volatile"
        _mount("overlay", at, "overlay", options=options)
    finally:
        for each in opened:
            os.close(each)


def bind(source: str | Path, at: str | Path, *, recursive: bool = True) -> None:
    _mount(source, at, flags=_BIND | _RECURSIVE if recursive else _BIND)


def refresh(overlay: str | Path) -> None:
    """Make an overlay forget the names that it has looked up, except those in use, by an empty reconfiguration."""
    picked = system_call(_FSPICK, _AT_FDCWD, os.fsencode(overlay), 0)
    try:
        system_call(_FSCONFIG, picked, _RECONFIGURE, None, None, 0)
    except OSError as error:
        if error.errno != errno.EROFS:  # a read-only overlay says so, after it has forgotten them
            raise
    finally:
        os.close(picked)


def make_read_only(place: str | Path) -> None:
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    system_call(_MOUNT_SETATTR, _AT_FDCWD, os.fsencode(place), 0, change, len(change))


def unmount(place: Path) -> None:
    _check(_libc.umount2(bytes(place), _DETACH), place)


def sync_filesystem(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _check(_libc.syncfs(descriptor), folder)
    finally:
        os.close(descriptor)


def system_call(number: int, *arguments: bytes | int | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    result: int = _libc.syscall(*words)
    _check(result)
    return result


def _mount(source: str | Path, at: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    _check(_libc.mount(os.fsencode(source), os.fsencode(at), kind.encode(), ctypes.c_ulong(flags), options.encode()))


def _check(result: int, about: str | Path | None = None) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), about and str(about))


def user_namespace_remedy(settings: Path = Path("/proc/sys")) -> str:
    for name, forbidding, remedy in _SWITCHES:
        if _setting(settings / name) == forbidding:
            return f"{remedy}, and keep that setting in a file in /etc/sysctl.d."
    if _setting(settings / "kernel/apparmor_restrict_unprivileged_userns") == "1":
        return _apparmor_remedy(os.path.realpath(sys.argv[0]))
    return "It needs user namespaces that ordinary users may create. A container's settings may forbid them."


def _setting(file: Path) -> str | None:
    with suppress(OSError):
        return file.read_text().strip()
    return None


def _apparmor_remedy(program: str) -> str:
    """A profile for one program. AppArmor attaches it by the script's resolved path, and children inherit it."""
    pattern = re.sub(rb"[^\w/. +-]", lambda found: b"\\x%02x" % found[0][0], os.fsencode(program)).decode()
    return (
        "AppArmor forbids user namespaces here. To let only Sentinel make them, put this in /etc/apparmor.d/sentinel:\n"
        "  abi <abi/4.0>,\n"
        "  include <tunables/global>\n"
        f'  profile sentinel "{pattern}" flags=(unconfined) {{\n'
        "    userns,\n"
        "  }\n"
        "Then run `sudo apparmor_parser -r /etc/apparmor.d/sentinel`."
    )


def user_namespace_problem() -> str | None:
    """The remedy, if this user cannot make a user namespace and mount in it."""
    return None if succeeds(enter) else user_namespace_remedy()


def overlay_problem(folder: Path) -> str | None:
    """The cause and the remedy, if drafts cannot be kept in this folder."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        lower, upper, work = (Path(scratch, name) for name in ("lower", "upper", "work"))

        def attempt() -> None:
            for each in (lower, upper, work):
                each.mkdir()
            os.setxattr(work, "user.probe", b"")  # without these an overlay mounts, and then misbehaves
            enter()
            mount_overlay(lower, [lower], (upper, work), volatile=True)

        if succeeds(attempt):
            return None
    return user_namespace_problem() or (
        f"No overlay can keep its changes in {show_path(str(folder))}. That needs Linux 5.12 or later, and a local "
        "filesystem with extended attributes, such as ext4, XFS or Btrfs: set STARLIGHT_HOME to a folder on one."
    )


def succeeds(attempt: Callable[[], None]) -> bool:
    """Try something in a child process, which may enter namespaces."""
    if not (child := os.fork()):
        try:
            attempt()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0
