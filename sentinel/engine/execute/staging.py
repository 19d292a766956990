"""Building new content in slots, before anything of the user's changes."""

import errno
import hashlib
import os
import stat
from contextlib import closing, suppress
from itertools import islice

from sentinel.engine.content import Content, Extent
from sentinel.engine.execute.areas import hide_from_git
from sentinel.engine.execute.journal import Stage
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.playback import Failure, Progress, describe
from sentinel.engine.execute.steps import Exchange, InPlace, Place, Rewrite, Step
from sentinel.engine.nodes import Inodes, Node
from sentinel.engine.seals import seal
from sentinel.engine.simulate.owners import may_give, own_groups
from sentinel.engine.simulate.work import Build, Work
from sentinel.engine.times import WriteOrder, settle, wait_until
from sentinel.engine.xattrs import ACLS, after_chmod, list_xattrs
from sentinel.protocol.fields import DEFAULT_ACL
from sentinel.protocol.holes import data_ranges
from sentinel.protocol.text import show_path

_COPIED_AT_ONCE, _WRITTEN_WHOLE = 16 << 20, 1 << 20


def stage(work: Work, kernel: Kernel, progress: Progress) -> None:
    """Make each stage with its cursor, and fill the slots. Nothing is synced yet."""
    nodes = [node for build in work.builds for _, node in build.node.walk()]
    progress.bytes_total = sum(node.size for node in nodes)
    wait_until(work.not_before)
    _settle_times(work.steps, nodes)
    path, op = "", None
    try:
        for each in work.stages:
            path = each.folder
            _make_stage(each, kernel)
        for path, (_, build_folder) in work.build_folders.items():
            _make_build_folder(os.path.join(path, work.detour_name), build_folder, kernel)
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


