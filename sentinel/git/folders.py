"""Where git keeps a repository, and what each file in it is for. This reads a few small files, and never runs git."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal, cast

Part = Literal[
    "objects",
    "refs",  # with their logs, the stash, HEAD and the list of shallow commits
    "index",
    "progress",  # of a merge, rebase or bisection that is under way
    "note",  # what the last command left for the next, such as ORIG_HEAD
    "housekeeping",  # what git rebuilds
    "temporary",
    "other",  # the config, hooks and all else. These are ordinary files.
]
LINKED: tuple[Part, ...] = ("refs", "index", "progress")  # these change together or not at all
STATE: tuple[Part, ...] = (*LINKED, "note")

_CHECKOUT = r"(?:worktrees/[^/]+/)?"
_PARTS: dict[Part, str] = {
    "temporary": r"(?!hooks/|modules/|lfs/|annex/).*\.lock|objects/(?:.*/)?\.?tmp[_-].*|gc\.pid|packed-refs\.new"
    rf"|{_CHECKOUT}(?:index\.stash\.\d+|sharedindex_\w+|fsmonitor--daemon.*)",
    "objects": r"objects(?:/[0-9a-f]{2}(?:/[0-9a-f]+)?|/pack(?:/[^/]+\.(?:pack|idx|promisor))?)?",
    "housekeeping": r"objects/.*|info(?:/refs)?|gc\.log",
    "refs": rf"packed-refs|shallow|{_CHECKOUT}(?:HEAD|(?:refs|logs|reftable)(?:/.*)?)",
    "index": rf"{_CHECKOUT}(?:index|sharedindex\.[0-9a-f]+)",
    "note": rf"{_CHECKOUT}(?:ORIG_HEAD|FETCH_HEAD|AUTO_MERGE|REBASE_HEAD|MERGE_RR|[A-Z]+_EDITMSG)",
    "progress": rf"{_CHECKOUT}(?:MERGE_(?:HEAD|MSG|MODE|AUTOSTASH)|SQUASH_MSG|CHERRY_PICK_HEAD|REVERT_HEAD"
    r"|BISECT_[A-Z_]+|(?:rebase-merge|rebase-apply|sequencer)(?:/.*)?)",
}
_PART = re.compile("|".join(f"(?P<{part}>{pattern})" for part, pattern in _PARTS.items()), re.DOTALL)
_FOLDERS = r"objects|refs|reftable|logs|info|worktrees|rebase-\w+|sequencer"
_START_OF_NAME = re.compile(rf"/(?=(?:{_FOLDERS})/|[^/]+\Z)")
_MOST_ALTERNATES = 16


def part_of(name: str) -> Part:
    """`name` is relative to the git folder."""
    found = _PART.fullmatch(name)
    return cast(Part, found.lastgroup) if found else "other"


def checkout_of(name: str) -> str:
    """The prefix of the files that belong to one work tree: "" for the main one, "worktrees/ID/" for a linked one."""
    found = re.match(r"worktrees/[^/]+/", name)
    return found[0] if found else ""


def holder_of(path: str) -> tuple[str, str] | None:
    """The git folder that a path lies in, and its name there. One that is not called .git must be on the disk."""
    above, _, last = path.rpartition("/")
    if not _may_lie_in_one(above) and not _PART.fullmatch(last):  # every path of a large plan is asked about
        return None
    for found in reversed([*_START_OF_NAME.finditer(path)]):
        folder, name = path[: found.start()], path[found.end() :]
        if folder.endswith("/.git") or (part_of(name) != "other" and is_repository(Path(folder))):
            return folder, name
    return None


@lru_cache(maxsize=64)
def _may_lie_in_one(folder: str) -> bool:
    return bool(re.search(rf"/(?:\.git|{_FOLDERS})/", f"{folder}/"))


def is_repository(folder: Path) -> bool:
    return os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects") and os.path.isdir(folder / "refs")


def work_tree(folder: Path) -> Path | None:
    """The top of the work tree that a resolved folder lies in."""
    for top in (folder, *folder.parents):
        if own_folder(top):
            return top
    return None


def own_folder(top: Path) -> Path | None:
    """The folder with the HEAD and the index of a work tree, wherever its `.git` leads."""
    with suppress(OSError, ValueError):
        pointer = top / ".git"
        own = _named_in(pointer, "gitdir: ") if os.path.isfile(pointer) else Path(os.path.realpath(pointer))
        if os.path.isfile(own / "HEAD") and is_repository(common_folder(own)):
            return own
    return None


def common_folder(own: Path) -> Path:
    """The folder with the objects and refs, which linked work trees share."""
    return _named_in(own / "commondir") if os.path.isfile(own / "commondir") else own


def git_folders(folder: Path) -> list[Path]:
    """The git folder of the work tree that `folder` lies in, resolved. It may lie above it, or elsewhere.

    A command is given access to this. Whoever wrote the work tree wrote its `.git`, so one that leads elsewhere counts
    only if the repository points back, as that of a linked work tree does, or belongs to the work tree above.
    """
    if not (top := work_tree(folder)) or not (own := own_folder(top)):
        return []
    with suppress(OSError, ValueError):
        common = common_folder(own)
        if common != own:
            points_back = _named_in(own / "gitdir") == (top / ".git").resolve() and own.parent == common / "worktrees"
            return [common] if points_back else []
        outer = git_folders(top.parent) if top.name else []
        if own == top / ".git" or any(own.is_relative_to(above) for above in outer):
            return [own]
    return []


def top_of(folder: Path, checkout: str) -> Path | None:
    """The work tree of one checkout, as far as the git folder tells."""
    with suppress(OSError, ValueError):
        if checkout:
            top = _named_in(folder / checkout / "gitdir").parent
        elif named := re.search(r"^\s*worktree\s*=\s*\"?(.+?)\"?\s*$", read_text(folder / "config"), re.MULTILINE):
            top = (folder / named[1]).resolve()
        else:
            top = folder.parent
        if own_folder(top) == folder / checkout:
            return top
    return None


def object_folders(folder: Path) -> list[Path]:
    """Its own, resolved, and then those that it borrows from."""
    found = [Path(os.path.realpath(folder / "objects"))]
    for objects in found:
        for line in read_text(objects / "info/alternates").splitlines():
            other = Path(os.path.realpath(objects / line.replace("\0", "")))
            if other not in found and os.path.isdir(other / "pack") and len(found) < _MOST_ALTERNATES:
                found.append(other)
    return found


def has_promisor_remote(folder: Path) -> bool:
    """Whether its config makes it a partial clone."""
    return bool(re.search(r"(?im)^\s*(promisor|partialclone)\b", read_text(folder / "config")))


def with_folders(names: Collection[str]) -> set[str]:
    return {*names, *folders_of(names)}


def folders_of(names: Iterable[str]) -> set[str]:
    """All the folders above these relative names."""
    folders = set()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in folders:
            folders.add(name)
    return folders


def read_text(file: Path) -> str:
    """The start of a small file, or nothing if it cannot be read. A FIFO does not block."""
    with suppress(OSError), open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
        return os.fsdecode(stream.read(1 << 20) or b"")
    return ""


def _named_in(file: Path, prefix: str = "") -> Path:
    line = read_text(file).partition("\n")[0].removeprefix(prefix).rstrip("\r")
    return Path(os.path.realpath(file.parent / line))
