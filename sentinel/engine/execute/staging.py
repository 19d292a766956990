"""Building new content in slots, before anything of the user's changes."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice

from sentinel.engine.content import Content, Extent
from sentinel.engine.execute.areas import hide_from_git
from sentinel.engine.execute.journal import Stage
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.playback import Failure, Progress, describe
from sentinel.engine.execute.steps import Exchange, InPlace, Place, Rewrite
from sentinel.engine.nodes import Inodes, Node, list_xattrs
from sentinel.engine.readings import Info
from sentinel.engine.seals import HASHED_SIZE, seal
from sentinel.engine.simulate.checks import keeps_xattrs
from sentinel.engine.simulate.script import DEFAULT_ACL
from sentinel.engine.simulate.work import Build, Work
from sentinel.protocol.text import show_path

_COPIED_AT_ONCE, _WRITTEN_WHOLE = 16 << 20, 1 << 20
_ACLS = ("system.posix_acl_access", DEFAULT_ACL)


def stage(work: Work, kernel: Kernel, progress: Progress) -> None:
    """Make each stage with its cursor, and fill the slots. Nothing is synced yet."""
    progress.bytes_total = sum(node.size for build in work.builds for _, node in build.node.walk())
    path, op = "", None
    try:
        for each in work.stages:
            path = each.folder
            _make_stage(each, kernel)
        for path, (_, nursery) in work.nurseries.items():
            kernel.mkdir(seed := os.path.join(path, work.detour_name))
            kernel.rename(seed, nursery)
        with closing(_Stored()) as stored:
            for build in work.builds:
                path, op = build.step.path, build.step.op
                _Builder(build, kernel, progress, stored).run()
    except OSError as error:
        raise Failure(describe(error, path), op) from error


def _make_stage(stage: Stage, kernel: Kernel) -> None:
    area = os.path.dirname(stage.folder)
    with suppress(FileExistsError):
        kernel.mkdir(area, 0o700)
    info = kernel.lstat(area)
    if not info or not stat.S_ISDIR(info.st_mode) or (stage.native and info.st_uid != os.geteuid()):
        raise Failure(f"{show_path(area)} is not a folder of this user's")
    hide_from_git(area, kernel)
    kernel.mkdir(stage.folder, 0o700)
    # Slots must inherit nothing from where the area happens to be.
    if info.st_mode & stat.S_ISGID:
        kernel.chmod(stage.folder, 0o700)
    if DEFAULT_ACL in list_xattrs(stage.folder):
        kernel.removexattr(stage.folder, DEFAULT_ACL)
    os.close(kernel.create(stage.cursor(0)))


class _Stored:
    """Reads small pieces of stored content. Most lie in the same file, which stays open between them."""

    def __init__(self) -> None:
        self._open: dict[str, int] = {}

    def read(self, piece: Extent) -> bytes:
        if not piece.size:  # then there may be no file
            return b""
        if piece.file not in self._open:
            self.close()
            self._open[piece.file] = piece.open()
        data = os.pread(self._open[piece.file], piece.size, piece.offset)
        _require_intact(piece, data)
        return data

    def close(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])


class _Builder:
    def __init__(self, build: Build, kernel: Kernel, progress: Progress, stored: _Stored) -> None:
        self._stored = stored
        self._build = build
        self._kernel = kernel
        self._progress = progress
        self._traits = build.volume.traits

    def run(self) -> None:
        step, top, nursery = self._build.step, self._build.node, self._build.nursery
        if nursery:
            self._make(f"{nursery}/new", top)
            self._kernel.rename(f"{nursery}/new", step.slot)
        else:
            self._make(step.slot, top)

        made, first_names = [(step.slot, top)], dict[int, str]()
        for suffix, node in islice(top.walk(), 1, None):
            path = step.slot + suffix
            first_name = first_names.setdefault(id(node.twins), path) if node.twins else path
            if first_name != path and self._traits.hard_links:
                self._kernel.link(first_name, path)
            else:
                self._make(path, node)
                made.append((path, node))
        # Innermost first: filling a folder changes its mtime, and its mode may shut us out.
        for path, node in reversed(made):
            self._finish(path, node, as_made := self._lstat(path))

        if not isinstance(step, InPlace | Rewrite):
            small_new_file = not top.length and top.size <= HASHED_SIZE and top.mode & stat.S_IRUSR
            known = len(made) == 1 and (top.listing or small_new_file)
            step.seal = seal(top if known else Inodes().load(step.slot))
        if self._build.volume.native and isinstance(step, Exchange | Place):
            step.inode = as_made.st_ino  # the top came last

    def _make(self, path: str, node: Node) -> None:
        self._stop_if_aborted()
        if node.kind == "folder":
            self._kernel.mkdir(path, 0o777 if node.default_mode else node.permissions & 0o777 | 0o700)
        elif node.kind == "link":
            self._kernel.symlink(node.link_text(), path)
        elif node.kind == "file":
            file = self._kernel.create(path)
            try:
                for piece in node.data().pieces:
                    if isinstance(piece, Extent) and (piece.size > _WRITTEN_WHOLE or not piece.sha256):
                        self._copy_data(piece, file)
                    else:
                        data = piece if isinstance(piece, bytes) else self._stored.read(piece)
                        self._kernel.write(file, data)
                        self._progress.bytes_done += len(data)
                if not self._build.volume.native:  # where syncfs may do nothing
                    self._kernel.fsync(file)
            finally:
                os.close(file)
        else:
            self._kernel.mkfifo(path)

    def _copy_data(self, piece: Extent, file: int) -> None:
        if piece.sha256:
            _require_intact(piece, piece._replace(sha256=""))
        done_before, copied_to = self._progress.bytes_done, piece.offset
        shift = os.lseek(file, 0, os.SEEK_CUR) - piece.offset
        with self._kernel.opened(piece.file) as source:
            for offset, end in _extents(source, piece.offset, last := piece.offset + piece.size):
                while offset < end:
                    self._stop_if_aborted()
                    length = min(end - offset, _COPIED_AT_ONCE)
                    if not (copied := self._kernel.copy_range(source, file, offset, length, offset + shift)):
                        raise OSError(errno.ESTALE, "Its source shrank while it was copied")
                    if copied == _COPIED_AT_ONCE:  # starts the write-out, which then overlaps the rest of the copy
                        os.posix_fadvise(file, offset + shift, copied, os.POSIX_FADV_DONTNEED)
                    copied_to = offset = offset + copied
                    self._progress.bytes_done = done_before + offset - piece.offset
        if copied_to < last:
            self._kernel.truncate(file, last + shift)
        os.lseek(file, last + shift, os.SEEK_SET)
        self._progress.bytes_done = done_before + piece.size

    def _finish(self, path: str, node: Node, now: os.stat_result) -> None:
        if self._traits.modes and (node.info or not node.default_mode or node.mode & stat.S_ISGID):
            permissions = node.permissions
            if node.info:
                permissions &= ~self._copy_owner(path, node, node.info, now)
                if self._copy_xattrs(path, node):  # an ACL is part of the mode
                    now = self._lstat(path)
            mode = stat.S_IMODE(now.st_mode)
            if node.listing and not node.info:
                # Setgid is inherited, as mkdir(1) would leave it.
                permissions = (mode if node.default_mode else permissions) | node.mode & stat.S_ISGID
            if node.kind != "link" and mode != permissions:
                self._kernel.chmod(path, permissions)
        if node.mtime is not None:
            self._kernel.set_mtime(path, node.mtime)

    def _copy_owner(self, path: str, node: Node, wanted: Info, now: os.stat_result) -> int:
        """Returns the mode bits that must not pass to another owner or group."""
        for uid, gid in ((wanted.st_uid, -1), (-1, wanted.st_gid)):  # one may be allowed without the other
            if uid != now.st_uid and gid != now.st_gid:
                try:
                    self._kernel.chown(path, uid, gid)
                except OSError as error:
                    if error.errno not in (errno.EPERM, errno.EACCES, errno.EINVAL):  # else the briefing said so
                        raise
                now = self._lstat(path)
        other_owner, other_group = now.st_uid != wanted.st_uid, now.st_gid != wanted.st_gid
        return 0 if node.listing else other_owner * stat.S_ISUID | other_group * stat.S_ISGID

    def _copy_xattrs(self, path: str, node: Node) -> bool:
        """Returns whether there were any."""
        names = [name for name in node.xattr_names() if self._build.volume.holds_xattr(name)]
        if self._build.nursery or self._build.node.listing:
            for inherited in set(list_xattrs(path)).intersection(_ACLS).difference(names):
                self._kernel.removexattr(path, inherited)
        for name in sorted(names, key=_ACLS.__contains__):  # last, as an ACL may take away the right to write
            value = os.getxattr(node.origin, name, follow_symlinks=False)
            try:
                self._kernel.setxattr(path, name, value)
            except OSError as error:
                too_large = error.errno in (errno.ENOSPC, errno.E2BIG, errno.ERANGE) and _has_room(path)
                if not (too_large or error.errno == errno.EINVAL) or keeps_xattrs(node, self._build.volume):
                    raise  # else the briefing said so
        return bool(names)

    def _lstat(self, path: str) -> os.stat_result:
        return self._kernel.lstat(path) or os.lstat(path)  # the second raises

    def _stop_if_aborted(self) -> None:
        if self._progress.abort:
            raise Failure(self._progress.abort)


def _has_room(path: str) -> bool:
    """For the largest xattr there can be, with plenty to spare."""
    disk = os.statvfs(os.path.dirname(path))
    return disk.f_bavail * disk.f_frsize > 1 << 20


def _require_intact(stored: Extent, found: bytes | Extent) -> None:
    if Content(found).digest() != stored.sha256:
        raise OSError(errno.EIO, "Its stored content is damaged")


def _extents(source: int, end: int, length: int) -> Iterator[tuple[int, int]]:
    """The stretches between holes, from `end` to `length`."""
    info = os.fstat(source)
    if info.st_blocks * 512 >= info.st_size or info.st_size < length:  # if it is too short, the copy will say so
        yield end, length
        return
    while end < length:
        try:
            start = os.lseek(source, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return
        end = os.lseek(source, start, os.SEEK_HOLE)
        yield start, min(end, length)
