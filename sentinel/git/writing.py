"""Having git bring a scratch repository to a state, and finding the files that this changed."""

import base64
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sentinel.git import snapshots
from sentinel.git.folders import checkout_of, folders_of, part_of
from sentinel.git.running import GitError, nul_ended
from sentinel.git.scratch import Scratch
from sentinel.git.snapshots import Snapshot
from sentinel.git.state import PROGRESS_REFS, STASH, SYMBOLIC, Checkout, Index, State


@dataclass
class Files:
    """Changes to a git folder, in the order in which to make them. Names are relative to it."""

    changes: dict[str, bytes | None] = field(default_factory=dict)  # None removes a file or a folder
    mtimes: dict[str, int] = field(default_factory=dict)  # of the indexes

    def targets(self, folder: Path, before: Snapshot) -> Iterator[dict[str, Any]]:
        """The changes as the targets of a plan. New files get the rights of HEAD.

        A log is appended to. To write it whole could bring back entries that `git gc` has expired meanwhile.
        """
        for name, data in self.changes.items():
            target: dict[str, Any] = {"action": "delete", "path": f"{folder}/{name.rstrip('/')}"}
            if data is not None:
                old = before.files.get(name)
                if old is None:
                    target |= {"action": "create", "mode": f"{before.seen['HEAD'].st_mode & 0o666:o}"}
                elif snapshots.is_log(name) and data.startswith(old):
                    target["action"], data = "append", data.removeprefix(old)
                else:  # the mode counts if git has packed the ref meanwhile
                    target |= {"action": "write", "mode": f"{before.seen[name].st_mode & 0o777:o}"}
                target["content_base64"] = base64.b64encode(data).decode()
                if name in self.mtimes:
                    target["mtime_ns"] = self.mtimes[name]
            yield target


def object_target(folder: Path, name: str, content: Path | bytes) -> dict[str, Any]:
    """The target that adds a file to a folder of objects. Whoever can read the folder can read the file."""
    target = {"action": "create", "path": f"{folder}/{name}", "mode": f"{folder.stat().st_mode & 0o444:o}"}
    if isinstance(content, Path):
        return target | {"content_file": str(content)}
    return target | {"content_base64": base64.b64encode(content).decode()}


def write(scratch: Scratch, old: State, new: State, reason: str) -> None:
    """The scratch repository is in the state `old`. `reason` goes into the reflogs."""
    write_shallow(scratch, new.shallow)
    changed = {name: new.refs.get(name, "") for name, _ in sorted(old.refs.items() ^ new.refs.items())}
    deletions = [f"delete {name}" for name, value in changed.items() if not value]
    updates = [f"update {name} {value}" for name, value in changed.items() if value and SYMBOLIC not in value]
    for commands in filter(None, (deletions, updates)):  # apart, so that `a` can give way to `a/b`
        scratch.lines("update-ref", "--no-deref", "-m", reason, "--stdin", given=commands)
    for name, value in changed.items():
        if value.startswith(SYMBOLIC):
            scratch.git("symbolic-ref", "--", name, value.removeprefix(SYMBOLIC))
    if new.stash != old.stash:
        scratch.git("update-ref", "-d", STASH)
        for commit, when, message in reversed(new.stash):
            arguments = ("update-ref", "--create-reflog", "-m", message or "stash", STASH, commit)
            scratch.git(*arguments, GIT_COMMITTER_DATE=f"@{when}")
    for prefix in old.checkouts.keys() & new.checkouts.keys():
        _write_checkout(scratch, prefix, old.checkouts[prefix], new.checkouts[prefix])


def write_shallow(scratch: Scratch, commits: Collection[str]) -> None:
    """The list of the commits at which a shallow clone's history ends."""
    _put(scratch, "shallow", "".join(f"{commit}\n" for commit in sorted(commits)).encode() or None)


