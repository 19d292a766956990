"""The three-way merge of trees: what the change from a *base* to a *wanted* tree becomes on the tree as it is *now*.

Each entry has an identity, which `pairing` has found. Its place, its content and its rights merge separately. If only
one side differs from the base, that side wins. If both differ and disagree, it is a conflict, and the entry stays as
it is now.

Entries that merge well one by one may still not make a tree: two want one name, or one's folder has gone. Then the
wanted change gives way, which may make another give way, until what is left is a tree. That always ends, because the
tree as it is now is one. A move is one change of one entry, so if it gives way, its source is still there.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

from sentinel.merge.entries import Entry, Tree, Xattrs, covered
from sentinel.merge.modes import merge_modes
from sentinel.merge.pairing import Side

Key = str  # an identity: its path in the base, or "+" and a number for what is new. The root is "".
Place = tuple[Key, str]  # a folder, and a name in it
# Takes the three contents (base, wanted, now), and gives the merged one, or None for a conflict.
MergeContents = Callable[[Hashable, Hashable, Hashable], Hashable | None]


class Version(NamedTuple):
    """What one entry is in one of the three trees."""

    path: str
    place: Place
    entry: Entry
    doubt: Key | None = None  # itself, or the folder above it, whose pairing is doubtful


class Result(NamedTuple):
    entry: Entry
    key: Key


class Merge:
    """The constructor merges. `tree` is the result, and `conflicts` has the paths whose wanted change gave way.

    The paths in `leave`, of any of the trees, stay as they are now with all inside them, and are no conflicts. With
    `force`, the wanted side wins each conflict.
    """

    def __init__(
        self,
        base: Tree,
        wanted: Side,
        now: Side,
        merge_contents: MergeContents = lambda *_: None,
        *,
        leave: Collection[str] = (),
        force: bool = False,
    ) -> None:
        self._new_keys: dict[tuple[Place, int], Key] = {}
        self.base = self._versions(Side(base, {path: path for path in base}))
        self.wanted = self._versions(wanted)
        self.now = self._versions(now)
        self.conflicts: set[str] = set()
        self.merged: set[Key] = set()  # whose content has the edits of both sides
        self.held: set[Key] = set()  # whose wanted change has given way

        self._merge_contents, self._force = merge_contents, force
        self._chosen: dict[Key, tuple[Place, Entry]] = {}
        self._at: dict[Place, set[Key]] = defaultdict(set)
        self._inside: dict[Key, set[Key]] = defaultdict(set)
        self._unchecked: list[Key] = []
        self._brought_back: set[Key] = set()  # by force, and only once
        self._was_at = {version.place: key for key, version in self.base.items()}
        self._was_inside: dict[Key, list[Key]] = defaultdict(list)
        for key, version in self.base.items():
            self._was_inside[version.place[0]].append(key)
        self._wanted_at = {version.place: key for key, version in self.wanted.items()}
        self._backups = wanted.backups

        conflicting = [key for key in {**self.base, **self.wanted, **self.now} if not self._merge_entry(key)]
        for versions in (self.base, self.wanted, self.now):
            if leave:
                paths = {version.path: key for key, version in versions.items()}
                for path in covered(paths, leave):
                    self._hold(paths[path])
        for key in conflicting:
            self._conflict(key)
        self.tree = self._make_a_tree()

    def _versions(self, side: Side) -> dict[Key, Version]:
        """Index a tree by identity, each folder before what it holds.

        What both sides made at one place is one entry.
        """
        keys, versions = {"": ""}, dict[Key, Version]()
        for path in sorted(side.tree):
            folder, _, name = path.rpartition("/")
            entry, place = side.tree[path], (keys[folder], name)
            key = side.origins.get(path) or self._new_keys.setdefault((place, entry.kind), f"+{len(self._new_keys)}")
            keys[path] = key
            doubt = versions[place[0]].doubt if folder else None
            versions[key] = Version(path, place, entry, doubt or (key if path in side.doubtful else None))
        return versions

    # One entry at a time

    def _merge_entry(self, key: Key) -> bool:
        """Choose an entry's place and state. Returns False for a conflict, in which the wanted side was chosen."""
        base, wanted, now = self.base.get(key), self.wanted.get(key), self.now.get(key)
        if wanted and now:
            return self._merge_both(key, base, wanted, now)
        if not base:
            new = wanted or now
            assert new
            self._choose(key, new.place, new.entry)
            folder = self.now.get(new.place[0])
            return not (wanted and folder and folder.doubt and folder.path != self.wanted[new.place[0]].path)
        if wanted and _has_changed(base, wanted):
            self._choose(key, wanted.place, wanted.entry)
            if self._force and (wanted.place != base.place or wanted.place[0] in self._brought_back):
                self._brought_back.add(key)
            return False
        if wanted and wanted.place[0] in self._brought_back:  # a moved folder comes back with what it holds
            self._choose(key, wanted.place, wanted.entry)
            self._brought_back.add(key)
        return not (now and (now.doubt or _has_changed(base, now)))

    def _merge_both(self, key: Key, base: Version | None, wanted: Version, now: Version) -> bool:
        place = _pick(base and base.place, wanted.place, now.place)
        entry, is_clean = merge_entries(base and base.entry, wanted.entry, now.entry, self._merge_contents)
        if entry.content is not wanted.entry.content and entry.content is not now.entry.content:
            self.merged.add(key)
        self._choose(key, place if isinstance(place, tuple) else wanted.place, entry)
        if place is _NEITHER or not is_clean:
            return False
        if not base or wanted.path == now.path:
            return True
        return not ((wanted.doubt and _has_changed(base, now)) or (now.doubt and _has_changed(base, wanted)))

    def _choose(self, key: Key, place: Place, entry: Entry) -> None:
        self._remove(key)
        self._chosen[key] = place, entry
        self._at[place].add(key)
        self._inside[place[0]].add(key)
        self._unchecked.append(key)

    def _remove(self, key: Key) -> None:
        if chosen := self._chosen.pop(key, None):
            self._at[chosen[0]].remove(key)
            self._inside[chosen[0][0]].remove(key)
            self._unchecked += self._inside.get(key, ())

    # Giving way

    def _conflict(self, key: Key) -> None:
        if key in self.held:
            return
        wanted, now = self.wanted.get(key), self.now.get(key)
        self.conflicts.add((now or wanted or self.base[key]).path)
        if not self._force:
            # A folder that you moved is not emptied where it went.
            self._hold(key, whole=bool(now and not wanted and now.place != self.base[key].place))
            if wanted and wanted.doubt:
                self._hold(wanted.doubt)

    def _hold(self, first: Key, *, whole: bool = False) -> None:
        """Leave an entry as it is now, along with what it was to replace and what was to take its place.

        If it is a backup, its original stays too. With `whole`, so does all that was to be deleted inside it.
        """
        waiting = [(first, whole)]
        while waiting:
            key, whole = waiting.pop()
            if whole:
                waiting += [(child, True) for child in self._was_inside.pop(key, ()) if child not in self.wanted]
            if key in self.held:
                continue
            self.held.add(key)
            self.merged.discard(key)
            if now := self.now.get(key):
                self._choose(key, now.place, now.entry)
            else:
                self._remove(key)
            if key in self.base and (successor := self._wanted_at.get(self.base[key].place)):
                waiting.append((successor, False))  # the base keeps this entry, and has room for only one there
            if wanted := self.wanted.get(key):
                replaced = self._was_at.get(wanted.place)
                if replaced and replaced not in self.wanted:
                    waiting.append((replaced, True))
                if wanted.path in self._backups:
                    waiting.append((self._backups[wanted.path], False))

    def _is_as_now(self, key: Key) -> bool:
        return key in self.now and self.now[key].place == self._chosen[key][0]

    def _make_a_tree(self) -> dict[str, Result]:
        while True:
            while self._unchecked:
                self._check(self._unchecked.pop())
            tree, folders = {}, [("", "")]
            while folders:
                folder, above = folders.pop()
                for key in self._inside.get(folder, ()):
                    (_, name), entry = self._chosen[key]
                    tree[f"{above}/{name}"] = Result(entry, key)
                    folders.append((key, f"{above}/{name}"))
            if len(tree) == len(self._chosen):
                return dict(sorted(tree.items()))
            self._break_cycle(min(self._chosen.keys() - {result.key for result in tree.values()}))

    def _check(self, key: Key) -> None:
        if key not in self._chosen:
            return
        place = self._chosen[key][0]
        if place[0] and place[0] not in self._chosen:
            self._rescue(key, place[0])
        elif len(self._at[place]) > 1:
            (arriving, *_) = sorted(each for each in self._at[place] if not self._is_as_now(each))
            self._give_way(arriving, self._at[place] - {arriving})

    def _rescue(self, key: Key, folder: Key) -> None:
        """Deal with an entry whose folder has gone: either the folder stays after all, or the entry gives way."""
        if self._is_as_now(key) and self._force and key not in self.held:
            self.conflicts.add(self.now[key].path)
            self._force_out(key)
        elif self._is_as_now(key):
            if key not in self.held:
                self.conflicts.add(self.now[key].path)
                self.held.add(key)
            self._hold(folder)
        elif folder in self.held or folder in self._brought_back:
            self._hold(key)
        elif self._force:
            self.conflicts.add(self.wanted[key].path)
            self._brought_back.add(folder)
            self._choose(folder, self.wanted[folder].place, self.wanted[folder].entry)
        else:
            self._conflict(key)

    def _give_way(self, arriving: Key, others: set[Key]) -> None:
        if others <= self.held:
            self._hold(arriving)
        elif self._force:
            self.conflicts.add(self.wanted[arriving].path)
            for other in others:
                self._force_out(other)
        else:
            self.conflicts.add(self.wanted[arriving].path)
            self._hold(arriving)

    def _force_out(self, key: Key) -> None:
        """Take an entry from its place. It is deleted only if the wanted side has no other place for it."""
        place, entry = self._chosen[key]
        if key in self.wanted and self.wanted[key].place != place:
            self._choose(key, self.wanted[key].place, entry)
        else:
            self._remove(key)

    def _break_cycle(self, key: Key) -> None:
        """Give up a wanted move, where each side has moved one folder into the other."""
        seen = set()
        while key not in seen:
            seen.add(key)
            key = self._chosen[key][0][0]
        while self._is_as_now(key):
            key = self._chosen[key][0][0]
        self.conflicts.add(self.wanted[key].path)
        self._hold(key)


