"""What git knows of one of your work trees: the files that it tracks, and those that it ignores."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from sentinel.git import config, snapshots
from sentinel.git.folders import common_folder, folders_of, object_folders, own_folder, read_text, with_folders
from sentinel.git.running import GitError, nul_ended, split_at_nul
from sentinel.git.scratch import Objects, Scratch, scratch

AnyPath = TypeVar("AnyPath", str, Path)

_SECONDS = 10  # a rule can be written to take for ever


def tracked(top: Path, paths: Iterable[AnyPath]) -> set[AnyPath]:
    """Those of the paths that are in the index, or are folders that hold such. Without git there are none.

    A path is absolute, or relative to `top`.
    """
    if not (asked := list(paths)):
        return set()
    with suppress(GitError, OSError), _copy_of(top) as (copy, checkout):
        listed = split_at_nul(copy.git("ls-files", "-z", checkout=checkout, seconds=_SECONDS))
        names = with_folders(listed)
        return {path for path in asked if str(path).removeprefix(os.path.join(top, "")) in names}
    return set()


def ignored(top: Path, names: Collection[str]) -> set[str]:
    """Those of the names that an ignore rule covers, whether tracked or not. A folder's name ends with a slash."""
    with suppress(GitError, OSError), _copy_of(top) as (copy, checkout):
        settings = config.of_work_tree(top)
        default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/ignore"
        own_rules = top / os.path.expanduser(settings.last("core.excludesfile") or default)
        copy.put("ignore", os.fsencode(read_text(own_rules)))
        copy.put("info/exclude", os.fsencode(read_text(common_folder(own_folder(top) or top) / "info/exclude")))
        options = ["-c", f"core.excludesFile={copy.git_folder / 'ignore'}"]
        options += ["-c", f"core.ignoreCase={settings.last('core.ignorecase') or 'false'}"]
        # Git refuses the whole list if one name leads through a link.
        links = {name for name in folders_of(names) if os.path.islink(top / name)}
        asked = (f"./{name}" for name in names if not links or links.isdisjoint(folders_of([name])))
        arguments = (*options, "check-ignore", "--no-index", "--stdin", "-z")
        found = copy.git(*arguments, checkout=checkout, stdin=nul_ended(asked), codes=(0, 1), top=top, seconds=_SECONDS)
        return {name.removeprefix("./") for name in split_at_nul(found)}
    return set()


def refresh_index(top: Path) -> None:
    """Bring the times in the index up to date, as `git status` does. If git is at work there, it is left alone."""
    if not (own := own_folder(top)):
        return
    with suppress(GitError, OSError):
        before = os.lstat(own / "index")
        with _copy_of(top) as (copy, checkout):
            arguments = ("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
            copy.git(*arguments, checkout=checkout, top=top, codes=(0, 1), seconds=3 * _SECONDS)
            if (fresh := copy.git_folder / checkout / "index").stat().st_mtime_ns != before.st_mtime_ns:
                _replace_index(own, fresh, before)


def _replace_index(own: Path, fresh: Path, before: os.stat_result) -> None:
    """By git's own protocol: write index.lock, and rename it."""
    lock, data, written = own / "index.lock", fresh.read_bytes(), fresh.stat().st_mtime_ns
    with open(lock, "xb", buffering=0) as file:
        try:
            os.fchmod(file.fileno(), before.st_mode & 0o777)
            if file.write(data) != len(data) or os.lstat(own / "index").st_ctime_ns != before.st_ctime_ns:
                raise GitError("the index could not be refreshed")
            os.utime(file.fileno(), ns=(written, written))
            os.fsync(file.fileno())
            lock.rename(own / "index")
        except BaseException:
            lock.unlink()
            raise


@contextmanager
def _copy_of(top: Path) -> Iterator[tuple[Scratch, str]]:
    if not (own := own_folder(top)):
        raise GitError("it is not a work tree")
    common = common_folder(own)
    checkout = "" if own == common else f"worktrees/{own.name}/"
    with scratch(snapshots.take(common, logs=False), [*map(Objects, object_folders(common))]) as copy:
        yield copy, checkout
