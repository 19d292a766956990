"""Questions about commits, trees and blobs, which git answers from a scratch repository."""

import io
import os
import re
from collections.abc import Collection
from typing import NamedTuple

from sentinel.git.running import split_at_nul
from sentinel.git.scratch import Scratch
from sentinel.git.state import Index
from sentinel.merge.text import merge_text
from sentinel.protocol.text import clip

_LARGEST_MERGED, _MOST_READ = 16 << 20, 256 << 20  # bytes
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

    def texts(self, entries: Collection[str]) -> dict[str, bytes]:
        """The content of each entry that is a plain file, as far as it is there and not too large."""
        blobs = {entry: found[1] for entry in entries if (found := re.fullmatch(r"100(?:644|755) (\w+) 0", entry))}
        if not blobs:
            return {}
        sizes, room = {}, _MOST_READ
        lines = self._scratch.lines("cat-file", "--batch-check=%(objectsize)", given=blobs.values())
        for entry, size in zip(blobs, lines, strict=True):
            if size.isdigit() and int(size) <= min(room, _LARGEST_MERGED):
                sizes[entry], room = int(size), room - int(size)
        given = "".join(f"{blobs[entry]}\n" for entry in sizes)
        output, texts = io.BytesIO(self._scratch.git("cat-file", "--batch", stdin=given.encode())), {}
        for entry, length in sizes.items():
            output.readline()
            texts[entry] = output.read(length + 1)[:-1]
        return texts

    def merge_entries(self, base: str, ours: str, theirs: str) -> str | None:
        """Merge a file that both sides staged, by line. None is a conflict."""
        texts = self.texts({base, ours, theirs})
        if texts.keys() != {base, ours, theirs}:
            return None
        if (text := merge_text(texts[base], texts[ours], texts[theirs]).text) is None:
            return None
        mode = theirs[:6] if ours[:6] == base[:6] else ours[:6]
        return f"{mode} {os.fsdecode(self._scratch.git('hash-object', '-w', '--stdin', stdin=text)).strip()} 0"
