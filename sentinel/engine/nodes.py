"""The entries of the simulated tree. A node reads the real entry behind it only when that is needed."""

import os
import stat
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from operator import attrgetter

from sentinel.engine.content import NOTHING, Content, Extent
from sentinel.engine.readings import Info, Readings
from sentinel.engine.xattrs import Xattrs, after_chmod, read_carried
from sentinel.protocol.locations import AREA_NAME

_FOLDER_BYTES_A_MISS = 400  # listing so much of a folder costs about one failed lstat
_SMALLEST_SPARSE = 64 << 20
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Inodes:
    """Loads nodes from the disk. Hard links of one file, and two views of one folder, get to share their state."""

    def __init__(self, foreign_devices: Collection[int] = (), readings: Readings | None = None) -> None:
        self.readings = readings or Readings()
        self._foreign_devices = foreign_devices
        self._listings: dict[tuple[int, int], Listing] = {}
        self._twins: dict[tuple[int, int], list[Node]] = {}

    def forget(self) -> None:
        self._listings.clear()

    def load(self, path: str, name: str = "") -> "Node":
        info = self.readings.look(path)
        node = Node(name, info.st_mode, path, info, self.readings)
        if node.kind == "folder":
            node.listing = Listing(path, self)
            node.listing.foreign = info.st_dev in self._foreign_devices
            if node.listing.foreign:  # its inode numbers and times may say nothing
                self.readings.complete = False
            else:
                node.listing.misses_to_spare = 16 + info.st_size // _FOLDER_BYTES_A_MISS
                node.listing = self._listings.setdefault((info.st_dev, info.st_ino), node.listing)
        elif info.st_nlink > 1:
            node.hard_links = self._twins.setdefault((info.st_dev, info.st_ino), [])
            for twin in node.hard_links[:1]:
                node.mode, node.length, node.tail, node.mtime = twin.mode, twin.length, twin.tail, twin.mtime
                node.xattrs = twin.xattrs
            node.hard_links.append(node)
        return node


class Node:
    """A file, folder or link. Its content is the first `length` bytes of the real file at `origin`, then `tail`."""

    __slots__ = (
        "default_mode",
        "group",
        "hard_links",
        "identity",
        "info",
        "kind",
        "length",
        "listing",
        "mode",
        "mtime",
        "name",
        "origin",
        "readings",
        "real",
        "tail",
        "xattrs",
    )  # fmt: skip

    def __init__(
        self, name: str, mode: int, origin: str = "", info: Info | None = None, readings: Readings | None = None
    ) -> None:
        self.name = name
        self.mode = mode
        self.kind = _KINDS.get(mode & 0o170000, "special file")
        self.origin = origin  # also lends its owner, group and xattrs
        self.info = info
        self.readings = readings
        self.real = info is not None  # the very inode at `origin`, not a copy or a replacement of it
        self.identity = origin  # which entry this is to a person: it lasts through moves and edits
        self.length = info.st_size if info else 0
        self.tail = NOTHING
        self.mtime = info.st_mtime_ns if info else None  # None: whenever it is written; see also times.py
        self.group: int | None = None  # these two only where the plan has set them
        self.xattrs: Xattrs | None = None
        self.default_mode = False  # the umask or a default ACL will decide
        self.listing: Listing | None = None
        self.hard_links: list[Node] | None = None

    @property
    def size(self) -> int:
        return self.length + self.tail.size if self.kind == "file" else 0

    @property
    def is_sparse(self) -> bool:
        """Whether it is mostly holes, so that reading it whole would cost far more than its data does."""
        if self.info and self.length > max(_SMALLEST_SPARSE, 2 * self.info.st_blocks * 512):
            return True
        return self.tail.size > _SMALLEST_SPARSE and self.tail.has_holes

    @property
    def permissions(self) -> int:
        return stat.S_IMODE(self.mode)

    @property
    def real_permissions(self) -> int | None:
        """Those of the real entry that it stems from, whatever the plan has done so far."""
        return stat.S_IMODE(self.info.st_mode) if self.info else None

    @property
    def wanted_group(self) -> int | None:
        """The group that it should have once it is built. None leaves that to its folder."""
        return self.info.st_gid if self.group is None and self.info else self.group

    @property
    def names(self) -> "list[Node]":
        """Its hard links that are loaded, itself included."""
        return self.hard_links or [self]

    def data(self, start: int = 0) -> Content:
        if self.length and self.readings:
            self.readings.digests.setdefault(self.origin)
        whole = Content(Extent(self.origin, 0, self.length), *self.tail.pieces) if self.length else self.tail
        return whole.part(start) if start else whole

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        return self.data(start).chunks()

    def content(self, start: int = 0) -> bytes:
        return self.data(start).read()

    def link_text(self) -> bytes:
        if self.tail or not self.readings:
            return self.tail.read()
        return os.fsencode(self.readings.ask(os.readlink, self.origin))

    def carried_xattrs(self) -> dict[str, bytes]:
        """Its user xattrs and ACLs at this point of the plan, apart from what a new entry will inherit."""
        xattrs = self.xattrs
        if xattrs is None:
            xattrs = self.readings.ask(read_carried, self.origin) if self.readings and self.origin else {}
        return after_chmod(xattrs, self.mode)

    def walk(self) -> "Entries":
        """Returns the node and all inside it, each folder before its entries. Each comes with a suffix: "", "/a",
        "/a/b".
        """
        return _Walk(self, self.listing) if self.listing else (("", self),)

    def duplicate(self) -> "Node":
        """Returns a deep copy, so that later changes to either leave the other alone."""
        if not (self.listing or self.hard_links):
            return self._copy()
        copies: dict[str, Node] = {}
        twins: dict[int, list[Node]] = {}
        for suffix, node in self.walk():
            made = copies[suffix] = node._copy()
            made.listing = Listing() if node.listing else None
            if node.hard_links:
                made.hard_links = twins.setdefault(id(node.hard_links), [])
                made.hard_links.append(made)
            if suffix and (listing := copies[suffix.rpartition("/")[0]].listing):
                listing.put(made.name, made)
        return copies[""]

    def _copy(self) -> "Node":
        made = Node(self.name, self.mode, self.origin, self.info, self.readings)
        made.real, made.identity, made.default_mode = False, self.identity, self.default_mode
        made.length, made.tail, made.mtime = self.length, self.tail, self.mtime
        made.group, made.xattrs = self.group, self.xattrs
        return made


