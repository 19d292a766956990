"""A throwaway repository for git to work on. It has a snapshot's files, our own config, and borrowed objects."""

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sentinel.git import running
from sentinel.git.folders import checkout_of, part_of
from sentinel.git.snapshots import Snapshot

# A commit graph or a bitmap could tell git of a history that the objects do not hold. An index is written
# whole, so that it depends on no other file.
_CONFIG = """[core]
repositoryformatversion = 1
logAllRefUpdates = true
commitGraph = false
multiPackIndex = false
fsync = none
splitIndex = false
[pack]
useBitmaps = false
[extensions]
"""


class Objects(NamedTuple):
    """A folder of objects. Git sees all of `root`, which no command can swap for a link."""

    root: Path
    inside: str = ""  # only a draft's have this

    @property
    def path(self) -> Path:
        return self.root / self.inside


class Scratch:
    def __init__(self, folder: Path, snapshot: Snapshot, borrowed: Sequence[Objects]) -> None:
        self.folder = folder
        self.git_folder = folder / "git"
        self.work_tree = folder / "tree"
        self.objects = self.git_folder / "objects"
        self.borrowed = list(borrowed)
        self._reads_a_draft = any(each.inside for each in borrowed)
        self.is_reftable = "refstorage" in snapshot.formats
        self.no_object = "0" * (64 if "objectformat" in snapshot.formats else 40)
        for each in (self.work_tree, self.objects / "pack", self.git_folder / "refs"):
            each.mkdir(parents=True)
        formats = "".join(f"{key} = {value}\n" for key, value in snapshot.formats.items())
        self.put("config", (_CONFIG + formats).encode())
        for name in snapshot.files:
            self.copy(snapshot, name)
        for checkout in checkouts(snapshot):
            if checkout:
                self.put(f"{checkout}commondir", b"../..\n")

    def put(self, name: str, data: bytes) -> None:
        (self.git_folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.git_folder / name).write_bytes(data)

    def copy(self, snapshot: Snapshot, name: str) -> None:
        """An index keeps its time, by which git knows the entries whose own times it cannot trust."""
        self.put(name, snapshot.files[name])
        if part_of(name) == "index" and (info := snapshot.seen.get(name)):
            os.utime(self.git_folder / name, ns=(info.st_mtime_ns, info.st_mtime_ns))

    def git(
        self,
        *arguments: str,
        checkout: str = "",
        stdin: bytes = b"",
        codes: Collection[int] = (0,),
        top: Path | None = None,
        seconds: float = 900,
        **variables: str,
    ) -> bytes:
        """With `top`, git can read that work tree. Otherwise it has an empty one."""
        quoted = (str(each.path).replace("\\", "\\\\").replace('"', '\\"') for each in self.borrowed)
        places = {
            "GIT_DIR": str(self.git_folder / checkout),
            "GIT_WORK_TREE": str(top or self.work_tree),
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": ":".join(f'"{path}"' for path in quoted),
        }
        return running.run(
            arguments,
            readable=[*(each.root for each in self.borrowed), top or self.work_tree],
            writable=self.folder,
            cwd=top or self.work_tree,
            variables=places | variables,
            stdin=stdin,
            codes=codes,
            seconds=seconds,
            reads_a_draft=self._reads_a_draft,
        )

    def lines(self, *arguments: str, given: Collection[str] = (), checkout: str = "") -> list[str]:
        """Run a command that reads and writes lines."""
        stdin = os.fsencode("".join(f"{line}\n" for line in given))
        return os.fsdecode(self.git(*arguments, stdin=stdin, checkout=checkout)).split("\n")[:-1]


@contextmanager
def scratch(snapshot: Snapshot, borrowed: Sequence[Objects] = (), beside: Path | None = None) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="sentinel-git-", dir=beside) as folder:
        yield Scratch(Path(folder).resolve(), snapshot, borrowed)


def checkouts(snapshot: Snapshot) -> list[str]:
    return sorted(checkout_of(name) for name in snapshot.files if name == f"{checkout_of(name)}HEAD")
