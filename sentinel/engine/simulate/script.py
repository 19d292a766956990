"""The script of a simulation: each method changes the simulated tree and notes the steps that will do the same."""

import os
import stat
from copy import copy

from sentinel.engine.content import NOTHING, Content, Extent
from sentinel.engine.execute.journal import Stage
from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    Displace,
    Exchange,
    Link,
    Move,
    Place,
    Replace,
    Rewrite,
    SetXattr,
    SlotStep,
    Step,
    Swap,
    Touch,
    Truncate,
)
from sentinel.engine.nodes import Listing, Node
from sentinel.engine.seals import Seal, content_seal, outgoing_seal, seal, sha256
from sentinel.engine.simulate.coalescing import Chain, RemovedBytes, can_coalesce
from sentinel.engine.simulate.tree import Dentry, Tree
from sentinel.engine.simulate.work import Build
from sentinel.engine.times import NEWEST, next_safe_time
from sentinel.engine.volumes import Volume, self_and_parents
from sentinel.engine.xattrs import acl_mode, after_chmod, in_base64, list_xattrs
from sentinel.protocol.fields import ACCESS_ACL, DEFAULT_ACL
from sentinel.protocol.locations import AREA_NAME


class Script:
    def __init__(self, transaction_id: str, home_area: str) -> None:
        self.tree = Tree()
        self.op = 0  # the operation that new steps serve
        self.umask: int | None = None  # of whoever asked for that operation; None is the daemon's own
        self.steps: list[Step] = []
        self.stages: list[Stage] = []
        self.build_folders: dict[str, tuple[int, str]] = {}
        self.not_before = 0  # the earliest time that new content may get
        self.detour_name = f"{AREA_NAME}-{transaction_id}"
        self._id = transaction_id
        self._volumes: dict[Volume, int] = {}
        self._builds: list[Build] = []
        self._chains: dict[Node, Chain] = {}
        self._removed: dict[int, tuple[Rewrite, RemovedBytes, Volume]] = {}  # by chain's head
        self._last_chmod: dict[str, int] = {}  # of a folder: the step's position
        self._slot_count = 0
        home = self.tree.resolve(home_area)
        self._home_area = home.volume.area = home.path

    @property
    def builds(self) -> list[Build]:
        return self._builds + [
            Build(step, new_node(stat.S_IFREG, "", Content(*removed.pieces), 0o600), volume, None)
            for step, removed, volume in self._removed.values()
        ]

    def needs_folder(self, dentry: Dentry) -> bool:
        """Whether the way to a stage, or to the store, leads through this folder."""
        dentry.volume.settle_area(dentry.path)
        areas = (self._home_area, dentry.volume.area, *(stage.folder for stage in self.stages))
        return any(dentry.path in self_and_parents(area) for area in areas)

    def make_parents(self, dentry: Dentry) -> None:
        for folder in missing_parents(dentry):
            self.place(folder, new_node(stat.S_IFDIR, identity_if_appeared(folder)), implied=True)

    def move(self, source: Dentry, destination: Dentry) -> None:
        node = self.tree.remove(source)
        self.tree.put(destination, node)
        self._chains.pop(node, None)
        step = Move(self.op, self._volume_of(source), source.path, destination.path, _inode(node, source.volume))
        if node.listing and source.parent.path != destination.parent.path:
            self._rename_folder(step, node, source.path, destination.path)
        else:
            self.steps.append(step)

    def place(self, dentry: Dentry, node: Node, *, slot: str | None = None, implied: bool = False) -> None:
        """Put a node at a free name: from `slot`, or else newly built."""
        step = Place(self.op, self._volume_of(dentry), dentry.path, slot or self._new_slot(dentry), implied=implied)
        if slot is None and not node.info:
            self._inherit(dentry, node, implied)
        self._bring(step, dentry, node, built=slot is None)
        self._rename_folder(step, node, step.slot, dentry.path)

    def link(self, source: Dentry, dentry: Dentry) -> Node:
        """Give the file at `source` another name, which is free. Returns the node of that name."""
        file = source.node
        assert file
        self._chains.pop(file, None)  # a later write must not reach the new name
        file.hard_links = file.names
        node = copy(file)
        node.identity = f"+{self.op}"
        file.hard_links.append(node)
        slot = self._new_slot(dentry)
        self.steps.append(Link(self.op, self._volume_of(dentry), source.path, slot))
        self.place(dentry, node, slot=slot)
        return node

    def displace(self, dentry: Dentry, *, sealed: Seal | None = None, implied: bool = False) -> None:
        node = self.tree.remove(dentry)
        step = Displace(
            self.op, self._volume_of(dentry), dentry.path, self._new_slot(dentry), sealed or {}, implied=implied
        )
        step.displaced_bytes, step.mode = weigh(node), node.permissions if implied else None
        if implied:
            step.xattrs = in_base64(node.carried_xattrs()) or None
        self._rename_folder(step, node, dentry.path, step.slot)

    def replace(self, dentry: Dentry, node: Node, *, slot: str | None = None) -> None:
        """Like `place`, for a name that is taken. Neither entry is a folder."""
        common = (self.op, self._volume_of(dentry), dentry.path, slot or self._new_slot(dentry))
        inode = node.info.st_ino if node.info else 0
        native = dentry.parent.volume.native
        step = Exchange(*common, inode=inode) if native else Replace(*common, spare=self._new_slot(dentry))
        self._chains.pop(old := self.tree.remove(dentry), None)
        if old.info and old.info.st_size == node.size:
            self.not_before = max(self.not_before, next_safe_time(dentry.name, old.info.st_mtime_ns))
        step.displaced_bytes, step.outgoing = weigh(old), outgoing_seal(old)
        step.mode = None if node.default_mode and self._build_folder(dentry) else node.permissions
        self._bring(step, dentry, node, built=slot is None)
        self.steps.append(step)

    def rewrite(self, dentry: Dentry, node: Node, *, undoable: bool = True) -> None:
        """Give a file other content. If an earlier step builds that file, it builds this content instead."""
        old = dentry.node
        if not (
            old
            and (chain := self._chain_at(dentry))
            and self._may_coalesce(chain, dentry, node)
            and can_coalesce(old, node)
        ):
            self.replace(dentry, node)
            return
        build = self._builds[chain.build]
        assert isinstance(build.step, Place | Swap)
        step = Rewrite(self.op, build.step.volume, dentry.path, build.step.slot, content_seal(node), 0, chain.head)
        step.mode_before, step.mtime_before = None if node.mode == old.mode else old.permissions, old.mtime
        if undoable:
            if chain.head not in self._removed:
                step.slot = self._new_slot(dentry)
                self._removed[chain.head] = step, RemovedBytes(), build.volume
            first, removed, _ = self._removed[chain.head]
            size = removed.size
            step.slot, step.earlier = first.slot, removed.add(old.data(), node.data())
            step.displaced_bytes = removed.size - size
        else:
            step.slot = self._new_slot(dentry)  # which stays empty

        build.step.own_seal = build.step.own_seal or content_seal(build.node)
        while chain.since:
            chain.since.pop().coalesced_into = chain.head
        self._builds[chain.build] = build._replace(node=node.duplicate())
        self._chains[node] = self._chains.pop(self.tree.remove(dentry))
        self.tree.put(dentry, node)
        self.steps.append(step)

    def _chain_at(self, dentry: Dentry) -> Chain | None:
        chain = self._chains.get(dentry.node) if dentry.node else None
        return chain if chain and self.steps[chain.head].path == dentry.path else None

    def _may_coalesce(self, chain: Chain, dentry: Dentry, node: Node) -> bool:
        """Whether an earlier step may bring this content in.

        It must not arrive before a chmod has shut its folder, nor lose the mode that a default ACL gives it.
        """
        build = self._builds[chain.build]
        if (node.xattrs, node.group) != (build.node.xattrs, build.node.group):  # a Rewrite does not record these
            return False
        if build.build_folder and build.node.default_mode and not node.default_mode:
            return False
        return all(self._last_chmod.get(folder, -1) < chain.head for folder in self_and_parents(dentry.parent.path))

    def _change_in_place(self, step: Chmod | Append | Truncate, dentry: Dentry, node: Node) -> None:
        if chain := self._chain_at(dentry):
            chain.since.append(step)
        else:
            self._chains.pop(node, None)
        self.steps.append(step)

    def chmod(self, dentry: Dentry, node: Node, permissions: int, *, implied: bool = False) -> None:
        inode = _inode(node, dentry.volume)
        step = Chmod(self.op, self._stage_on(dentry), dentry.path, node.permissions, permissions, implied, inode)
        self._change_in_place(step, dentry, node)
        for name in node.names:
            name.mode, name.default_mode = stat.S_IFMT(name.mode) | permissions, False
        if node.listing:
            node.listing.open_for_change = False
            self._last_chmod[dentry.path] = len(self.steps) - 1

    def touch(self, dentry: Dentry, node: Node, mtime: int | None, *, implied: bool = False) -> None:
        """`mtime` may be a `WriteOrder`. None is the time at which the plan runs."""
        mtime = NEWEST if mtime is None else mtime
        if node.listing and node.real:  # a folder's time is otherwise no reading
            self.tree.readings.ask(_mtime_of, node.origin)
        self.steps.append(Touch(self.op, self._stage_on(dentry), dentry.path, node.mtime, mtime, implied))
        self._chains.pop(node, None)
        for name in node.names:
            name.mtime = mtime

    def set_xattr(self, dentry: Dentry, node: Node, name: str, value: bytes | None) -> None:
        """None removes it. The mode stays as it is, and with it the mask of an ACL."""
        before = node.carried_xattrs()
        after = {other: before[other] for other in before if other != name}
        if value is not None:
            after = after_chmod({**after, name: value}, node.mode)
        old, new = in_base64(before).get(name), in_base64(after).get(name)
        self.steps.append(SetXattr(self.op, self._stage_on(dentry), dentry.path, name, old, new))
        self._chains.pop(node, None)
        for twin in node.names:
            twin.xattrs = after
        if node.listing:
            self._last_chmod[dentry.path] = len(self.steps) - 1

    def append(
        self, dentry: Dentry, node: Node, data: Content, *, slot: str | None = None, mtime: int | None = None
    ) -> None:
        step = Append(self.op, self._volume_of(dentry), dentry.path, slot or self._new_slot(dentry))
        step.offset, step.mtime_before, step.mtime_after = node.size, node.mtime, mtime
        self._change_in_place(step, dentry, node)
        self._keep_ending(step, dentry, data, built=slot is None)
        for name in node.names:
            name.tail, name.mtime = name.tail + data, mtime

    def truncate(self, dentry: Dentry, node: Node, offset: int, mtime: int | None) -> str:
        """Returns the slot of the ending."""
        step = Truncate(self.op, self._volume_of(dentry), dentry.path, self._new_slot(dentry))
        step.offset, step.mtime_before, step.mtime_after = offset, node.mtime, mtime
        step.displaced_bytes = node.size - offset
        self._change_in_place(step, dentry, node)
        self._keep_ending(step, dentry, node.data(offset), built=True)
        for name in node.names:
            name.tail = name.tail.part(0, max(0, offset - name.length))
            name.length, name.mtime = min(offset, name.length), mtime
        return step.slot

    def _keep_ending(self, step: SlotStep, dentry: Dentry, data: Content, *, built: bool) -> None:
        ending = new_node(stat.S_IFREG, "", data)
        step.seal = {"": sha256(ending)}
        if built:
            self._builds.append(Build(step, ending, dentry.parent.volume, None))

    def _bring(self, step: SlotStep, dentry: Dentry, node: Node, *, built: bool) -> None:
        if built:
            if node.kind == "file":
                self._chains[node] = Chain(len(self.steps), len(self._builds))
            self._builds.append(Build(step, node.duplicate(), dentry.parent.volume, self._build_folder(dentry)))
        else:
            step.seal = seal(node)
        self.tree.put(dentry, node)

    def _inherit(self, dentry: Dentry, node: Node, is_parent: bool) -> None:
        """Give a new entry what its folder and the umask would, where staging would not see to that by itself."""
        folder = dentry.parent.node
        if not folder or node.kind == "link":
            return
        if node.listing:
            node.mode |= folder.mode & stat.S_ISGID
        if folder.mode & stat.S_ISGID and node.group is None:
            node.group = folder.group
        umask = _UMASK if self.umask is None else self.umask
        if is_parent:  # as with mkdir -p, its owner can always fill it
            umask &= ~0o300
        if folder.xattrs is None:
            if umask == _UMASK or self._has_default_acl(nearest_real_folder(dentry)):
                return
            default_acl = None
        else:
            default_acl = folder.xattrs.get(DEFAULT_ACL)
            if node.xattrs is None:
                names = [ACCESS_ACL, DEFAULT_ACL] if node.listing else [ACCESS_ACL]
                node.xattrs = dict.fromkeys(names, default_acl) if default_acl else {}
        if node.default_mode:
            allowed = acl_mode(default_acl) if default_acl else ~umask
            node.mode = node.mode & ~0o777 | (0o777 if node.listing else 0o666) & allowed
            node.default_mode = False

    def _has_default_acl(self, folder: Node) -> bool:
        return DEFAULT_ACL in self.tree.readings.ask(list_xattrs, folder.origin)

    def _rename_folder(self, step: Step, node: Node, source: str, destination: str) -> None:
        """Add a step that renames an entry. A read-only folder is made writable meanwhile, for its ".." to change."""
        own = not (node.real and node.info) or node.info.st_uid == os.geteuid()
        if node.listing and own and node.mode & 0o700 != 0o700:
            locked, unlocked = node.permissions, node.permissions | 0o700
            self.steps += [
                Chmod(self.op, step.volume, source, locked, unlocked, implied=True),
                step,
                Chmod(self.op, step.volume, destination, unlocked, locked, implied=True),
            ]
        else:
            self.steps.append(step)

    def _volume_of(self, dentry: Dentry) -> int:
        return self._stage_on(dentry.parent)

    def _stage_on(self, dentry: Dentry) -> int:
        volume = dentry.volume
        if (index := self._volumes.get(volume)) is None:
            index = self._volumes[volume] = len(self.stages)
            volume.settle_area(dentry.path)
            self.tree.mounts.holders.update(self_and_parents(volume.root))  # a subvolume could otherwise be moved
            self.stages.append(Stage(volume.root, f"{volume.area}/{self._id}", volume.native))
        return index

    def _new_slot(self, dentry: Dentry) -> str:
        self._slot_count += 1
        return f"{self.stages[self._volume_of(dentry)].folder}/{self._slot_count}"

    def _build_folder(self, dentry: Dentry) -> str | None:
        """Returns where to build an entry that must inherit a setgid bit or a default ACL, or None if it need not."""
        folder = nearest_real_folder(dentry)
        if not (folder.mode & stat.S_ISGID or self._has_default_acl(folder)):
            return None
        if folder.origin not in self.build_folders:
            volume = self._volume_of(dentry)
            self.build_folders[folder.origin] = (
                volume,
                f"{self.stages[volume].folder}/nursery.{len(self.build_folders)}",
            )
        return self.build_folders[folder.origin][1]


