"""Finding what is to be hidden besides the known stores: `--hide`, the patterns of the settings, and hard links."""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_WILDCARD = re.compile(r"[*?\[]")


def named_by_option(words: Sequence[str]) -> set[Path]:
    """Resolved, whether they exist or not."""
    return {Path(os.path.realpath(os.path.expanduser(word))) for word in words}


def matching(patterns: Sequence[str], folders: Collection[Path], skip: Collection[Path]) -> set[Path]:
    """What the patterns match now, resolved.

    One that starts with `/` or `~/` names its own place. Any other is looked for at any depth in `folders`, and at the
    top of the home. A pattern without wildcards also names what does not exist yet. Folders in `skip` are not entered.
    """
    if not patterns:
        return set()
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.DOTGLOB
    found, anywhere = list[str](), list[str]()
    for pattern in (os.path.normpath(each).removesuffix("/**") for each in patterns):
        if pattern.partition("/")[0] in ("", "~"):
            starts = [""]
        else:
            starts = [f"{folder}/" for folder in (*folders, Path.home())]
            anywhere.append(f"/**/{pattern}")
        if not _WILDCARD.search(pattern):
            found += [os.path.expanduser(start + pattern) for start in starts]
        elif starts == [""]:
            found += glob.glob(pattern, flags=flags | glob.GLOBTILDE)
        else:
            found += glob.glob(glob.escape(starts[-1]) + pattern.removeprefix("**/"), flags=glob.DOTGLOB)
    if anywhere:
        expression = re.compile("|".join(glob.translate(anywhere, flags=flags)[0]))
        found += _search(folders, skip, lambda entry: bool(expression.match(entry.path)))
    return {Path(os.path.realpath(path)) for path in found}


def other_names(files: Collection[Path], folders: Collection[Path], skip: Collection[Path]) -> set[Path]:
    """The hard links to these files in `folders`, which are searched only if one of the files has any."""
    devices = {}
    for file in files:
        with suppress(OSError):
            info = os.lstat(file)
            if stat.S_ISREG(info.st_mode) and info.st_nlink > 1:
                devices[info.st_ino] = info.st_dev

    def is_one_of_them(entry: os.DirEntry[str]) -> bool:
        return entry.inode() in devices and entry.stat(follow_symlinks=False).st_dev == devices[entry.inode()]

    return set(map(Path, _search(folders, skip, is_one_of_them))) if devices else set()


def _search(
    tops: Collection[Path], skip: Collection[Path], is_wanted: Callable[[os.DirEntry[str]], bool]
) -> Iterator[str]:
    folders, skipped = list(map(str, tops)), set(map(str, skip))
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if is_wanted(entry):
                    yield entry.path
                elif entry.path not in skipped and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)


def mentioned(argv: Sequence[str], paths: Collection[Path]) -> list[Path]:
    """Those of the paths that a command line spells out: in full, or from the home or the current folder."""
    line = " ".join(argv)
    found = []
    for path in sorted(paths):
        spellings = {str(path), os.path.relpath(path), os.path.relpath(path, Path.home().resolve())}
        if any(re.search(rf"(?<![\w.-]){re.escape(each)}(?![\w.-])", line) for each in spellings):
            found.append(path)
    return found