_NEITHER = object()


def merge_entries(base: Entry | None, ours: Entry, theirs: Entry, merge_contents: MergeContents) -> tuple[Entry, bool]:
    """Merge the content, the mode and the xattrs. Returns False if one of them is a conflict, and has ours there."""
    content = _pick(base.content if base else _NEITHER, ours.content, theirs.content)
    if content is _NEITHER:
        if not base:  # two unrelated entries
            return ours, False
        if (merged := merge_contents(base.content, ours.content, theirs.content)) is not None:
            content = merged
    mode = _merge_mode(base, ours, theirs)
    xattrs = _merge_xattrs(base.xattrs if base else (), ours.xattrs, theirs.xattrs)
    entry = Entry(
        ours.kind,
        ours.content if content is _NEITHER else content,
        ours.mode if mode is None else mode,
        ours.xattrs if xattrs is None else xattrs,
        ours.size,
        ours.mtime_ns,
    )
    return entry, not (content is _NEITHER or mode is None or xattrs is None)


def _pick(base: object, ours: Hashable, theirs: Hashable) -> Hashable:
    """Return the value of the side that has changed, if only one has or both agree."""
    if theirs == base:
        return theirs if ours == base else ours
    return theirs if ours in (base, theirs) else _NEITHER


def _has_changed(base: Version, side: Version) -> bool:
    if side.place != base.place:
        return True
    if base.entry.is_folder and base.entry.mode is None:
        return False  # what it holds speaks for itself
    return not side.entry.is_like(base.entry)


def _merge_mode(base: Entry | None, ours: Entry, theirs: Entry) -> int | None:
    if ours.mode == theirs.mode or ours.mode is None or theirs.mode is None:
        return theirs.mode
    if not base:
        return ours.mode & theirs.mode
    return None if base.mode is None else merge_modes(base.mode, ours.mode, theirs.mode)


def _merge_xattrs(base: Xattrs, ours: Xattrs, theirs: Xattrs) -> Xattrs | None:
    if ours in (base, theirs):
        return theirs
    sides = [dict(each) for each in (base, ours, theirs)]
    merged = {name: _pick(*(side.get(name) for side in sides)) for name in sorted({*sides[1], *sides[2]})}
    if _NEITHER in merged.values():
        return None
    return tuple((name, value) for name, value in merged.items() if isinstance(value, str))
