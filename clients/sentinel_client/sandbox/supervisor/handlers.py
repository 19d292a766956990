"""What the supervisor does before an intercepted call goes on: it makes up for the overlay, and writes the log.

A record of the log is three words, each ended by a zero byte. Paths are absolute and resolved.

    rename SOURCE DESTINATION     exchange A B     link SOURCE NEW
    across SOURCE DESTINATION     a rename from one mount to another, which fails; mv then copies and removes
    standin PATH                  an empty file is there in place of one that cannot be read, so that it can be moved
    touch PATH                    its modification time was set to the present, or that of a folder to any time
    copy PATH                     the supervisor put a copy there, which lacks the original's owner, group or ACL
    regroup PATH                  the command gave it your primary group, which a copy has anyway
    group PATH     acl PATH       the command tried to give it another group, or an ACL that names somebody else
"""

import errno
import os
import stat
import struct
from contextlib import suppress
from threading import Lock

from . import kernel, processes, rebuilding
from .calls import UNCHANGED_ID, Call, Done, Place, Refusal
from .rebuilding import NOBODY, Rebuilder
from .restarting import Restarter

_NO_REPLACE, _EXCHANGE = 1, 2
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_ENTRY = ("", ".", "..")
_AT_SYMLINK_FOLLOW = 0x400
_UTIME_NOW = (1 << 30) - 1
_ACL_NAME = b"system.posix_acl_access\0"
_SIZE_OF_A_BARE_ACL = 28  # which only repeats the mode
_NAMED_IN_ACL = (2, 8)  # the tags of an entry for a user and for a group
_UID, _GID = os.geteuid(), os.getegid()
_USE_A_COPY = "A named draft (--draft NAME) has no such limit in the drafted folders."


