"""Bringing objects from one repository to another.

No file of the source's is copied. Git packs the objects that the target lacks and unpacks them again, which computes
each name from its content. So a draft cannot pass off one object as another, and its repacking stays behind.
"""

import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sentinel.git import snapshots
from sentinel.git.commits import Graph
from sentinel.git.folders import part_of, with_folders
from sentinel.git.running import GitError
from sentinel.git.scratch import Objects, Scratch

_MOST_LOOSE, _LARGEST_LOOSE = 100, 32 << 20  # objects, as in git's fetch.unpackLimit, and their bytes
_ID = re.compile(r"[0-9a-f]{40,64}")


@dataclass
class Wanted:
    """What the result refers to."""

    tips: set[str]  # with all that they lead to
    had: set[str]  # the target's tips, whose history it has
    indexes: list[str] = field(default_factory=list)  # the checkouts whose index changes
    if_there: set[str] = field(default_factory=set)  # as tips, but the source may lack them too
    loose: set[str] = field(default_factory=set)  # objects that the source wrote, whether or not anything uses them
    staged: set[str] = field(default_factory=set)  # what the target's indexes name, and it therefore has


def listing(objects: Objects, among: Collection[str] | None = None) -> dict[str, os.stat_result]:
    """The files that hold objects, by their names in the folder. Raises GitError at a link or a special file."""
    found, ways = {}, with_folders(among or ())
    with suppress(FileNotFoundError), snapshots.opened(*objects) as folder:
        for name, info, _ in snapshots.walk(folder, lambda name: among is None or name in ways):
            if stat.S_ISREG(info.st_mode):
                if part_of(f"objects/{name}") == "objects":
                    found[name] = info
            elif not (stat.S_ISDIR(info.st_mode) or stat.S_ISCHR(info.st_mode)):  # an overlay's whiteout is a device
                raise GitError(f"objects/{name} is a link or a special file")
    return found


def held_in(scratch: Scratch, objects: Objects, names: Collection[str]) -> Iterator[str]:
    """The ids of the objects in some of those files."""
    for name in names:
        if _ID.fullmatch(loose := name.replace("/", "")):
            yield loose
        elif name.endswith(".idx"):
            with snapshots.opened(objects.root, os.path.join(objects.inside, "pack")) as folder:
                index = snapshots.read(folder, name)
            yield from _ID.findall(scratch.git("show-index", stdin=index).decode())


def reachable(scratch: Scratch, wanted: Wanted, *, partial: bool) -> set[str]:
    """What the tips lead to, as far as the commits that the target had, and what the indexes name.

    Raises GitError if an object is missing, as only a partial clone's may be.
    """
    options = ["--objects", "--no-object-names", *(["--missing=allow-any"] if partial else [])]
    options += ["--single-worktree", "--boundary", "--stdin"]
    reached, given = set(wanted.tips), [*wanted.tips, *(f"^{tip}" for tip in wanted.had)]
    if wanted.indexes:
        options.append("--indexed-objects")
    for prefix in wanted.indexes or [""]:
        reached.update(line.lstrip("-") for line in scratch.lines("rev-list", *options, given=given, checkout=prefix))
    return reached


def transfer(
    scratch: Scratch, wanted: Wanted, source: Objects, target: Sequence[Objects], keep: Path
) -> tuple[dict[str, Path], set[str]]:
    """Returns the new files, which are put in `keep`, and the target's own objects that the result rests on.

    The scratch repository borrows from both sides at first. Afterwards it has only what the target will have.
    """
    graph, both = Graph(scratch), scratch.borrowed
    promised = bool(_promisors(source) - _promisors(target[0]))
    partial = promised or is_partial(target)
    wanted.tips |= graph.present(wanted.if_there).keys()
    reached = reachable(scratch, wanted, partial=partial) - wanted.staged
    # The blobs that the merge of the index wrote are the source's from here on.
    merged = scratch.objects.rename(scratch.folder / "merged")
    (scratch.objects / "pack").mkdir(parents=True)
    scratch.borrowed = list(target)
    has = graph.present(reached | wanted.loose).keys()
    scratch.borrowed = [*both, Objects(merged)]
    missing = (reached | wanted.loose) - has
    if partial or not missing <= reached:  # the source may lack some of these too
        missing = set(graph.present(missing))
    if missing:
        name = scratch.lines("pack-objects", "-q", "--delta-base-offset", str(scratch.folder / "new"), given=missing)[0]
        scratch.borrowed = list(target)
        _take_in(scratch, name, loose=len(missing) < _MOST_LOOSE and not promised)
        if promised:
            (scratch.objects / f"pack/pack-{name}.promisor").touch()
    scratch.borrowed = [*target, Objects(keep)]
    shutil.move(scratch.objects, keep)
    (scratch.objects / "pack").mkdir(parents=True)
    if missing:
        reachable(scratch, wanted, partial=partial)
    # A pack comes before its index, by which git finds it.
    names = sorted(listing(Objects(keep)), key=lambda name: (name.endswith(".idx"), name))
    return {name: keep / name for name in names}, reached & has


def _take_in(scratch: Scratch, name: str, *, loose: bool) -> None:
    pack = scratch.folder / f"new-{name}.pack"
    if loose and pack.stat().st_size < _LARGEST_LOOSE:
        scratch.git("unpack-objects", "-q", stdin=pack.read_bytes())
    else:
        scratch.git("index-pack", str(pack.rename(scratch.objects / f"pack/pack-{name}.pack")))


def copy(objects: Objects, name: str, keep: Path) -> Path:
    """Copy one file of objects as it is. This is only done where git is not installed."""
    (keep / name).parent.mkdir(parents=True, exist_ok=True)
    with snapshots.opened(objects.root, os.path.dirname(os.path.join(objects.inside, name))) as folder:
        (keep / name).write_bytes(snapshots.read(folder, name))
    return keep / name


def is_partial(folders: Sequence[Objects]) -> bool:
    """Whether it is a partial clone, which fetches the objects that it lacks when it needs them."""
    return any(map(_promisors, folders))


def _promisors(objects: Objects) -> set[str]:
    return {file.name for file in (objects.path / "pack").glob("*.promisor")}
