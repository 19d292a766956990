"""What a repository's refs, stash and indexes hold, however they are stored. Git does the reading."""

import base64
import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from typing import Any

from sentinel.git.folders import checkout_of, part_of
from sentinel.git.running import GitError
from sentinel.git.scratch import Scratch, checkouts
from sentinel.git.snapshots import Snapshot

SYMBOLIC = "ref: "
BRANCHES = "refs/heads/"
STASH = "refs/stash"
FLAGS = {"assume-unchanged": 0x8000, "intent-to-add": 1 << 29, "skip-worktree": 1 << 30}
# These tell of a command that is under way. They are files, except in a repository with reftables.
PROGRESS_REFS = ("CHERRY_PICK_HEAD", "REVERT_HEAD", "MERGE_AUTOSTASH", "BISECT_HEAD", "BISECT_EXPECTED_REV")

_ENTRY = re.compile(r"(\d+ \w+ \d)\t([^\0]*)\0(?:.*\n){4}.*flags: (\w+)\n")
_OWN_REFS = ("refs/bisect", "refs/worktree", "refs/rewritten")  # each work tree has its own

Index = dict[str, str]  # by path: "MODE ID STAGE FLAG...". The stages of an unmerged path are joined by commas.


@dataclass
class Checkout:
    """One work tree's part. The times in its index are left out, so a refresh is no change."""

    head: str
    commit: str  # "" on a branch that has none yet
    index: Index
    progress: dict[str, str]  # the files of a merge or rebase that is under way, in base64

    def index_digest(self) -> str:
        return hashlib.sha256(json.dumps(self.index, sort_keys=True).encode()).hexdigest()

    @property
    def branch(self) -> str | None:
        return self.head.removeprefix(SYMBOLIC) if self.head.startswith(SYMBOLIC) else None

    @property
    def in_use(self) -> set[str]:
        """The branch that it is on, and those that a rebase which is under way will set when it ends."""
        texts = map(self.text_of, ("rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name"))
        return {name for name in (self.branch or "", *" ".join(texts).split()) if name.startswith("refs/")}

    def text_of(self, name: str) -> str:
        """One of the files of `progress`."""
        return os.fsdecode(base64.b64decode(self.progress.get(name, "")))

    @property
    def position(self) -> tuple[str, str, dict[str, str]]:
        return self.head, self.commit, self.progress


NO_CHECKOUT = Checkout("", "", {}, {})


@dataclass
class State:
    refs: dict[str, str] = field(default_factory=dict)  # each is an id, or "ref: NAME"
    stash: list[list[str]] = field(default_factory=list)  # id, time and message, newest first
    shallow: list[str] = field(default_factory=list)
    checkouts: dict[str, Checkout] = field(default_factory=dict)  # by prefix

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "State":
        return cls(
            **{**stored, "checkouts": {prefix: Checkout(**each) for prefix, each in stored["checkouts"].items()}}
        )

    def copy(self) -> "State":
        """A checkout is replaced and never changed, so those are shared."""
        return State(dict(self.refs), list(self.stash), list(self.shallow), dict(self.checkouts))

    def resolve(self, value: str) -> str:
        for _ in range(5):  # as deep as git goes
            if value.startswith(SYMBOLIC):
                value = self.refs.get(value.removeprefix(SYMBOLIC), "")
        return "" if value.startswith(SYMBOLIC) else value

    def blobs(self) -> set[str]:
        """The ids that the indexes name."""
        return {entry.split(" ")[1] for each in self.checkouts.values() for entry in each.index.values()}

    def tips(self, *kinds: str) -> set[str]:
        """The ids of the refs whose names begin so. With none given, of all refs, the stash and each HEAD."""
        values = {value for name, value in self.refs.items() if name.startswith(kinds or "")}
        if not kinds:
            values |= {*(entry[0] for entry in self.stash), *(each.commit for each in self.checkouts.values())}
        return {value for value in values if value and not value.startswith(SYMBOLIC)}


def read(scratch: Scratch, snapshot: Snapshot, known: dict[str, Index] | None = None) -> State:
    """`known` holds the indexes that have been read, by the digests of their files."""
    if "HEAD" not in snapshot.files:
        raise GitError("it has no HEAD")
    known = {} if known is None else known
    state = State(_refs(scratch, ""), shallow=sorted(os.fsdecode(snapshot.files.get("shallow", b"")).split()))
    if tip := state.refs.pop(STASH, None):
        state.stash = _stash(scratch, tip)
    for prefix in checkouts(snapshot):
        if prefix and any(name.startswith((f"{prefix}refs/", f"{prefix}reftable/")) for name in snapshot.files):
            state.refs |= {prefix + name: value for name, value in _refs(scratch, prefix, *_OWN_REFS).items()}
        head = _head(scratch, snapshot, prefix)
        if (digest := snapshot.index_digest(prefix)) not in known:
            known[digest] = _index(scratch, prefix) if f"{prefix}index" in snapshot.files else {}
        progress = {
            name.removeprefix(prefix): base64.b64encode(content).decode()
            for name, content in snapshot.files.items()
            if checkout_of(name) == prefix and part_of(name) == "progress"
        }
        if scratch.is_reftable:
            for name, value in _refs(scratch, prefix, "--include-root-refs", *PROGRESS_REFS).items():
                progress[name] = base64.b64encode(os.fsencode(f"{value}\n")).decode()
        state.checkouts[prefix] = Checkout(head, state.resolve(head), known[digest], progress)
    return state


def _refs(scratch: Scratch, prefix: str, *patterns: str) -> dict[str, str]:
    lines = scratch.lines("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *patterns, checkout=prefix)
    fields = (line.split(" ") for line in lines)
    return {name: SYMBOLIC + target if target else value for name, value, target in fields}


def _head(scratch: Scratch, snapshot: Snapshot, prefix: str) -> str:
    if not scratch.is_reftable:
        head = os.fsdecode(snapshot.files[f"{prefix}HEAD"]).strip()
    elif branch := scratch.git("symbolic-ref", "-q", "--no-recurse", "HEAD", checkout=prefix, codes=(0, 1)):
        head = SYMBOLIC + os.fsdecode(branch).strip()
    else:
        head = scratch.lines("rev-parse", "HEAD", checkout=prefix)[0]
    if not re.fullmatch(r"ref: refs/[^\0- ]+|[0-9a-f]{40,64}", head):
        raise GitError("its HEAD is damaged")
    return head


def _stash(scratch: Scratch, tip: str) -> list[list[str]]:
    """A base's stash may have been pruned by now. Its tip still tells it from any other."""
    output = scratch.git("log", "-g", "--date=raw", "--format=%H %gd %gs", STASH, "--", codes=(0, 128))
    entries = re.findall(r"^(\w+) \S*@\{(\d+ \S+)\} (.*)$", os.fsdecode(output), re.MULTILINE)
    stash = [list(entry) for entry in entries]
    return stash if stash and stash[0][0] == tip else [[tip, "0 +0000", "stash"], *stash]


def _index(scratch: Scratch, prefix: str) -> Index:
    """Only --debug shows all the flags."""
    listing = os.fsdecode(scratch.git("ls-files", "--stage", "--debug", "-z", checkout=prefix))
    entries = _ENTRY.findall(listing)
    if len(entries) != listing.count("\0"):
        raise GitError("this version of git lists an index in an unknown way")
    index: Index = {}
    for entry, path, flags in entries:
        if flags != "0":
            entry = " ".join([entry, *(name for name, bit in FLAGS.items() if int(flags, 16) & bit)])
        index[path] = f"{index[path]},{entry}" if path in index else entry
    return index