class Handlers:
    """`overlaid` are the drafted folders behind an overlay. In `copies` every call works as it is."""

    def __init__(self, overlaid: list[str], copies: list[str], log: int, journal: int) -> None:
        self.restarter = Restarter()
        self.lock = Lock()
        self._overlaid = tuple(f"{folder}/" for folder in overlaid)
        self._copies = tuple(f"{folder}/" for folder in copies)
        self._log_file = log
        self._rebuilder = Rebuilder(journal, self._log)
        self._hard_links: dict[int, list[str]] | None = None
        self._copying_another_owner = 0  # the thread whose last chown named another owner
        self._by_kind = {
            "rename": self._rename,
            "link": self._link,
            "open": self._open,
            "write": self._write,
            "change": self._change,
            "xattr": self._set_xattr,
            "times": self._set_times,
            "chown": self._chown,
        }

    def handle(self, call: Call) -> None:
        if call.kind == "sigaction":
            return self.restarter.before_sigaction(call)
        with self.lock:
            try:
                return self._by_kind[call.kind](call)
            except OSError as error:
                if error.errno in _DISK_ERRORS:  # the call itself might succeed, unprepared or unlogged
                    raise Refusal(error.errno, f"The draft could not be written: {error.strerror}.") from None
                raise

    def _log(self, kind: str, first: str, second: str) -> None:
        if not first:
            return
        record = os.fsencode(f"{kind}\0{first}\0{second}\0")
        if (written := os.write(self._log_file, record)) < len(record):
            # Half a record would shift the words of all later ones.
            os.ftruncate(self._log_file, os.fstat(self._log_file).st_size - written)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _open(self, call: Call) -> None:
        flags = call.arguments["f"] if "f" in call.arguments else call.read("h", "Q")[0]
        if flags & (os.O_ACCMODE | os.O_TRUNC) and not flags & os.O_EXCL:
            self._write(call)

    def _write(self, call: Call) -> None:
        path = call.subject()
        try:
            info = os.stat(path)
        except FileNotFoundError:
            return
        if stat.S_ISFIFO(info.st_mode):
            self.restarter.may_block.add(call.pid)
        elif stat.S_ISREG(info.st_mode) and _is_unusual(info) and os.access(path, os.W_OK):
            place = call.place(path, follow=True)
            if self._prepare(call, place, info) and call.descriptor is not None:
                call.reopen_descriptor(place)

    def _change(self, call: Call) -> None:
        """Prepare a file for a change of its mode, xattrs or times."""
        path = call.subject()
        info = os.stat(path, follow_symlinks=call.follows_links)
        if _is_unusual(info) and not stat.S_ISDIR(info.st_mode) and _may_change(path, info):
            place = call.place(path, follow=call.follows_links)
            if self._prepare(call, place, info) and call.descriptor is not None and stat.S_ISREG(info.st_mode):
                call.reopen_descriptor(place)

    def _mark(self, call: Call, word: str) -> None:
        path = call.subject()
        place = call.place(path, follow=call.follows_links)
        if _may_change(place.short_path, place.stat()):
            call.require_valid()
            self._log(word, place.path(), "")

    def _set_xattr(self, call: Call) -> None:
        self._change(call)
        if call.arguments["z"] > _SIZE_OF_A_BARE_ACL and call.read_bytes("n", len(_ACL_NAME)) == _ACL_NAME:
            entries = struct.iter_unpack("<HHI", call.read_bytes("v", call.arguments["z"])[4:])
            if any(tag in _NAMED_IN_ACL and number not in (_UID, _GID) for tag, _, number in entries):
                self._mark(call, "acl")

    def _set_times(self, call: Call) -> None:
        self._change(call)
        is_now = not call.arguments["t"] or ("a" in call.arguments and call.read("t", "4q")[3] == _UTIME_NOW)
        if is_now or os.path.isdir(call.subject()):
            self._mark(call, "touch")

    def _chown(self, call: Call) -> None:
        """Refuse another group with its cause. The kernel would answer EINVAL, which `cp -a` ignores."""
        owner, group = call.arguments["u"] & UNCHANGED_ID, call.arguments["g"] & UNCHANGED_ID
        if group not in (_GID, UNCHANGED_ID):
            self._mark(call, "group")
        elif owner in (_UID, UNCHANGED_ID):
            self._change(call)
            if group == _GID:
                self._mark(call, "regroup")
            return
        retries = self._copying_another_owner == call.pid
        self._copying_another_owner = 0
        if owner not in (_UID, UNCHANGED_ID):  # this fails outside too, and programs then try the group alone
            self._copying_another_owner = call.pid
        elif not retries and NOBODY in os.getgroups():
            raise Refusal(
                errno.ENOTSUP,
                "In a draft a file can be given no group but your primary one. Copy without the group "
                "(cp -a --no-preserve=ownership, rsync -a --no-g), and change it after the landing.",
                if_failed=True,
            )
        if _UID:  # the error that anybody but root gets at the prompt
            os.stat(call.subject(), follow_symlinks=call.follows_links)
            raise Refusal(errno.EPERM)

    def _link(self, call: Call) -> None:
        subject = call.subject()
        follow = bool(call.arguments.get("f", 0) & _AT_SYMLINK_FOLLOW) or call.descriptor is not None
        source, new = call.place(subject, follow=follow), call.place(call.new_name())
        info, path = source.stat(), source.path()
        if stat.S_ISDIR(info.st_mode) or new.find() or not _can_write_in(new) or not _on_one_mount(source, new):
            return
        call.require_valid()
        if not path.startswith(self._copies):
            self._prepare(call, source, info)
            if _is_git_cloning(call, path):
                rebuilding.set_times(source, info)
                if not os.path.samestat(info, source.stat()):  # the copy-up of a file with several names renumbers it
                    raise Refusal(errno.EXDEV)  # git then copies
                self._rebuilder.link_with_old_number(source, new)
                self._log("link", path, new.path())
                raise Done
            with suppress(PermissionError):  # its folder is read-only
                self._rebuilder.make_linkable(source)
        self._log("link", path, new.path())

    def _rename(self, call: Call) -> None:
        flags = call.arguments.get("f", 0)
        source, destination = call.place(call.subject()), call.place(call.new_name())
        moved, replaced = source.stat(), destination.find()
        old, new = source.path(), destination.path()
        is_across = source.folder != destination.folder and not _on_one_mount(source, destination)
        if is_across and replaced and flags == _NO_REPLACE:
            # The answer on one mount. After EXDEV, mv would overwrite by copying, with no second call to be logged.
            raise Refusal(errno.EEXIST)
        if not _would_succeed(source, moved, destination, replaced, flags) or (old and new.startswith(f"{old}/")):
            return
        call.require_valid()
        if is_across:
            if stat.S_ISDIR(moved.st_mode):  # mv would copy it, and then remove it
                _require_unused(old)
            self._log("across", old, new)
            return
        if not old.startswith(self._copies):
            self._prepare_to_move(source, moved)
            if flags & _EXCHANGE and replaced:
                self._prepare_to_move(destination, replaced)
        if new:
            self._log("exchange" if flags & _EXCHANGE else "rename", old, new)

    def _prepare_to_move(self, place: Place, info: os.stat_result) -> None:
        try:
            if not stat.S_ISDIR(info.st_mode):
                self._prepare_file_to_move(place, info)
            elif not self._rebuilder.can_move(place):
                _require_unused(place.path())
                self._rebuilder.make_movable(place, self._prepare_file_to_move)
        except OSError as error:
            # Never EXDEV, after which mv would copy what it can and remove it.
            number = error.errno or errno.EIO
            cause, remedy = error.strerror, ""
            if number in (errno.EOVERFLOW, errno.EPERM, errno.EACCES):
                number, cause, remedy = errno.EACCES, "it is or holds something of another owner or group", _USE_A_COPY
            raise Refusal(number, f"{place.path()} could not be renamed in the draft: {cause}. {remedy}") from None

    def _prepare_file_to_move(self, place: Place, info: os.stat_result) -> None:
        if not _is_unusual(info):
            return
        if _can_be_copied(place, info) or not rebuilding.is_foreign(place, info):
            self._prepare_file(place, info)
        else:
            self._rebuilder.make_stand_in(place, info)

    def _prepare(self, call: Call, place: Place, info: os.stat_result) -> bool:
        call.require_valid()
        if place.path().startswith(self._copies) or not os.path.samestat(info, place.stat()):
            return False
        return self._prepare_file(place, info)

    def _prepare_file(self, place: Place, info: os.stat_result) -> bool:
        """Let a file be copied up, together with its other names. Returns whether it was replaced by a copy."""
        if not _is_unusual(info):
            return False
        replaced = rebuilding.is_foreign(place, info)
        if replaced:
            self._rebuilder.make_own(place, info)
        if info.st_nlink > 1 and place.path().startswith(self._overlaid):
            rebuilding.set_times(place, info)  # copies it up, which parts it from its other names
            if not os.path.samestat(info, place.stat()):
                self._relink(place, info)
        return replaced

    def _relink(self, place: Place, before: os.stat_result) -> None:
        """Make the other names that a file had before its copy-up lead to the copy."""
        if self._hard_links is None:
            self._hard_links = _names_by_inode(self._overlaid)
        for path in self._hard_links.pop(before.st_ino, []):
            folder, _, name = path.rpartition("/")
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                other = Place(os.open(folder, os.O_PATH), name)
                try:
                    if os.path.samestat(other.stat(), before):
                        self._rebuilder.replace_by_link(place, other)
                finally:
                    os.close(other.folder)