def _make_build_folder(seed: str, build_folder: str, kernel: Kernel) -> None:
    """It is made in the user's folder, so that it inherits the group and the default ACL, and then moved away."""
    kernel.mkdir(seed)
    if (info := kernel.lstat(seed)) and info.st_mode & 0o700 != 0o700:  # as a default ACL without "x" leaves it
        kernel.chmod(seed, stat.S_IMODE(info.st_mode) | 0o700)
    kernel.rename(seed, build_folder)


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
        require_intact(piece, data)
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
        step, top, build_folder = self._build.step, self._build.node, self._build.build_folder
        if build_folder:
            as_made = self._make(f"{build_folder}/new", top)
            self._kernel.rename(f"{build_folder}/new", step.slot)
        else:
            as_made = self._make(step.slot, top)
        is_filled = bool(top.listing) and self._fill(step.slot, top)
        self._finish(step.slot, top, as_made)

        if not isinstance(step, InPlace | Rewrite):
            # What was copied is sealed as it came out, since its source may have changed meanwhile.
            is_known = not is_filled and (top.listing or (not top.length and top.mode & stat.S_IRUSR))
            step.seal = seal(top if is_known else Inodes().load(step.slot))
        if self._build.volume.native and isinstance(step, Exchange | Place):
            step.inode = as_made.st_ino

    def _fill(self, slot: str, folder: Node) -> bool:
        """Make all that a folder holds. Returns whether it holds anything."""
        made, first_names = [], dict[int, str]()
        for suffix, node in islice(folder.walk(), 1, None):
            path = slot + suffix
            first_name = first_names.setdefault(id(node.hard_links), path) if node.hard_links else path
            if first_name != path and self._traits.hard_links:
                self._kernel.link(first_name, path)
            else:
                self._make(path, node)
                made.append((path, node))
        # Innermost first: filling a folder changes its mtime, and its mode may shut us out.
        for path, node in reversed(made):
            self._finish(path, node, self._lstat(path))
        return bool(made)

    def _make(self, path: str, node: Node) -> os.stat_result:
        self._stop_if_aborted()
        if node.kind == "file":
            return self._make_file(path, node.data())
        if node.kind == "folder":
            self._kernel.mkdir(path, 0o777 if node.default_mode else node.permissions & 0o777 | 0o700)
        elif node.kind == "link":
            self._kernel.symlink(node.link_text(), path)
        else:
            self._kernel.mkfifo(path)
        return self._lstat(path)

    def _make_file(self, path: str, content: Content) -> os.stat_result:
        file = self._kernel.create(path)
        try:
            for piece in content.pieces:
                if isinstance(piece, bytes):
                    self._write(piece, file)
                elif not piece.file:  # a hole
                    self._kernel.truncate(file, os.lseek(file, piece.size, os.SEEK_CUR))
                    self._progress.bytes_done += piece.size
                elif piece.sha256 and piece.size <= _WRITTEN_WHOLE:
                    self._write(self._stored.read(piece), file)
                else:
                    self._copy_data(piece, file)
            if not self._build.volume.native:  # where syncfs may do nothing
                self._kernel.fsync(file)
            return os.fstat(file)
        finally:
            os.close(file)

    def _write(self, data: bytes, file: int) -> None:
        self._kernel.write(file, data)
        self._progress.bytes_done += len(data)

    def _copy_data(self, piece: Extent, file: int) -> None:
        if piece.sha256:
            require_intact(piece)
        done_before, copied_to = self._progress.bytes_done, piece.offset
        shift = os.lseek(file, 0, os.SEEK_CUR) - piece.offset
        last = piece.offset + piece.size
        with self._kernel.opened(piece.file) as source:
            for offset, end in data_ranges(source, piece.offset, last):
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
        if self._traits.modes:
            now = self._set_owner(path, node, now)
        if node.kind != "link" and self._set_xattrs(path, node):  # an ACL is part of the mode
            now = self._lstat(path)
        if (
            node.kind != "link"
            and self._traits.modes
            and (mode := _mode_to_set(node, now)) != stat.S_IMODE(now.st_mode)
        ):
            self._kernel.chmod(path, mode)
        if node.mtime is not None:
            self._kernel.set_mtime(path, node.mtime, now.st_atime_ns)

    def _set_owner(self, path: str, node: Node, now: os.stat_result) -> os.stat_result:
        owner, group = node.info.st_uid if node.info else None, node.wanted_group
        # One may be allowed without the other. The briefing has named what is not.
        if owner is not None and owner != now.st_uid and may_give("uid", owner):
            self._kernel.chown(path, owner, -1)
            now = self._lstat(path)
        if group is not None and group != now.st_gid and (group in own_groups() or may_give("gid", group)):
            self._kernel.chown(path, -1, group)
            now = self._lstat(path)
        return now

    def _set_xattrs(self, path: str, node: Node) -> bool:
        """Returns whether anything was set."""
        if node.xattrs is None and not node.info:  # a new entry keeps what it inherits
            return False
        wanted = after_chmod(node.xattrs, node.mode) if node.xattrs else {}
        if self._build.build_folder or self._build.node.listing:
            for inherited in set(list_xattrs(path)).intersection(ACLS).difference(wanted):
                self._kernel.removexattr(path, inherited)
        for name in sorted(wanted, key=ACLS.__contains__):  # last, as an ACL may take away the right to write
            self._kernel.setxattr(path, name, wanted[name])
        return bool(wanted)

    def _lstat(self, path: str) -> os.stat_result:
        return self._kernel.lstat(path) or os.lstat(path)  # the second raises

    def _stop_if_aborted(self) -> None:
        if self._progress.abort:
            raise Failure(self._progress.abort)


def _mode_to_set(node: Node, now: os.stat_result) -> int:
    mode = stat.S_IMODE(now.st_mode) if node.default_mode else node.permissions
    if node.listing:
        return mode | node.mode & stat.S_ISGID  # it is inherited, as mkdir(1) would leave it
    if node.info and now.st_uid != node.info.st_uid:  # these bits must not pass to another owner or group
        mode &= ~stat.S_ISUID
    if node.wanted_group not in (None, now.st_gid):
        mode &= ~stat.S_ISGID
    return mode


def _settle_times(steps: list[Step], nodes: list[Node]) -> None:
    """Put a real time in the place of each `WriteOrder`."""
    holders: list[tuple[object, str]] = [(step, name) for step in steps for name in step.time_fields]
    holders += [(node, "mtime") for node in nodes if node.mtime is not None]
    real_times = settle(getattr(holder, name) for holder, name in holders)
    for holder, name in holders:
        if isinstance(order := getattr(holder, name), WriteOrder):
            setattr(holder, name, real_times[order])


def require_intact(stored: Extent, found: bytes | None = None) -> None:
    """Check stored content against its hash. Without `found`, it is read for that."""
    digest = Content(stored._replace(sha256="")).digest() if found is None else hashlib.sha256(found).hexdigest()
    if digest != stored.sha256:
        raise OSError(errno.EIO, "Its stored content is damaged")
