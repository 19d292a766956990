"""What a draft would do to your files as they are now: the merge, its plan, and all that it leaves out."""

import hashlib
import os
import stat
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sentinel.merge.diff import FilePair, Side
from sentinel.merge.entries import Entry, is_within
from sentinel.merge.trees import Merge
from sentinel.protocol.plan import DraftReport, Loss
from sentinel.protocol.text import show_path
from sentinel.protocol.writers import writers
from sentinel_client.drafts import files, scratch
from sentinel_client.drafts.actions import Actions
from sentinel_client.drafts.comparison import Comparison
from sentinel_client.drafts.contents import Content, merge_contents
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.repositories import Choices
from sentinel_client.sandbox.removing import remove_tree

_LARGEST_REMEMBERED = 64 << 20
_NOT_HASHED = ("content_base64", "content_file", "written_ns")
_KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Landing:
    """Merges a draft into your files, and makes the plan for that.

    The paths in `without` are left out by the person's choice, and those in `refused` because the daemon would not take
    them. With `force`, the draft wins each conflict.
    """

    def __init__(
        self,
        comparison: Comparison,
        *,
        force: bool = False,
        without: Collection[str] = (),
        refused: Mapping[str, Loss] = {},
    ) -> None:
        self._comparison, self._force = comparison, force
        self.repositories = comparison.draft.repositories()
        changed = {*comparison.in_draft, *comparison.gone, *comparison.whiteouts}
        choices = Choices(comparison.moved, without, refused, force, comparison.is_running)
        self.git = self.repositories.propose(changed, choices)
        comparison.read_trees(self.git, "real")
        self.unmatched = [path for path in without if not any(is_within(each, path) for each in changed)]
        for path, why in refused.items():
            comparison.lose(path, why)
        if not force:
            for path in comparison.half_written & comparison.drafted.tree.keys():
                comparison.lose(path, "half_written")
        self._leave = {*comparison.leave, *without, *self.git.stay_out}
        self.in_use: dict[str, str] = {}
        self._merge()
        if in_use := self._open_outside():
            self.in_use = in_use
            if not force:
                self._leave.update(in_use)
                self._merge()
        self.conflicts = sorted({*self.merge.conflicts, *self.in_use})
        self.lost = {why: sorted(set(paths)) for why, paths in comparison.lost.items()}
        if self.actions.undated:
            self.lost["time"] = self.actions.undated
        self.is_narrowed = bool(without)
        self.is_whole = not (self.is_narrowed or self.leaves_work_out or comparison.is_running)
        self.remarks = [*self.git.remarks, *_about_scratch(comparison)]
        self._remember_bases()

    def _merge(self) -> None:
        trees = self._comparison.before, self._comparison.drafted, self._comparison.real
        self.merge = Merge(*trees, merge_contents, leave=self._leave, force=self._force)
        self.actions = Actions(self._comparison, self.merge, {*self.in_use, *self._comparison.leave})

    def _replaced(self) -> Iterator[Found]:
        for key in self.actions.replaced:
            if found := self._comparison.in_real.get(self.merge.now[key].path):
                yield found

    def _open_outside(self) -> dict[str, str]:
        """Return the files to be replaced that a program outside has open for writing, each with that program."""
        replaced = [found for found in self._replaced() if stat.S_ISREG(found.info.st_mode)]
        held = writers({found.info.st_ino for found in replaced}) if replaced else {}
        return {path: held[info.st_dev, info.st_ino] for path, info in replaced if (info.st_dev, info.st_ino) in held}

    def _remember_bases(self) -> None:
        """Keep the old text of each file that the draft has changed, since you may edit the real one next."""
        base = self._comparison.base
        for key, wanted in self.merge.wanted.items():
            recorded, before = base.entries.get(key), self.merge.base.get(key)
            content = before.entry.content if before else None
            if (
                recorded
                and not recorded.digest
                and isinstance(content, Content)
                and wanted.entry.content is not content
            ):
                content.keep(base.texts)
                if content.size <= _LARGEST_REMEMBERED and content.digest():
                    base.entries[key] = base.with_content(recorded, content)
                    base.is_saved = False

    @property
    def leaves_work_out(self) -> bool:
        """Whether work is left out other than by the person's choice. A socket does not count as work."""
        drafted = self._comparison.drafted.tree
        lost = (path for paths in self.lost.values() for path in paths)
        is_lost = any(path not in drafted or drafted[path].kind != stat.S_IFSOCK for path in lost)
        return is_lost or self.git.left_out or bool(self.conflicts and not self._force)

    @property
    def count(self) -> int:
        return len(self.actions.targets) + len(self.git.targets)

    def targets(self) -> list[dict[str, Any]]:
        """Return the plan's targets. A file that may change or be locked before it is sent is copied to the outbox."""
        outbox = self._comparison.draft.folder / "outbox"
        remove_tree(outbox)
        targets = self.actions.targets
        for number, content in self.actions.contents.items():
            if isinstance(content, bytes):
                targets[number]["content_base64"] = b64encode(content).decode()
            elif self._comparison.is_steady and len(os.fsencode(content.source)) <= files.LONGEST_PATH:
                targets[number]["content_file"] = content.source
            else:
                outbox.mkdir(exist_ok=True)
                files.copy_file(content, copy := f"{outbox}/{number}")
                targets[number]["content_file"] = copy
        return [*targets, *map(dict, self.git.targets)]

    def expected(self) -> list[tuple[str, int, int]]:
        """Return the path, inode and change time of each real entry that the plan replaces."""
        replaced = [(path, info.st_ino, info.st_ctime_ns) for path, info in self._replaced()]
        return replaced + self.git.expect

    def hashes(self) -> list[str]:
        """Return a hash of each target, to tell new ones from old. A sync alters it only if it merges that file."""
        changes: list[object] = []
        for key, target in zip(self.actions.keys, self.actions.targets, strict=True):
            content = self.merge.wanted[key].entry.content if key in self.merge.wanted else None
            digest = content.digest() if isinstance(content, Content) else content
            changes.append((digest, [field for field in target.items() if field[0] not in _NOT_HASHED]))
        changes += self.git.changes()
        return [hashlib.sha256(ascii(change).encode()).hexdigest()[:16] for change in changes]

    def path_of(self, number: int) -> str:
        """Return the path by which the target of that number can be left out."""
        if number >= len(self.actions.keys):
            return str(self.git.targets[number - len(self.actions.keys)]["path"])
        key = self.actions.keys[number]
        return (self.merge.wanted.get(key) or self.merge.now[key]).path

    def report(self) -> DraftReport:
        draft, record = self._comparison.draft, self._comparison.draft.record
        paths = {result.key: path for path, result in self.merge.tree.items()}
        report = DraftReport(
            commands=record.commands,
            name=draft.name,
            cwd=record.cwd,
            folders=record.folders,
            synced_ns=[record.began_ns, *record.synced_ns],
            search_path=[folder for folder in os.get_exec_path() if os.path.isabs(folder)],
            damaged=record.damaged,
            merged=sorted(paths[key] for key in self.merge.merged if key in paths and key in self.actions.replaced),
            lost=self.lost,
            still_running=record.still_running,
            claws_own=record.claws_own,
            network=record.network,
            repositories=self.git.reports,
        )
        if self._force:
            report["overridden"] = self.conflicts
        else:
            report["conflicts"] = [path for path in self.conflicts if path not in self.in_use]
            report["in_use"] = self.in_use
        if not self._comparison.is_running:
            report["unfinished"] = record.exit_code is None or record.exit_code > 128
            if record.exit_code:
                report["exit_code"] = record.exit_code
        if record.proposals:
            report["follows"] = record.proposals[-1]
        return report

    def pairs(self, paths: Collection[str] = ()) -> list[FilePair]:
        """Return each changed entry before and after, for a diff. With `paths`, only those at or inside them count."""
        found = []
        kept = {result.key: (path, result.entry) for path, result in self.merge.tree.items()}
        for key in {**self.merge.now, **kept}:
            now, after = self.merge.now.get(key), kept.get(key)
            sides = [(now.path, now.entry) if now else None, after]
            names = [side[0] for side in sides if side]
            is_same = bool(now and after and now.entry.content == after[1].content)
            if is_same and now and after and (now.path, now.entry.mode) == (after[0], after[1].mode):
                continue
            if not paths or any(is_within(name, path) for name in names for path in paths):
                old, new = (self._side(*side, read=not is_same) if side else None for side in sides)
                found.append((names[-1], FilePair(old, new, is_same)))
        return [pair for _, pair in sorted(found, key=lambda each: (each[0], each[1].new is not None))]

    def _side(self, path: str, entry: Entry, *, read: bool) -> Side:
        kind, content = _KINDS.get(entry.kind, "file"), entry.content
        if isinstance(content, str):
            return Side(path, kind, entry.mode, entry.size, lambda: os.fsencode(content))
        if not isinstance(content, Content):
            return Side(path, kind, entry.mode)
        if read and not self._comparison.is_steady and content.size <= _LARGEST_REMEMBERED:
            content.data = content.read()
        return Side(path, kind, entry.mode, content.size, content.read)


def _about_scratch(comparison: Comparison) -> Iterator[str]:
    """Yield a remark for each scratch place in which something was deleted, since that does not land."""
    if comparison.deleted_in_scratch:
        for place in sorted(scratch.places_in_home()):
            if any(is_within(path, place) for path in comparison.deleted_in_scratch):
                yield f"{show_path(place)} is scratch, so what was deleted in it stays. --in makes it real."
