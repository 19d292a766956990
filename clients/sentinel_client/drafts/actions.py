"""Turning the steps of a merge into the targets of a plan."""

import os
import stat
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from sentinel.git.outputs import sources_among
from sentinel.merge.entries import Entry, parent_of
from sentinel.merge.planner import Step, plan
from sentinel.merge.trees import Key, Merge
from sentinel_client.drafts import files, times
from sentinel_client.drafts.advancing import Numbers
from sentinel_client.drafts.comparison import Comparison
from sentinel_client.drafts.contents import Content
from sentinel_client.drafts.files import Found

_LATEST_TIME = (1 << 63) - 1
_WHY_TOUCHED = "the draft's version of it does not land, so what was built from that must not pass for up to date"

Target = dict[str, Any]


class Actions:
    """Makes the targets for a merge of the draft into the real tree.

    `contents` has what each target writes, by the target's index.
    """

    def __init__(self, comparison: Comparison, merge: Merge, untouchable: Collection[str]) -> None:
        self.targets: list[Target] = []
        self.keys: list[Key] = []  # of each target
        self.contents: dict[int, Found | bytes] = {}
        self.numbers = Numbers()
        self.replaced: set[Key] = set()  # the real entries that are overwritten, deleted or given other rights
        self.undated: list[str] = []  # whose time no plan can set
        self._comparison, self._merge = comparison, merge
        self._paths = {result.key: path for path, result in merge.tree.items()}
        self._links = self._find_links()

        steps = plan(merge)
        last = max((number for number, step in enumerate(steps) if step.kind != "chmod"), default=-1)
        for step in steps[: last + 1]:
            self._take(step)
        for key, first in self._links.items():
            self._link(key, first)
        self._date_folders()
        self._touch_what_stays_behind(untouchable)
        for step in steps[last + 1 :]:
            self._take(step)
        for key, version in merge.now.items():  # each folder comes before what it holds
            if key not in self._paths:
                self.replaced.add(key)
                self.numbers.removed.setdefault(key, self.numbers.removed.get(version.place[0], -1))

    def _add(self, key: Key, action: str, path: str, **fields: Any) -> int:
        self.targets.append({"action": action, "path": path, **fields})
        self.keys.append(key)
        return len(self.targets) - 1

    def _change(self, key: Key, action: str, path: str, **fields: Any) -> int:
        number = self._add(key, action, path, **fields)
        self.numbers.changed[key].append(number)
        return number

    def _take(self, step: Step) -> None:
        key = step.key
        if step.kind == "make" and step.place and key not in self._links:
            self.numbers.placed.append((self._make(key, step.path, step.mode), key, step.place))
        elif step.kind == "move" and step.place:
            number = self._add(key, "move", step.path, destination=step.destination)
            self.numbers.placed.append((number, key, step.place))
            if step.replaces:
                self.targets[number]["overwrite"] = True
                self.numbers.removed[step.replaces] = number
        elif step.kind == "delete":
            self.numbers.removed[key] = self._add(key, "delete", step.path)
        elif step.kind == "update" and key in self._merge.wanted and key not in self._links:
            self._update(key, step.path)
        elif step.kind == "chmod":
            number = self._change(key, "chmod", step.path, mode=f"{step.mode:03o}")
            if key in self._paths and key in self._merge.now and self._entry(key).xattrs != self._old(key).xattrs:
                self.targets[number]["xattrs"] = dict(self._entry(key).xattrs)

    def _entry(self, key: Key) -> Entry:
        return self._merge.tree[self._paths[key]].entry

    def _old(self, key: Key) -> Entry:
        return self._merge.now[key].entry

    def _found(self, key: Key) -> Found | None:
        wanted = self._merge.wanted.get(key)
        return self._comparison.in_draft.get(wanted.path) if wanted and key not in self._merge.held else None

    def _make(self, key: Key, path: str, folder_mode: int = 0) -> int:
        entry, found = self._entry(key), self._found(key)
        if entry.kind == stat.S_IFLNK:
            return self._change(key, "symlink", path, target=entry.content, **self._time(key))
        folder = self._merge.tree[parent_of(path)]
        fields: dict[str, Any] = {"mode": f"{folder_mode if entry.is_folder else entry.mode:03o}"}
        # Left unsaid, these would be inherited.
        if entry.xattrs or folder.entry.xattrs or (folder.key in self._merge.now and self._old(folder.key).xattrs):
            fields["xattrs"] = dict(entry.xattrs)
        if found:
            fields |= self._group_of_new(key, found, folder.entry)
        if entry.is_folder:
            return self._change(key, "mkdir", path, **fields)
        return self._write(key, "create", path, fields)

    def _group_of_new(self, key: Key, found: Found, folder: Entry) -> dict[str, int]:
        """Name a new entry's group, unless it is the one that the entry gets by being made in its folder."""
        path, group, usual = self._merge.wanted[key].path, found.info.st_gid, os.getegid()
        original = self._comparison.in_real.get(self._comparison.drafted.backups.get(path, ""))
        if original and self._lacks_its_group(path):
            return {"group": original.info.st_gid}
        if (folder.mode or 0) & stat.S_ISGID and (above := files.look_at(parent_of(found.source))):
            usual = above.st_gid
        return {} if group == usual == os.getegid() else {"group": group}

    def _lacks_its_group(self, path: str) -> bool:
        """Whether the draft's file was to get its original's group, which a sandbox cannot give."""
        return not {"copy", "group"}.isdisjoint(self._comparison.marks.get(path, ()))

    def _write(self, key: Key, action: str, path: str, fields: dict[str, Any]) -> int:
        content = self._entry(key).content
        assert isinstance(content, Content)
        number = self._change(key, action, path, **fields, **self._time(key))
        if content.data is not None:
            self.contents[number] = content.data
        elif self._has_your_edits(key):
            self.contents[number] = self._comparison.in_real[self._merge.now[key].path]
        else:
            self.contents[number] = self._found(key) or self._unchanged(key)
        return number

    def _has_your_edits(self, key: Key) -> bool:
        return self._entry(key).content != self._merge.wanted[key].entry.content

    def _unchanged(self, key: Key) -> Found:
        """Find a file that the draft has not changed, and that a forced merge brings back after you deleted it."""
        source = self._comparison.copy_of(path := self._merge.wanted[key].path) or path
        return Found(source, os.lstat(source))

    def _update(self, key: Key, path: str) -> None:
        entry, old, found = self._entry(key), self._old(key), self._found(key)
        if not found:
            return
        rights: dict[str, Any] = {}
        if entry.mode != old.mode or entry.xattrs != old.xattrs:
            rights["mode"] = f"{entry.mode:03o}"
        if entry.xattrs != old.xattrs:
            rights["xattrs"] = dict(entry.xattrs)
        if self._merge.wanted[key].path in self._comparison.regrouped:
            self.replaced.add(key)
            self._write(key, "write", path, rights | {"group": os.getegid()})
        elif entry.content != old.content and entry.kind == stat.S_IFLNK:
            self.replaced.add(key)
            self._change(key, "delete", path)
            self._make(key, path)
        elif entry.content != old.content or ((rights or self._new_time(key)) and self._needs_a_new_file(key, found)):
            self.replaced.add(key)
            self._write(key, "write", path, rights | self._new_group(key, found))
        else:
            if rights:
                self.replaced.add(key)
                self._change(key, "chmod", path, **rights)
            self._touch(key, path)

    def _needs_a_new_file(self, key: Key, found: Found) -> bool:
        """Whether a chmod or a touch of the real file would reach its other hard links, or leave it another group."""
        if not stat.S_ISREG(found.info.st_mode) or not found.info.st_mode & stat.S_IRUSR:
            return False
        if self._real(key).st_nlink > 1 and found.info.st_nlink == 1:
            return not self._comparison.is_changed_in_place(self._merge.wanted[key].path, key)
        return bool(self._new_group(key, found))

    def _new_group(self, key: Key, found: Found) -> dict[str, int]:
        """Name the group of a file that replaces one of another group, unless that is to be kept."""
        path, real = self._merge.wanted[key].path, self._real(key)
        if (
            found.info.st_gid == real.st_gid
            or self._lacks_its_group(path)
            or self._comparison.has_your_group(key, real)
        ):
            return {}
        return {} if self._comparison.is_changed_in_place(path, key) else {"group": found.info.st_gid}

    # Times

    def _time(self, key: Key) -> dict[str, int]:
        if self._has_your_edits(key) or not self._found(key):  # nothing was built from this version
            return {"written_ns": files.now_ns()}
        return self._field(key, times.time_of(self._comparison, self._merge.wanted[key].path))

    def _field(self, key: Key, time: times.Time) -> dict[str, int]:
        if abs(time[1]) <= _LATEST_TIME:
            return dict([time])
        self.undated.append(self._paths[key])
        return {}

    def _new_time(self, key: Key) -> times.Time | None:
        """Return the time that a command gave to an entry whose content stays, unless you have edited it."""
        time = times.new_time_of(self._comparison, key, self._merge.wanted[key])
        is_edited = key in self._merge.base and self._old(key).content != self._merge.base[key].entry.content
        return time if time and not is_edited and time[1] != self._old(key).mtime_ns else None

    def _touch(self, key: Key, path: str) -> None:
        if (time := self._new_time(key)) and (field := self._field(key, time)):
            self._change(key, "touch", path, **field)

    def _date_folders(self) -> None:
        for path, (entry, key) in reversed(self._merge.tree.items()):
            if not (entry.is_folder and self._found(key)):
                continue
            time = times.time_of(self._comparison, self._merge.wanted[key].path)
            if key in self._merge.now:
                self._touch(key, path)
            elif time[0] == "mtime_ns" and (field := self._field(key, time)):
                self._change(key, "touch", path, **field)

    def _touch_what_stays_behind(self, untouchable: Collection[str]) -> None:
        """Touch each real source whose new version does not land, so that `make` rebuilds what was built from that."""
        latest = max((target.get("written_ns", 0) for target in self.targets), default=0)
        behind = {}
        for key in sorted(self._merge.held & self._merge.wanted.keys() & self._merge.now.keys()):
            wanted, now = self._merge.wanted[key], self._merge.now[key]
            found = self._comparison.in_draft.get(wanted.path)
            is_written = found and self._comparison.draft.record.began_ns <= found.info.st_mtime_ns < latest
            if is_written and now.entry.kind == stat.S_IFREG and now.path not in untouchable:
                base = self._merge.base.get(key)
                if wanted.entry.content not in (now.entry.content, base and base.entry.content):
                    behind[now.path] = key
        for path in sorted(sources_among(behind)):
            key = behind[path]
            self._add(key, "touch", self._paths[key], description=_WHY_TOUCHED)

    # Hard links

    def _find_links(self) -> dict[Key, Key]:
        """Return, for each name that is to become a hard link, the entry that it is linked to."""
        names: dict[tuple[int, int], list[Key]] = defaultdict(list)
        for entry, key in self._merge.tree.values():
            if entry.kind == stat.S_IFREG and (found := self._found(key)) and found.info.st_nlink > 1:
                names[found.info.st_dev, found.info.st_ino].append(key)
        links = {}
        for keys in names.values():
            first = next((key for key in keys if self._stays(key)), keys[0])
            for key in keys:
                is_linked = self._stays(key) and os.path.samestat(self._real(key), self._real(first))
                if key != first and not is_linked and self._entry(key).is_like(self._entry(first)):
                    links[key] = first
        return links

    def _stays(self, key: Key) -> bool:
        return key in self._merge.now and self._entry(key).content == self._old(key).content

    def _real(self, key: Key) -> os.stat_result:
        return self._comparison.in_real[self._merge.now[key].path].info

    def _link(self, key: Key, first: Key) -> None:
        number = self._change(key, "link", self._paths[key], source=self._paths[first])
        if key in self._merge.now:
            self.targets[number]["overwrite"] = True
            self.replaced.add(key)
        else:
            self.numbers.placed.append((number, key, self._merge.wanted[key].place))
        # What is skipped of a write is skipped for each name of the file.
        self.numbers.changed[key] += filter(self.contents.__contains__, self.numbers.changed[first])
        if not self.numbers.changed[first]:  # so that the two are compared again if the link is skipped
            self.numbers.changed[first].append(number)
