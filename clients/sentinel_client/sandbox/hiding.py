"""What the person has asked to hide: the paths of `--hide`, and the patterns of the settings."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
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
        for folder in folders:
            found += _search(folder, expression, set(map(str, skip)))
    return {Path(os.path.realpath(path)) for path in found}


def _search(top: Path, expression: re.Pattern[str], skip: Collection[str]) -> Iterator[str]:
    folders = [str(top)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if expression.match(entry.path):
                    yield entry.path
                elif entry.path not in skip and entry.is_dir(follow_symlinks=False):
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
