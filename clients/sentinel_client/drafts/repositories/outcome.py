"""What the merge of trees is told about the repositories, in either direction."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sentinel.git import snapshots, wording
from sentinel.git.carrying import Carried
from sentinel.git.folders import checkout_of, object_folders, part_of
from sentinel.git.running import GitError
from sentinel.git.state import Index
from sentinel.merge.entries import ancestors
from sentinel.protocol.repositories import RepositoryReport

Locate = Callable[[Path], tuple[Path, str]]  # where one side has a path: a trusted root, and the name below it


@dataclass
class Outcome:
    stay_out: set[str] = field(default_factory=set)  # such as the files of commits that the checkout does not follow
    take: set[str] = field(default_factory=set)  # for these and all inside them, the receiving side is the base
    committed: dict[str, bytes] = field(default_factory=dict)  # texts that both sides' commits have since the base
    deleted: set[str] = field(default_factory=set)  # by the draft. No new git folder is to be made out of their files.
    remarks: list[str] = field(default_factory=list)
    rules: dict[str, Callable[[str], bool]] = field(default_factory=dict)  # by folder: which of its names are owned

    def owns(self, path: str) -> bool:
        """Whether the merge of trees must leave a path alone."""
        folder = next((each for each in ancestors(path) if each in self.rules), None) if self.rules else None
        return bool(folder and self.rules[folder](path[len(folder) + 1 :]))

    def own_all(self, folder: Path) -> None:
        self.rules[str(folder)] = lambda name: True

    def own_gits_files(self, folder: Path) -> None:
        """The config and the hooks remain ordinary files."""
        self.rules[str(folder)] = lambda name: part_of(name) != "other"

    def follow(self, folder: Path, carried: Carried, receiver: Locate) -> None:
        """Make the merge of trees agree with what was carried from one repository to the other."""
        whole, held = carried.whole, carried.held

        def owns(name: str) -> bool:
            prefix = checkout_of(f"{name}/")
            if prefix in held:
                return True
            return part_of(name) == "temporary" if prefix in whole else part_of(name) != "other"

        self.rules[str(folder)] = owns
        self.take.update(str(folder / prefix) for prefix in whole)
        if held and not whole:
            self.stay_out.add(f"{folder}/worktrees")
        self.stay_out.update(str(top) for prefix, top in carried.tops.items() if prefix in carried.unremoved)
        if (elsewhere := object_folders(folder)[0]) != folder / "objects":
            self.own_all(elsewhere)
        self.stay_out.update(path for path, _ in by_path(carried, carried.stay_out))
        for path, entry in by_path(carried, carried.superseded):
            # A commit says nothing of the work that waits in a folder, such as a submodule's.
            if holds(receiver, path, entry) and not os.path.isdir(os.path.join(*receiver(Path(path)))):
                self.take.add(path)
            elif entry in carried.texts:
                self.committed[path] = carried.texts[entry]

    def why_it_stays(self, top: Path | None) -> str | None:
        """A submodule whose files stay as they are must keep its HEAD and its index too."""
        if top and not self.stay_out.isdisjoint([str(top), *ancestors(str(top))]):
            return "the files of its work tree stay out"
        return None

    def remark(self, report: RepositoryReport, lines: Iterable[str]) -> None:
        self.remarks += (f"Git, in {wording.place(report)}: {line}" for line in lines)


def by_path(carried: Carried, entries: Mapping[str, Index]) -> Iterator[tuple[str, str]]:
    """From each checkout's entries to the paths in its work tree."""
    for prefix, some in entries.items():
        if top := carried.tops.get(prefix):
            yield from ((f"{top}/{name}", entry) for name, entry in some.items() if ".." not in name.split("/"))


def holds(side: Locate, path: str, entry: str) -> bool:
    """Whether a file is just what an entry of a commit says. An empty entry says that there is none."""
    root, inside = side(Path(path))
    above, name = os.path.split(inside)
    try:
        with snapshots.opened(root, above) as folder:
            mode = os.lstat(name, dir_fd=folder).st_mode
            if stat.S_ISLNK(mode):
                data = os.fsencode(os.readlink(name, dir_fd=folder))
            elif stat.S_ISREG(mode):
                data = snapshots.read(folder, name)
            else:  # a whiteout, or a submodule
                return not entry or entry.startswith("160000")
    except (FileNotFoundError, NotADirectoryError):
        return not entry
    except (OSError, GitError):
        return False
    blob = b"blob %d\0%b" % (len(data), data)
    return any(f" {digest(blob).hexdigest()} " in entry for digest in (hashlib.sha1, hashlib.sha256))
