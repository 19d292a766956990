"""Telling what the person has changed since a draft began, without a look at the whole folder at its start.

The kernel's change time says so. What a draft has learned sharpens that: which entries were there, and what its own
proposals have made of them.
"""

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from sentinel_client.drafts import renames
from sentinel_client.drafts.scan import Entry
from sentinel_client.drafts.store import Draft

_ABSENT = "absent"


class Baseline:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._began = draft.record["began_ns"]
        self._seen: dict[str, list[int]] = draft.read("seen") or {}  # inode and mode
        self._ours: dict[str, list[str]] = draft.read("ours") or {}

    def changed(self, top: Entry) -> set[Entry]:
        """A folder counts if it may itself be another, or have another mode."""
        changed, brought = set(), set[Entry | None]()
        for old in top.walk():
            info, seen = old.info, self._seen.get(old.path)
            if self._ours and _looks(old) in self._ours.get(old.path, ()):
                continue
            if old.parent in brought or (seen[0] != info.st_ino if seen else old.is_folder and self._moved_here(old)):
                brought.add(old)  # what a folder brings along keeps its times
                changed.add(old)
            elif seen[1] != info.st_mode if seen and old.is_folder else info.st_ctime_ns >= self._began:
                changed.add(old)
        return changed

    def _moved_here(self, folder: Entry) -> bool:
        """A change to its entries sets both of a folder's times. A move sets one, and both of its parent's."""
        info = folder.info
        if info.st_ctime_ns < self._began or info.st_ctime_ns == info.st_mtime_ns:
            return False
        return os.stat(os.path.dirname(folder.path)).st_mtime_ns >= self._began

    def has_vanished(self, new: Entry, folder: Entry) -> bool:
        """Whether there was something in the place of a new entry, where the real folder has nothing now."""
        if folder.info.st_mtime_ns < self._began or _ABSENT in self._ours.get(new.path, ()):
            return False
        return new.path in self._seen or (new.was_copied_up() and (new.is_folder or new.info.st_nlink == 1))

    def remember_folders(self, folders: Mapping[str, os.stat_result]) -> None:
        """Before a command starts. Times alone cannot tell a folder that was worked in from one put in its place."""
        untouched = {path: info for path, info in folders.items() if info.st_ctime_ns < self._began}
        self._seen = {path: [info.st_ino, info.st_mode] for path, info in untouched.items()} | self._seen
        self._draft.write("seen", self._seen)

    def remember(self, unchanged: Iterable[Entry]) -> None:
        self._seen |= {old.path: [old.info.st_ino, old.info.st_mode] for old in unchanged}
        self._draft.write("seen", self._seen)

    def expect(self, olds: Iterable[Entry], news: Collection[Entry], detours: Mapping[str, Entry]) -> None:
        """Note each state in which a proposal may leave these paths, even if it is skipped, rolled back or undone."""
        states = {old.path: [_looks(old), _ABSENT] for old in olds}
        for new in news:
            states.setdefault(new.path, [_ABSENT]).append(_looks(new))
            if new.partner:
                states[new.path].append(_looks(new.partner))
        states |= {path: [_looks(old), _ABSENT] for path, old in detours.items()}
        self._draft.write("expected", {"states": states, "drafted": [*(new.path for new in news), *detours]})


def accept_expected(draft: Draft) -> None:
    """The draft's last proposal has run."""
    ours, expected = draft.read("ours") or {}, draft.read("expected") or {"states": {}, "drafted": []}
    for path in expected["drafted"]:
        # To delete what only the draft had left no trace. Now the real folder has it, and it would show again.
        source = draft.layer.upper + path
        if not os.path.lexists(source) and os.path.lexists(path) and os.path.realpath(source) == source:
            with suppress(OSError):
                os.mknod(source, stat.S_IFCHR)
    renames.log_of(draft).unlink(missing_ok=True)
    for path, states in expected["states"].items():
        ours[path] = list({*states, *ours.get(path, ())})
    draft.write("ours", ours)


def _looks(entry: Entry) -> str:
    info = entry.info
    return f"{info.st_mode}" if entry.is_folder else f"{info.st_mode} {info.st_size} {info.st_mtime_ns}"
