"""The script of a simulation: each method changes the simulated tree and notes the steps that will do the same."""

import os
import stat
import time

from sentinel.engine.content import NOTHING, Content
from sentinel.engine.execute.journal import Stage
from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    Displace,
    Exchange,
    Move,
    Place,
    Replace,
    Rewrite,
    SlotStep,
    Step,
    Swap,
    Touch,
    Truncate,
)
from sentinel.engine.nodes import Listing, Node, list_xattrs
from sentinel.engine.seals import HASHED_SIZE, Seal, content_seal, parting_seal, seal, sha256
from sentinel.engine.simulate.folding import Chain, Leavings, can_fold
from sentinel.engine.simulate.tree import Spot, Tree
from sentinel.engine.simulate.work import Build
from sentinel.engine.volumes import Volume, lineage
from sentinel.protocol.locations import AREA_NAME

DEFAULT_ACL = "system.posix_acl_default"
VAST = 1 << 40  # a file of this size is likely to be mostly holes


class Script:
    def __init__(self, transaction_id: str, home_area: str) -> None:
        self.tree = Tree()
        self.op = 0  # the operation that new steps serve
        self.steps: list[Step] = []
        self.stages: list[Stage] = []
        self.nurseries: dict[str, tuple[int, str]] = {}
        self.detour_name = f"{AREA_NAME}-{transaction_id}"
        self._id = transaction_id
        self._volumes: dict[Volume, int] = {}
        self._builds: list[Build] = []
        self._chains: dict[Node, Chain] = {}
        self._leavings: dict[int, tuple[Rewrite, Leavings, Volume]] = {}  # by chain's head
        self._last_chmod: dict[str, int] = {}  # of a folder: the step's position
        self._slot_count = 0
        home = self.tree.resolve(home_area)
        self._home_area = home.volume.area = home.path

    @property
    def builds(self) -> list[Build]:
        return self._builds + [
            Build(step, new_node(stat.S_IFREG, "", Content(*leavings.pieces), 0o600), volume, None)
            for step, leavings, volume in self._leavings.values()
        ]

    def needs_folder(self, spot: Spot) -> bool:
        """Whether the way to a stage, or to the store, leads through it."""
        spot.volume.settle_area(spot.path)
        areas = (self._home_area, spot.volume.area, *(stage.folder for stage in self.stages))
        return any(spot.path in lineage(area) for area in areas)

    def make_parents(self, spot: Spot) -> None:
        for folder in missing_parents(spot):
            self.place(folder, new_node(stat.S_IFDIR, lineage_if_appeared(folder)), implied=True)

    def move(self, source: Spot, destination: Spot) -> None:
        node = self.tree.remove(source)
        self.tree.put(destination, node)
        self._chains.pop(node, None)
        step = Move(self.op, self._volume_of(source), source.path, destination.path, _inode(node, source.volume))
        if node.listing and source.parent.path != destination.parent.path:
            self._rename_folder(step, node, source.path, destination.path)
        else:
            self.steps.append(step)

    def place(self, spot: Spot, node: Node, *, slot: str | None = None, implied: bool = False) -> None:
        """Put a node at a free name: from `slot`, or else newly built."""
        step = Place(self.op, self._volume_of(spot), spot.path, slot or self._new_slot(spot), implied=implied)
        if node.listing and not node.info and spot.parent.node:
            node.mode |= spot.parent.node.mode & stat.S_ISGID
        self._bring(step, spot, node, built=slot is None)
        self._rename_folder(step, node, step.slot, spot.path)

    def displace(self, spot: Spot, *, sealed: Seal | None = None, implied: bool = False) -> None:
        node = self.tree.remove(spot)
        step = Displace(self.op, self._volume_of(spot), spot.path, self._new_slot(spot), sealed or {}, implied=implied)
        step.displaced_bytes, step.mode = weigh(node), node.permissions if implied else None
        self._rename_folder(step, node, spot.path, step.slot)

    def replace(self, spot: Spot, node: Node, *, slot: str | None = None) -> None:
        """Like `place`, for a name that is taken. Neither entry is a folder."""
        common = (self.op, self._volume_of(spot), spot.path, slot or self._new_slot(spot))
        inode = node.info.st_ino if node.info else 0
        native = spot.parent.volume.native
        step = Exchange(*common, inode=inode) if native else Replace(*common, spare=self._new_slot(spot))
        self._chains.pop(old := self.tree.remove(spot), None)
        step.displaced_bytes, step.outgoing = weigh(old), parting_seal(old)
        step.mode = None if node.default_mode and self._nursery(spot) else node.permissions
        self._bring(step, spot, node, built=slot is None)
        self.steps.append(step)

    def rewrite(self, spot: Spot, node: Node, *, undoable: bool = True) -> None:
        """Like `replace`, for the same file with other content. If an earlier step builds it, that builds this."""
        old = spot.node
        if not (old and (chain := self._chain_at(spot)) and self._may_fold(chain, spot, node) and can_fold(old, node)):
            self.replace(spot, node)
            return
        build = self._builds[chain.build]
        assert isinstance(build.step, Place | Swap)
        step = Rewrite(self.op, build.step.volume, spot.path, build.step.slot, content_seal(node), 0, chain.head)
        step.mode_before, step.mtime_before = None if node.mode == old.mode else old.permissions, old.mtime
        if undoable:
            if chain.head not in self._leavings:
                step.slot = self._new_slot(spot)
                self._leavings[chain.head] = step, Leavings(), build.volume
            first, leavings, _ = self._leavings[chain.head]
            size = leavings.size
            step.slot, step.earlier = first.slot, leavings.add(old.data(), node.data())
            step.displaced_bytes = leavings.size - size
        else:
            step.slot = self._new_slot(spot)  # which stays empty

        build.step.own_seal = build.step.own_seal or content_seal(build.node)
        while chain.since:
            chain.since.pop().folded_into = chain.head
        self._fix_mtimes(node)
        self._builds[chain.build] = build._replace(node=node.duplicate())
        self._chains[node] = self._chains.pop(self.tree.remove(spot))
        self.tree.put(spot, node)
        self.steps.append(step)

    def _chain_at(self, spot: Spot) -> Chain | None:
        chain = self._chains.get(spot.node) if spot.node else None
        return chain if chain and self.steps[chain.head].path == spot.path else None

    def _may_fold(self, chain: Chain, spot: Spot, node: Node) -> bool:
        """Content must not come in before its folder has been shut, nor lose the mode that a default ACL gives it."""
        build = self._builds[chain.build]
        if build.nursery and build.node.default_mode and not node.default_mode:
            return False
        return all(self._last_chmod.get(folder, -1) < chain.head for folder in lineage(spot.parent.path))

    def _change_in_place(self, step: Chmod | Append | Truncate, spot: Spot, node: Node) -> None:
        if chain := self._chain_at(spot):
            chain.since.append(step)
        else:
            self._chains.pop(node, None)
        self.steps.append(step)

    def chmod(self, spot: Spot, node: Node, permissions: int, *, implied: bool = False) -> None:
        inode = _inode(node, spot.volume)
        step = Chmod(self.op, self._stage_on(spot), spot.path, node.permissions, permissions, implied, inode)
        self._change_in_place(step, spot, node)
        for name in node.names:
            name.mode, name.default_mode = stat.S_IFMT(name.mode) | permissions, False
        if node.listing:
            node.listing.open_for_change = False
            self._last_chmod[spot.path] = len(self.steps) - 1

    def touch(self, spot: Spot, node: Node, mtime: int) -> None:
        self.steps.append(Touch(self.op, self._stage_on(spot), spot.path, node.mtime or 0, mtime))
        self._chains.pop(node, None)
        for name in node.names:
            name.mtime = mtime

    def append(
        self, spot: Spot, node: Node, data: Content, *, slot: str | None = None, mtime: int | None = None
    ) -> None:
        step = Append(self.op, self._volume_of(spot), spot.path, slot or self._new_slot(spot))
        step.offset, step.mtime_before, step.mtime_after = node.size, node.mtime, mtime
        self._change_in_place(step, spot, node)
        self._keep_ending(step, spot, data, built=slot is None)
        for name in node.names:
            name.tail, name.mtime = name.tail + data, mtime

    def truncate(self, spot: Spot, node: Node, offset: int, mtime: int | None) -> str:
        """Returns the slot of the ending."""
        step = Truncate(self.op, self._volume_of(spot), spot.path, self._new_slot(spot))
        step.offset, step.mtime_before, step.mtime_after = offset, node.mtime, mtime
        step.displaced_bytes = node.size - offset
        self._change_in_place(step, spot, node)
        self._keep_ending(step, spot, node.data(offset), built=True)
        for name in node.names:
            name.tail = name.tail.part(0, max(0, offset - name.length))
            name.length, name.mtime = min(offset, name.length), mtime
        return step.slot

    def _keep_ending(self, step: SlotStep, spot: Spot, data: Content, *, built: bool) -> None:
        ending = new_node(stat.S_IFREG, "", data)
        step.seal = {"": sha256(ending)}
        if built:
            self._builds.append(Build(step, ending, spot.parent.volume, None))

    def _bring(self, step: SlotStep, spot: Spot, node: Node, *, built: bool) -> None:
        if built:
            self._fix_mtimes(node)
            if node.kind == "file":
                self._chains[node] = Chain(len(self.steps), len(self._builds))
            self._builds.append(Build(step, node.duplicate(), spot.parent.volume, self._nursery(spot)))
        else:
            step.seal = seal(node)
        self.tree.put(spot, node)

    def _fix_mtimes(self, top: Node) -> None:
        for _, node in top.walk():
            if node.mtime is None and node.size > HASHED_SIZE:  # its seal will hold its mtime
                node.mtime, self.tree.readings.complete = time.time_ns(), False

    def _rename_folder(self, step: Step, node: Node, source: str, destination: str) -> None:
        """A folder that changes parents has its ".." rewritten, so it must be writable meanwhile."""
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

    def _volume_of(self, spot: Spot) -> int:
        return self._stage_on(spot.parent)

    def _stage_on(self, spot: Spot) -> int:
        volume = spot.volume
        if (index := self._volumes.get(volume)) is None:
            index = self._volumes[volume] = len(self.stages)
            volume.settle_area(spot.path)
            self.tree.mounts.holders.update(lineage(volume.root))  # a subvolume could otherwise be moved
            self.stages.append(Stage(volume.root, f"{volume.area}/{self._id}", volume.native))
        return index

    def _new_slot(self, spot: Spot) -> str:
        self._slot_count += 1
        return f"{self.stages[self._volume_of(spot)].folder}/{self._slot_count}"

    def _nursery(self, spot: Spot) -> str | None:
        """Setgid and a default ACL pass only to entries made inside a folder, or inside one made there."""
        folder = nearest_real_folder(spot)
        if not (folder.mode & stat.S_ISGID or DEFAULT_ACL in self.tree.readings.ask(list_xattrs, folder.origin)):
            return None
        if folder.origin not in self.nurseries:
            volume = self._volume_of(spot)
            self.nurseries[folder.origin] = volume, f"{self.stages[volume].folder}/nursery.{len(self.nurseries)}"
        return self.nurseries[folder.origin][1]


