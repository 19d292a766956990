"""Telling a build's outputs from its sources. An output that is too new passes for up to date, and so does the output
of a source that is too old.

No plan says which is which. These are taken for outputs: what git ignores, the targets of a Makefile, and binary files.
A Makefile is only read, because even `make -n` runs its code.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from sentinel.git.folders import holder_of, read_text, work_tree
from sentinel.git.work_trees import ignored
from sentinel.merge.entries import ancestors, parent_of

_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_BUILD_FILES = (*_MAKEFILES, "build.ninja", "CMakeLists.txt", "meson.build", "Cargo.toml")
_ASSIGNMENT = re.compile(r"^(\w+) *[:?]*=(.*)", re.MULTILINE)
_VARIABLE = re.compile(r"\$[({](\w+)[)}]")
_RULE = re.compile(r"^([^\s:=#][^:=#\n]*)::?([^=;#\n]+)(?:[;#]|$)", re.MULTILINE)
_PROBED = 8000  # bytes in which a binary file has a NUL, as in git


def is_binary(start: bytes) -> bool:
    return b"\0" in start[:_PROBED]


def has_build_file(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{name}") for name in _BUILD_FILES)


def sources_among(paths: Collection[str]) -> set[str]:
    """Return those of the real files that are neither outputs nor git's own."""
    texts = {path for path in paths if not holder_of(path) and _is_text(path)}
    return texts - named_as_outputs(texts)


def named_as_outputs(paths: Iterable[str]) -> set[str]:
    """Return the paths that git ignores or that a Makefile above them builds. They need not exist."""
    rules_in, top_of = cache(_Rules), cache(lambda folder: work_tree(Path(folder or "/")))
    found, by_top = set(), defaultdict(list)
    for path in paths:
        if any(rules_in(folder).builds(path) for folder in ancestors(path)):
            found.add(path)
        elif top := top_of(parent_of(path)):
            by_top[top].append(os.path.relpath(path, top))
    return found | {str(top / name) for top, names in by_top.items() for name in ignored(top, names)}


class _Rules:
    """The rules of a folder's Makefile that have prerequisites. Only plain variables are expanded, and only once."""

    def __init__(self, folder: str) -> None:
        text = "\n".join(read_text(Path(f"{folder}/{name}")) for name in _MAKEFILES).replace("\\\n", " ")
        values = {name: value.strip()[:_PROBED] for name, value in _ASSIGNMENT.findall(text)}
        self._targets: set[str] = set()
        self._patterns: list[tuple[str, str, str]] = []  # what is before and after the %, and the first prerequisite
        for rule in _RULE.findall(text):
            expanded = (_VARIABLE.sub(lambda found: values.get(found[1], found[0]), side) for side in rule)
            targets, needed = ([os.path.normpath(f"{folder}/{word}") for word in side.split()] for side in expanded)
            for target in targets if needed else []:
                before, is_pattern, after = target.partition("%")
                if is_pattern:
                    self._patterns.append((before, after, needed[0]))
                else:
                    self._targets.add(target)

    def builds(self, path: str) -> bool:
        for before, after, needed in self._patterns:
            if path.startswith(before) and path.endswith(after) and "%" in needed:
                stem = path.removeprefix(before).removesuffix(after)
                if os.path.exists(needed.replace("%", stem)):
                    return True
        return path in self._targets


def _is_text(path: str) -> bool:
    if not os.path.lexists(path):  # the plan moves it there
        return True
    with suppress(OSError):
        if os.path.isfile(path):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return not is_binary(file.read(_PROBED))
    return False
