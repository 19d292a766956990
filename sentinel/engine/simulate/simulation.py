"""The state of a simulation, and what its actions have in common."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from sentinel.engine.nodes import Entries, Node
from sentinel.engine.seals import sha256
from sentinel.engine.simulate import checks
from sentinel.engine.simulate.effects import Effect, Judge, Request, Use
from sentinel.engine.simulate.lookalikes import Lookalikes, spelled_out
from sentinel.engine.simulate.reversal import Reversal
from sentinel.engine.simulate.script import Script, missing_parents
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.simulate.work import Work
from sentinel.protocol.errors import Conflict, NotPermitted, OverLimit
from sentinel.protocol.text import show_path

MAY_APPEAR = "absent"  # the kind of a file to append to that is not there yet
MOST_REPEATED_COPIES = 50_000  # entries; each takes about 1 KiB of memory


class Simulation:
    """Operations run against a simulated tree. One that cannot run is noted and leaves the tree as it was.

    With `briefed`, an operation can run only if it does what it was briefed to do. Permissions are then left
    to the kernel: lacking one is a failure to roll back from, not a reason to call the plan stale.
    """

    def __init__(self, script: Script, judge: Judge, briefed: Sequence[Effect] | None = None) -> None:
        self.script = script
        self.effects: dict[int, Effect] = {}
        self.conflicts: dict[int, str] = {}
        self.forbidden: dict[int, str] = {}
        self.last_write: dict[str, int] = {}  # by identity: the operation that gave a file all its content
        # By the first name of a hard-linked file: the operation that replaced one name, and how many others remain.
        self.left_behind: dict[Node, tuple[int, int]] = {}
        self.reversal = Reversal()
        self.check_access = briefed is None
        self.judge = judge
        self._witnesses: list[tuple[int, list[Node]]] = []
        self._to_destroy: list[tuple[int, str, Node]] = []
        self._destroyed: list[tuple[str, int]] = []
        self._lookalikes = Lookalikes(script.tree)
        self._copied = 0
        self._briefed = briefed
        self._briefed_parents = {parent for effect in briefed or () for parent in effect.parents}
        for path in judge.own_paths:  # a bind mount shares their folders' listings, which keep the first origin
            script.tree.resolve(path)
        script.tree.readings.forget_files()  # the logs change all the time, and are no target
        script.tree.hide(judge.hidden)

    def attempt(self, index: int, request: Request[Any], action: Callable[["Simulation", Any], None]) -> None:
        self.script.op, self.script.umask = index, request.fields.get("umask")
        try:
            if request.by_claw or request.fields["action"] != "undo":  # an undo is judged by its paths alone
                self.judge.admit_action(request.fields["action"])
            action(self, request)
        except NotPermitted as refusal:
            self.forbidden[index] = refusal.message
        except checks.Missing as missing:
            self.conflicts[index] = missing.message + self._offer(missing.dentry)
        except Conflict as conflict:
            self.conflicts[index] = conflict.message
        except OSError as error:
            self.conflicts[index] = (
                f"cannot read {show_path(error.filename or request.fields['path'])}: {error.strerror}"
            )

    def _offer(self, missing: Dentry) -> str:
        for path in self._lookalikes.of(missing):
            with suppress(NotPermitted):
                self.judge.admit_path(path, "adjust")
                return f'; did you mean "{spelled_out(path)}"?'
        return ""

    def raise_problems(self) -> None:
        if self.forbidden:
            raise NotPermitted.about(self.forbidden)
        if self.conflicts:
            raise Conflict.about(self.conflicts)

    @property
    def repeatable(self) -> bool:
        """Whether its readings cover all that it rests on. The texts that a merge reads lie outside the tree."""
        return self.script.tree.readings.repeatable and not self.reversal.texts

    def work(self) -> Work:
        script = self.script
        staging = script.builds, script.build_folders, script.detour_name, script.not_before
        return Work(script.stages, script.steps, *staging, self._witnesses, self._to_destroy, self._destroyed)

    # For actions, in the order in which they need them

    def locate(self, path: str, use: Use, *, follow: bool = False) -> Dentry:
        dentry = self.locate_again(path, use, follow=follow)
        folder = dentry.parent
        while not folder.node:
            folder = folder.parent
        if (listing := folder.node.listing) and listing.origin and listing.origin != folder.path:
            self.judge.protect_own(listing.origin.rstrip("/") + dentry.path[len(folder.path) :], use)
        if dentry.node and not dentry.node.listing and checks.names_a_folder(path):
            raise Conflict(
                f'{show_path(dentry.path)} is a {dentry.node.kind}, but a path that ends in "/" names a folder'
            )
        return dentry

    def locate_again(self, path: str, use: Use, *, follow: bool = False) -> Dentry:
        """Resolve and judge a path for an undo, whose folders may come out of Sentinel's own."""
        dentry = self.script.tree.resolve(path, follow=follow)
        self.judge.admit_path(dentry.path, use)
        return dentry

    def judge_inside(self, node: Node, *dentries: Dentry) -> None:
        if node.listing and self.judge.looks_inside:
            for suffix, _ in node.walk():
                for dentry in dentries:
                    self.judge.admit_inside(dentry.path + suffix)

    def admit_reading(self, file: Node) -> None:
        """Call this before a file's content shapes the answer. A file is judged by where it really lies."""
        if file.length:
            self.judge.admit_reading(file.origin)

    def expect(self, dentry: Dentry, request: Request[Any]) -> None:
        if expected := request.fields.get("expect_sha256"):
            self.admit_reading(file := checks.existing(dentry, "file"))
            if sha256(file) != expected:
                raise Conflict(f"{show_path(dentry.path)} has changed since it was read: expect_sha256 does not match")

    def count_copied(self, entries: int) -> None:
        """Refuse a plan whose copies multiply, as when each doubles a folder. Any real entry can be copied once."""
        self._copied += entries
        if self._briefed is None and self._copied > self.script.tree.readings.entry_count + MOST_REPEATED_COPIES:
            raise OverLimit(
                f"target {self.script.op}: the plan copies the same entries over and over, more than "
                f"{MOST_REPEATED_COPIES:,} in all; split it into several plans"
            )

    def prepare_to_fill(self, dentry: Dentry) -> Sequence[str]:
        """Check that something can be put there. Returns the parents that are missing."""
        checks.open_parent(dentry, check_access=self.check_access)
        checks.nameable(dentry)
        return () if dentry.parent.node else [folder.path for folder in missing_parents(dentry)]

    def prepare_to_vacate(self, dentry: Dentry) -> Node:
        node = checks.existing(dentry)
        checks.not_a_mount(dentry, self.script.tree)
        checks.open_parent(dentry, check_access=self.check_access)
        return node

    def witness(self, entries: Entries) -> None:
        """Have these entries checked once more, after staging and just before the first step."""
        real = [node for _, node in entries if node.info and (node.real or node.length)]
        self._witnesses.append((self.script.op, real))

    def note_destruction(self, dentry: Dentry, node: Node) -> None:
        """Note an entry that an irreversible operation destroys, so that the trail gets it first."""
        self.destroys(dentry, entries := node.duplicate().walk())
        for suffix, entry in entries:
            if entry.kind == "file":
                next(entry.chunks(), None)  # the trail will need to read it
            self._to_destroy.append((self.script.op, dentry.path + suffix, entry))

    def destroys(self, dentry: Dentry, entries: Entries) -> None:
        root = dentry.parent.volume.root
        self._destroyed += [(root, node.info.st_ino) for _, node in entries if node.info and node.kind == "file"]

    def declare(self, effect: Effect) -> None:
        """Record an operation's effect, if it is what was briefed. After this, the action changes the tree and cannot
        fail.
        """
        if self._briefed is not None:
            briefed = self._briefed[self.script.op]
            if effect == briefed and not effect.parents:
                effect = briefed  # a large plan has room for only one of each
            else:
                self._compare(effect, briefed)
        self.effects[self.script.op] = effect

    def _compare(self, effect: Effect, briefed: Effect) -> None:
        for now, then in ((effect.path, briefed.path), (effect.destination, briefed.destination)):
            if now and then and now != then:
                raise Conflict(f"{show_path(then)} now leads to {show_path(now)}")
        for parent in effect.parents:
            if parent not in self._briefed_parents:
                raise Conflict(f"the folder {show_path(parent)} is not there")
        if effect.fingerprint.partition("|")[0] != briefed.fingerprint.partition("|")[0]:
            raise Conflict(f"{show_path(effect.destination or effect.path)} now lies on another filesystem")
        if effect.mode and briefed.mode_before and effect.mode_before is not None:
            closed_since = briefed.mode_before & ~effect.mode_before & 0o077
            if effect.mode & closed_since:
                raise Conflict(f"{show_path(effect.path)} has been made more private since the briefing")
        if effect.differs_from(briefed) and briefed.kind != MAY_APPEAR:
            both = effect.destination and (effect.replaces or briefed.replaces)
            paths = " or ".join(map(show_path, [effect.path, effect.destination or ""] if both else [effect.path]))
            raise Conflict(f"{paths} is not as it was in the briefing")