def _mtime_of(path: str) -> int:
    return os.lstat(path).st_mtime_ns


def _inode(node: Node, volume: Volume) -> int:
    """Returns a node's inode number, or 0 if that may not last. overlayfs renumbers a hard-linked file when it copies
    it up.
    """
    lasting = volume.native and not (volume.kind == "overlay" and node.hard_links)
    return node.info.st_ino if node.real and node.info and lasting else 0


def new_node(kind: int, identity: str, data: Content = NOTHING, permissions: int | None = None) -> Node:
    default = 0o777 if kind == stat.S_IFLNK else (0o777 if kind == stat.S_IFDIR else 0o666) & ~_UMASK
    node = Node("", kind | (default if permissions is None else permissions))
    node.identity, node.tail, node.default_mode = identity, data, permissions is None
    node.listing = Listing() if kind == stat.S_IFDIR else None
    return node


def identity_if_appeared(dentry: Dentry) -> str:
    """Returns the identity for a new entry that someone else may make first, such as a parent folder."""
    assert dentry.parent.node
    identity = f"{dentry.parent.node.identity.rstrip('/')}/{dentry.name}"
    return f"+{identity}" if dentry.parent.listing.was_vacated(dentry.name) else identity


def missing_parents(dentry: Dentry) -> list[Dentry]:
    """Returns the folders above an entry that do not exist, outermost first."""
    missing: list[Dentry] = []
    while not (dentry := dentry.parent).node:
        missing.insert(0, dentry)
    return missing


def nearest_real_folder(dentry: Dentry) -> Node:
    dentry = dentry.parent
    while not (dentry.node and dentry.node.real):
        dentry = dentry.parent
    return dentry.node


def weigh(node: Node) -> int:
    """Returns the space that an entry takes. A sparse file counts without its holes."""
    if node.listing:
        return sum(weigh(entry) for _, entry in node.walk() if not entry.listing)
    if not node.is_sparse:
        return node.size
    real = min(node.length, node.info.st_blocks * 512) if node.info else 0
    return real + sum(piece.size if isinstance(piece, Extent) and piece.file else 0 for piece in node.tail.pieces)


_UMASK = os.umask(0o077)
os.umask(_UMASK)
