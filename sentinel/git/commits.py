"""Questions about commits, trees and blobs, which git answers from a scratch repository."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from sentinel.git.running import split_at_nul
from sentinel.git.scratch import Scratch
from sentinel.git.state import Index
from sentinel.merge.text import merge_text
from sentinel.protocol.text import clip

_LARGEST_MERGED = 16 << 20
_MOST_SEARCHED = 1000  # commits


class Commit(NamedTuple):
    parents: list[str]
    subject: str


class Graph:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    def present(self, ids: Collection[str]) -> dict[str, str]:
        """The type of each object that is there."""
        lines = self._scratch.lines("cat-file", "--batch-check=%(objectname) %(objecttype)", given=ids) if ids else []
        return {name: kind for name, kind in (line.split(" ")[:2] for line in lines) if kind != "missing"}

    def commits_of(self, values: Collection[str]) -> set[str]:
        """The commits that these tags lead to."""
        return set(self.present([f"{value}^{{commit}}" for value in values]))

    def commit_of(self, value: str) -> str:
        """What a tag leads to, or "" if that is no commit."""
        return next(iter(self.commits_of([value])), "")

    def parents(self, commit: str) -> set[str]:
        """As the commit names them, even where a shallow clone's history ends."""
        header = self._scratch.git("cat-file", "commit", commit, codes=(0, 128)).partition(b"\n\n")[0]
        return set(re.findall(r"^parent (\w+)$", os.fsdecode(header), re.MULTILINE))

    def is_ancestor(self, earlier: str, later: str) -> bool:
        """A commit is its own ancestor. What is no commit is none."""
        return bool(earlier and later) and self.is_held(earlier, [later])

    def is_held(self, commit: str, tips: Collection[str]) -> bool:
        if commit in tips:
            return True
        return self.present([commit]).get(commit) == "commit" and not self.between(tips, [commit], most=1)

    def between(self, excluded: Collection[str], tips: Collection[str], most: int = -1) -> dict[str, Commit]:
        """The commits that are reachable from `tips` but not from `excluded`, newest first."""
        if not any(tips):
            return {}
        given = [*filter(None, tips), *(f"^{each}" for each in excluded if each)]
        options = ("--ignore-missing", f"--max-count={most}", "--format=%H %P%x00%s", "--stdin")
        commits = {}
        for line in self._scratch.lines("rev-list", *options, given=given):
            ids, is_commit, subject = line.partition("\0")
            if is_commit:
                commits[ids.split()[0]] = Commit(ids.split()[1:], clip(subject, 200))
        return commits

    def files_in(self, excluded: Collection[str], tips: Collection[str]) -> set[str]:
        """The files that the newest commits `between` them add or change, even if a later one takes them out again."""
        if not tips:
            return set()
        given = "".join([*(f"{tip}\n" for tip in tips), *(f"^{each}\n" for each in excluded)])
        options = ("--ignore-missing", f"--max-count={_MOST_SEARCHED}", "--no-renames", "--diff-filter=d", "--stdin")
        output = self._scratch.git("log", *options, "--format=", "--name-only", "-z", stdin=given.encode())
        return set(split_at_nul(output)) - {""}

    def changes(self, old: str, new: str) -> Index:
        """The paths in which two commits differ, each with its entry in `new`, or with "" if it has none there."""
        if old == new:
            return {}
        trees = [each or self._scratch.lines("hash-object", "-t", "tree", "--stdin")[0] for each in (old, new)]
        words = split_at_nul(self._scratch.git("diff-tree", "-r", "-z", "--no-renames", *trees, "--"))
        changes = {}
        for summary, path in zip(words[::2], words[1::2], strict=True):
            _, mode, _, blob, status = summary.split(" ")
            changes[path] = "" if status == "D" else f"{mode} {blob} 0"
        return changes

    def merge_entries(self, base: str, ours: str, theirs: str) -> str | None:
        """Merge a file that both sides staged, by line. None is a conflict."""
        entries = [entry.split(" ") for entry in (base, ours, theirs)]
        if any(entry[0] not in ("100644", "100755") or entry[2:] != ["0"] for entry in entries):
            return None
        blobs = [entry[1] for entry in entries]
        sizes = self._scratch.lines("cat-file", "--batch-check=%(objectsize)", given=blobs)
        if not all(size.isdigit() and int(size) <= _LARGEST_MERGED for size in sizes):
            return None
        text = merge_text(*(self._scratch.git("cat-file", "blob", blob) for blob in blobs)).text
        if text is None:
            return None
        mode = entries[2][0] if entries[1][0] == entries[0][0] else entries[1][0]
        return f"{mode} {os.fsdecode(self._scratch.git('hash-object', '-w', '--stdin', stdin=text)).strip()} 0"