def _is_unusual(info: os.stat_result) -> bool:
    """Whether a plain copy-up may be wrong for this file. For nearly every file it is right."""
    return info.st_nlink > 1 or info.st_uid != _UID or info.st_gid != _GID or NOBODY in (_UID, _GID)


def _can_be_copied(place: Place, info: os.stat_result) -> bool:
    if stat.S_ISREG(info.st_mode):
        return os.access(place.name, os.R_OK, dir_fd=place.folder)
    return stat.S_ISLNK(info.st_mode) or stat.S_ISFIFO(info.st_mode)


def _may_change(path: str, info: os.stat_result) -> bool:
    return info.st_uid == _UID or os.access(path, os.W_OK)


def _can_write_in(place: Place) -> bool:
    return os.access(".", os.W_OK | os.X_OK, dir_fd=place.folder)


def _on_one_mount(first: Place, second: Place) -> bool:
    """The kernel compares the mounts before it looks at the names, so a rename that cannot succeed tells."""
    try:
        os.rename(".", ".", src_dir_fd=first.folder, dst_dir_fd=second.folder)
    except OSError as error:
        return error.errno != errno.EXDEV
    return True


def _would_succeed(
    source: Place, moved: os.stat_result, destination: Place, replaced: os.stat_result | None, flags: int
) -> bool:
    """Make the checks of rename(2). A rename that fails must change nothing, and must not be in the log."""
    if source.name in _NO_ENTRY or destination.name in _NO_ENTRY or not _can_write_in(source):
        return False
    if destination.folder != source.folder and not _can_write_in(destination):
        return False
    if moved.st_uid != _UID:
        folder = os.fstat(source.folder)
        if folder.st_mode & stat.S_ISVTX and folder.st_uid != _UID:
            return False
    is_folder = stat.S_ISDIR(moved.st_mode)
    changes_parent = is_folder and not os.path.sameopenfile(source.folder, destination.folder)
    if changes_parent and not os.access(source.name, os.W_OK, dir_fd=source.folder):  # its entry ".." must change
        return False
    if replaced is None:
        return not flags & _EXCHANGE
    if flags & _NO_REPLACE or os.path.samestat(moved, replaced):
        return False
    if flags & _EXCHANGE:
        return True
    if is_folder != stat.S_ISDIR(replaced.st_mode):
        return False
    return not (is_folder and os.listdir(destination.short_path))


def _require_unused(folder: str) -> None:
    """Refuse to move a folder that a process is in. It would stay behind in the old one, and find that empty."""
    if folder and (user := processes.user_of(folder)):
        raise Refusal(
            errno.EBUSY, f"{folder} could not be renamed in the draft, because {user.name} is in it. {_USE_A_COPY}"
        )


def _is_git_cloning(call: Call, path: str) -> bool:
    """`git clone` gives up unless each link that it makes shows the inode number that the object had just before."""
    return "/objects/" in path and "/tmp_" not in path and kernel.status_of(call.pid)["Name"] == "git"


def _names_by_inode(folders: tuple[str, ...]) -> dict[int, list[str]]:
    """The files in these folders that have more than one name."""
    names: dict[int, list[str]] = {}
    pending = list(folders)
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif (info := entry.stat(follow_symlinks=False)).st_nlink > 1:
                    names.setdefault(info.st_ino, []).append(entry.path)
    return names