def difference(scratch: Scratch, before: Snapshot) -> Files:
    """Deletions come first. HEAD and the index come last, so that a git that runs meanwhile finds what they name."""
    after = snapshots.take(scratch.git_folder)
    files = Files()
    written = [name for name, data in after.files.items() if before.files.get(name) != data]
    needed = folders_of(after.files)
    for name in sorted(before.seen):
        is_folder = name not in before.files
        # An empty rebase-merge means that a rebase is under way. An empty refs/heads/a is in the way of a branch `a`.
        if is_folder:
            goes = name in after.files or (part_of(name) == "progress" and name not in needed)
        else:
            goes = name not in after.files
        if goes and files.changes.keys().isdisjoint(folders_of([name])):
            files.changes[name] = None
    for name in sorted(written, key=lambda name: (os.path.basename(name) in ("HEAD", "index", "tables.list"), name)):
        if name in files.changes:  # a folder: its name is needed twice
            files.changes = {f"{name}/" if key == name else key: data for key, data in files.changes.items()}
        files.changes[name] = after.files[name]
        if name == f"{checkout_of(name)}index":
            files.mtimes[name] = after.seen[name].st_mtime_ns
    return files


def _write_checkout(scratch: Scratch, prefix: str, old: Checkout, new: Checkout) -> None:
    if new.head != old.head:
        names = [each.head.removeprefix(f"{SYMBOLIC}refs/heads/") for each in (old, new)]
        reason = f"checkout: moving from {names[0]} to {names[1]}"  # `git switch -` reads this
        command = ("symbolic-ref",) if new.branch else ("update-ref", "--no-deref")
        scratch.git(*command, "-m", reason, "HEAD", new.branch or new.commit, checkout=prefix)
    for name in {*old.progress, *new.progress}:
        if not (scratch.is_reftable and name in PROGRESS_REFS):
            _put(scratch, prefix + name, base64.b64decode(new.progress[name]) if name in new.progress else None)
        elif new.text_of(name) != old.text_of(name):
            value = new.text_of(name).strip() or scratch.no_object
            scratch.git("update-ref", "--no-deref", "--", name, value, checkout=prefix)
    if new.index != old.index:
        file = scratch.git_folder / prefix / "index"
        written = file.stat().st_mtime_ns if file.exists() else None
        _write_index(scratch, prefix, old.index, new.index)
        # With a later time, git would trust an entry whose file was edited in the second in which it was staged.
        if written:
            os.utime(file, ns=(written, written))


def _write_index(scratch: Scratch, prefix: str, old: Index, new: Index) -> None:
    paths = sorted({path for path, _ in old.items() ^ new.items()})
    lines = [f"0 {scratch.no_object}\t{path}" for path in paths]
    flagged = defaultdict(list)
    for path in filter(new.__contains__, paths):
        for entry in new[path].split(","):
            mode, blob, stage, *flags = entry.split(" ")
            if "intent-to-add" not in flags:
                lines.append(f"{mode} {blob} {stage}\t{path}")
            for flag in flags:
                flagged[flag].append(path)
    scratch.git("update-index", "-z", "--index-info", checkout=prefix, stdin=nul_ended(lines))
    if intended := flagged.pop("intent-to-add", None):
        for path in intended:
            if os.path.isabs(path) or ".." in path.split("/"):
                raise GitError("its index names a file outside the work tree")
            (scratch.work_tree / path).parent.mkdir(parents=True, exist_ok=True)
            (scratch.work_tree / path).touch()
        arguments = ("--literal-pathspecs", "add", "-N", "-f", "--pathspec-from-file=-", "--pathspec-file-nul")
        scratch.git(*arguments, checkout=prefix, stdin=nul_ended(intended))
    for flag, some in flagged.items():
        scratch.git("update-index", f"--{flag}", "-z", "--stdin", checkout=prefix, stdin=nul_ended(some))


def _put(scratch: Scratch, name: str, data: bytes | None) -> None:
    if data is None:
        (scratch.git_folder / name).unlink(missing_ok=True)
    else:
        scratch.put(name, data)
