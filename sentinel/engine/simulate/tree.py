"""Resolving paths in the simulated tree."""

import os
import weakref
from collections.abc import Collection

from sentinel.engine.linux import fence
from sentinel.engine.nodes import Inodes, Listing, Node
from sentinel.engine.readings import Readings, look
from sentinel.engine.volumes import FENCED, Mounts, Volume
from sentinel.protocol.mounts import mount_table
from sentinel.protocol.text import show_path

_MOST_LINKS = 40


class Dentry:
    """A resolved path and what is there now.

    Trouble on the way is an `obstacle`, not an error, so that the gate can judge the path before anything
    about the files is given away.
    """

    __slots__ = ("name", "node", "obstacle", "parent", "path", "volume")

    def __init__(self, path: str, name: str, parent: "Dentry | None", volume: Volume) -> None:
        self.path = path
        self.name = name
        self.parent: Dentry = parent or self
        self.volume = volume  # for a folder, that of its entries
        self.node: Node | None = None
        self.obstacle: str = parent.obstacle if parent else ""

    @property
    def listing(self) -> Listing:
        assert self.node and self.node.listing
        return self.node.listing


class Tree:
    def __init__(self) -> None:
        self.readings = Readings()
        self.mounts = Mounts(self.readings.ask(mount_table))
        self._volumes: dict[str, Volume] = {}
        self._root = Dentry("/", "", None, self._volume("/", self.mounts.kinds.get("/", "")))
        self._inodes = Inodes(self.mounts.foreign_devices, self.readings)
        self._root.node = self._inodes.load("/")
        self._folders: dict[str, Dentry] = {}
        self.hidden: Collection[str] = ()
        weakref.finalize(self, _untie, self._root, self._inodes)

    def hide(self, paths: Collection[str]) -> None:
        """Make these paths resolve to an obstacle from now on, whatever is there."""
        self.hidden = paths
        self._folders.clear()

    def resolve(self, path: str, *, follow: bool = False) -> Dentry:
        """Links among the parents are always followed; one in the last component only if asked."""
        parent, _, name = path.rstrip("/").rpartition("/")
        if name in ("", ".", ".."):
            return self._walk(self._root, path)
        folder = self._folders.get(parent)
        if folder is None:
            above, _, last = parent.rpartition("/")
            folder = (
                self._walk(self._folders[above], last) if above in self._folders else self._walk(self._root, parent)
            )
            if folder.node and folder.node.listing:
                self._folders[parent] = folder
        dentry = self._child(folder, name, path)
        if follow and dentry.node and dentry.node.kind == "link":
            return self._walk(folder, name)
        return dentry

    def put(self, dentry: Dentry, node: Node) -> None:
        dentry.parent.listing.put(dentry.name, node)
        dentry.node = node

    def remove(self, dentry: Dentry) -> Node:
        node, dentry.node = dentry.node, None
        assert node
        dentry.parent.listing.remove(dentry.name)
        if node.kind != "file":
            self._folders.clear()
        return node

    def _walk(self, here: Dentry, path: str) -> Dentry:
        ahead, links = path.split("/")[::-1], 0
        while ahead:
            name = ahead.pop()
            if name in ("", "."):
                continue
            if name == "..":
                here = self._above(here)
                continue
            here = self._child(here, name)
            if here.node and here.node.kind == "link":
                if (links := links + 1) > _MOST_LINKS:
                    here.node, here.obstacle = None, f"{show_path(here.path)} is part of a loop of links"
                    continue
                text = os.fsdecode(here.node.link_text())
                ahead += text.split("/")[::-1]
                here = self._root if text.startswith("/") else here.parent
        return here

    def _above(self, here: Dentry) -> Dentry:
        if here.node and here.node.listing:
            return here.parent
        blocked = Dentry(here.parent.path, here.parent.name, here.parent.parent, here.volume)
        blocked.obstacle = here.obstacle or f"{show_path(here.path)} is not a folder"
        return blocked

    def _child(self, folder: Dentry, name: str, as_asked: str = "") -> Dentry:
        path = f"{folder.path}/{name}" if folder.name else f"/{name}"
        if path == as_asked:  # share the caller's string, since a large plan holds each path several times
            path = as_asked
        dentry = Dentry(path, name, folder, folder.volume)
        if path in self.hidden:
            dentry.obstacle = f"{show_path(path)} is hidden"
            return dentry
        if not folder.node:
            return dentry
        if not folder.node.listing:
            dentry.obstacle = f"{show_path(folder.path)} is not a folder"
            return dentry
        try:
            node = dentry.node = folder.node.listing.get(
                name, dentry.path if folder.path == folder.node.listing.origin else ""
            )
        except OSError as error:
            dentry.obstacle = f"cannot reach {show_path(dentry.path)}: {error.strerror}"
            return dentry
        if node and node.listing and node.real and node.info:
            if dentry.path in self.mounts.kinds:
                dentry.volume = self._volume(dentry.path, self.mounts.kinds[dentry.path])
            elif folder.volume.kind == "btrfs" and node.info.st_ino == 256:  # the top of a subvolume
                dentry.volume = self._volume(node.origin, "btrfs")
                if node.origin != dentry.path:
                    dentry.obstacle = f"{show_path(dentry.path)} is a subvolume that this plan has moved"
            elif self._is_fenced_off(node.origin, folder.volume):
                dentry.volume = self._volume(dentry.path, folder.volume.kind, folder.volume)
                if not (os.path.lexists(dentry.path) and look(dentry.path).is_same_inode(node.info)):
                    dentry.obstacle = (
                        f"{show_path(dentry.path)} is an encrypted or project folder that this plan has moved"
                    )
        return dentry

    def _is_fenced_off(self, real_folder: str, around: Volume) -> bool:
        return around.kind in FENCED and self.readings.ask(fence, real_folder) not in (None, around.fence)

    def _volume(self, root: str, kind: str, within: Volume | None = None) -> Volume:
        return self._volumes.setdefault(root, Volume(root, kind, within, self.readings.ask))


def _untie(root: Dentry, inodes: Inodes) -> None:
    """Break the reference cycles of a tree, which would keep a large plan's nodes until the next full collection."""
    del root.parent
    inodes.forget()
