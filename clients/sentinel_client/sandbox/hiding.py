"""Finding what is to be hidden: the known stores, `--hide`, the patterns of the settings, and hard links to those.

A pattern that starts with `/` or `~/` names its own place. Any other applies at any depth: `*.pem` hides
`~/work/site/key.pem`. Patterns are matched when the command starts, and a draft matches them again at each sync.
An overlay would show a later match, since it can mask only names that are known. So a drafted folder in which a pattern
applies gets a private copy.
"""

import os
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sentinel.merge.entries import is_within
from sentinel_client.sandbox import secrets

_WILDCARD = re.compile(r"[*?\[\\]")  # or an escape


class Search(NamedTuple):
    """What to look for, and where."""

    hide: tuple[str, ...]  # from --hide: absolute paths, and patterns
    patterns: tuple[str, ...]  # from the settings
    agents: tuple[str, ...]  # whose logins are not hidden
    named: frozenset[Path]  # the drafted folders, roots and --read paths
    others: frozenset[Path]  # further folders that are shown, in which the patterns apply too
    skip: frozenset[Path]  # folders that must not be entered


class Private(NamedTuple):
    """Resolved paths, of which some may not exist yet."""

    stores: frozenset[Path]
    histories: frozenset[Path]
    chosen: frozenset[Path]  # by --hide and the settings


@lru_cache(maxsize=1)  # a draft asks before it copies anything, and its sandbox must hide the very same
def find(search: Search) -> Private:
    matches = _matching([*search.patterns, *patterns_among(search.hide)], search.named | search.others, search.skip)
    return Private(
        frozenset(secrets.stores(search.agents, search.named)),
        frozenset(secrets.histories()),
        frozenset(resolved(search.hide) | matches),
    )


def spelled_out(word: str) -> list[str]:
    """What a word of --hide stands for, whatever the current folder will be.

    It is a path if it exists or has no wildcard. Otherwise it is a pattern as in the settings, which `./` or `../` ties
    to the current folder.
    """
    path = os.path.abspath(os.path.expanduser(word))
    if os.path.lexists(path) or not re.search(r"[*?\[{]", word):
        return [path]
    import bracex
    from wcmatch import glob

    try:
        alternatives = bracex.expand(word, keep_escapes=True)
    except bracex.ExpansionLimitException as error:
        raise ValueError(error) from None
    found = [path]  # a file with just that name may be yet to come
    for each in alternatives:
        if not _WILDCARD.search(each):
            found.append(os.path.abspath(os.path.expanduser(each)))
        elif each.startswith(("./", "../")):
            found.append(os.path.normpath(f"{glob.escape(os.getcwd())}/{each}"))
        else:
            found.append(each)
    return found


def patterns_among(words: Iterable[str]) -> list[str]:
    return [word for word in words if _WILDCARD.search(word) and not (os.path.isabs(word) and os.path.lexists(word))]


def resolved(words: Iterable[str]) -> set[Path]:
    return {Path(os.path.realpath(word)) for word in words if os.path.isabs(word)}


def matcher(patterns: Collection[str]) -> Callable[[str], bool]:
    """A test of whether a resolved path matches one of the patterns. It does not look at the disk."""
    if not patterns:
        return lambda _: False
    from wcmatch import glob

    absolute = []
    for place, rest in map(_split, patterns):
        start = "/**" if place is None else glob.escape(place.rstrip("/"))
        absolute.append(f"{start}/{rest}" if rest else start)
    expression = re.compile("|".join(glob.translate(absolute, flags=glob.GLOBSTAR | glob.DOTGLOB)[0]))
    return lambda path: bool(expression.match(path))


def may_match_in(patterns: Iterable[str], folder: str) -> bool:
    """Whether a file that is made in this folder later could match, at a path that cannot be masked beforehand."""
    places = (place for place, rest in map(_split, patterns) if rest)
    return any(place is None or is_within(place, folder) or is_within(folder, place) for place in places)


def _split(pattern: str) -> tuple[str | None, str]:
    """The resolved place at which a pattern starts, if it names one, and the rest of it."""
    names = os.path.normpath(pattern).removesuffix("/**").split("/")
    if names[0] not in ("", "~"):
        return None, "/".join(names)
    plain = next((at for at, name in enumerate(names) if _WILDCARD.search(name)), len(names))
    return os.path.realpath(os.path.expanduser("/".join(names[:plain]) or "/")), "/".join(names[plain:])


def _matching(patterns: Collection[str], folders: Collection[Path], skip: Collection[Path]) -> set[Path]:
    """What the patterns match now. One without wildcards also names what is yet to come at the top of a folder."""
    if not patterns:
        return set()
    from wcmatch import glob

    found, tops = list[str](), set[Path]()
    for place, rest in map(_split, patterns):
        if place is None:
            tops.update(folders)
            if not _WILDCARD.search(rest):
                found += [f"{folder}/{rest}" for folder in folders]
        elif not rest:
            found.append(place)
        elif "**" in rest:
            tops.add(Path(place))
        else:
            found += glob.glob(f"{glob.escape(place)}/{rest}", flags=glob.DOTGLOB)
    matches = matcher(patterns)
    found += walk(tops, skip, lambda entry: matches(entry.path))
    home = os.path.realpath(Path.home())
    return {path for path in resolved(found) if secrets.can_be_hidden(str(path), home)}


def hard_links_to(files: Iterable[Path], folders: Collection[Path], skip: Collection[Path]) -> set[Path]:
    """All names of these files in `folders`, which are searched only if one of the files has several."""
    devices = {}
    for file in files:
        with suppress(OSError):
            info = os.lstat(file)
            if stat.S_ISREG(info.st_mode) and info.st_nlink > 1:
                devices[info.st_ino] = info.st_dev

    def is_one_of_them(entry: os.DirEntry[str]) -> bool:
        return entry.inode() in devices and entry.stat(follow_symlinks=False).st_dev == devices[entry.inode()]

    return set(map(Path, walk(folders, skip, is_one_of_them))) if devices else set()


def walk(
    tops: Collection[Path], skip: Collection[Path], is_wanted: Callable[[os.DirEntry[str]], bool]
) -> Iterator[str]:
    """The wanted entries below the tops. It enters no folder that is wanted, and none in `skip`."""
    folders = list(map(str, tops))
    skipped = {*folders, *map(str, skip)}  # one top may lie inside another
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if is_wanted(entry):
                    yield entry.path
                elif entry.is_dir(follow_symlinks=False) and entry.path not in skipped:
                    folders.append(entry.path)