def _inode(node: Node, volume: Volume) -> int:
    """0 where it may not last. overlayfs gives a hard-linked file a new one when it copies it up."""
    lasting = volume.native and not (volume.kind == "overlay" and node.twins)
    return node.info.st_ino if node.real and node.info and lasting else 0


def new_node(kind: int, descent: str, data: Content = NOTHING, permissions: int | None = None) -> Node:
    default = 0o777 if kind == stat.S_IFLNK else (0o777 if kind == stat.S_IFDIR else 0o666) & ~_UMASK
    node = Node("", kind | (default if permissions is None else permissions))
    node.lineage, node.tail, node.default_mode = descent, data, permissions is None
    node.listing = Listing() if kind == stat.S_IFDIR else None
    return node


def lineage_if_appeared(spot: Spot) -> str:
    """For a new entry that may just as well turn up by itself, unless the plan first clears its name."""
    assert spot.parent.node
    return f"{'+' * spot.parent.listing.was_vacated(spot.name)}{spot.parent.node.lineage.rstrip('/')}/{spot.name}"


def missing_parents(spot: Spot) -> list[Spot]:
    """Outermost first."""
    missing: list[Spot] = []
    while not (spot := spot.parent).node:
        missing.insert(0, spot)
    return missing


def nearest_real_folder(spot: Spot) -> Node:
    spot = spot.parent
    while not (spot.node and spot.node.real):
        spot = spot.parent
    return spot.node


def weigh(node: Node) -> int:
    """The space that it takes. A vast file counts without its holes, or a few would overflow the store's sum."""
    if node.listing:
        return sum(weigh(entry) for _, entry in node.walk() if not entry.listing)
    return min(node.size, node.info.st_blocks * 512) if node.size > VAST and node.info else node.size


_UMASK = os.umask(0o077)
os.umask(_UMASK)