Entries = Iterable[tuple[str, Node]]  # it can be gone through more than once


class _Walk:
    """A walk that can be repeated. It does not keep the suffixes, which would outweigh a large folder's nodes."""

    def __init__(self, top: Node, listing: "Listing") -> None:
        self._top = top
        self._listing = listing

    def __iter__(self) -> Iterator[tuple[str, Node]]:
        yield "", self._top
        folders = deque([("", self._listing)])
        while folders:
            suffix, listing = folders.popleft()
            for child in listing.all():
                yield (inner := f"{suffix}/{child.name}"), child
                if child.listing:
                    folders.append((inner, child.listing))


class Listing:
    """The entries of a folder: those of the real folder at `origin`, if any, under the plan's changes."""

    def __init__(self, origin: str = "", inodes: Inodes | None = None) -> None:
        self.origin = origin
        self.real_names: list[str] | None = None  # once the real folder has been listed
        self.open_for_change = False
        self.foreign = False  # on a filesystem that is not native
        self.misses_to_spare = -1  # after so many absent names it pays to list the folder; negative: never
        self._present: set[str] | None = None
        self._inodes = inodes
        self._entries: dict[str, Node] = {}
        self._removed: set[str] = set()
        self._folds_case = False

    def fold_case(self) -> None:
        self._folds_case = True
        self._entries = {name.upper(): node for name, node in self._entries.items()}

    def get(self, name: str, real_path: str = "") -> Node | None:
        key = name.upper() if self._folds_case else name
        node = self._entries.get(key)
        if node or not self._inodes or key in self._removed:
            return node
        if self._present is not None and name not in self._present:
            self._inodes.readings.absent[self.origin].append(name)
            return None
        try:
            node = self._inodes.load(real_path or f"{self.origin.rstrip('/')}/{name}", name)
            if self.foreign and (spelling := self._spelling(name)) != name:
                node = self._inodes.load(f"{self.origin.rstrip('/')}/{spelling}", name)
            self._entries[key] = node
        except FileNotFoundError:
            self._inodes.readings.absent[self.origin].append(name)
            self.misses_to_spare -= 1
            if not self.misses_to_spare:
                with suppress(PermissionError):
                    self._present = set(os.listdir(self.origin))
        return node

    def _spelling(self, name: str) -> str:
        """Returns a name as the folder spells it. FUSE caches each spelling apart, so another may be stale."""
        if name in self._spellings:
            return name
        return next((each for each in self._spellings if each.upper() == name.upper()), name)

    @cached_property
    def _spellings(self) -> Collection[str]:
        with suppress(PermissionError, FileNotFoundError):
            return set(os.listdir(self.origin))
        return ()

    def put(self, name: str, node: Node) -> None:
        node.name = name
        self._entries[name.upper() if self._folds_case else name] = node

    def remove(self, name: str) -> None:
        key = name.upper() if self._folds_case else name
        self._entries.pop(key, None)
        self._removed.add(key)

    def was_vacated(self, name: str) -> bool:
        return name in self._removed

    def names(self) -> set[str]:
        """Returns the names that the folder may have, without loading any entry."""
        return {node.name for node in self._entries.values()}.union(self._spellings if self._inodes else ())

    def all(self) -> list[Node]:
        """Load and return all entries, except Sentinel's own folder."""
        if self._inodes:
            self.real_names, self._present = self._inodes.readings.ask(os.listdir, self.origin), None
            for name in self.real_names:
                if name != AREA_NAME:
                    self.get(name)
            self._inodes = None
        return sorted(self._entries.values(), key=attrgetter("name"))
