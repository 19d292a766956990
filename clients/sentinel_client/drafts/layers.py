"""Making an overlay's layer anew, so that it holds only what is still the draft's own.

What has landed, and what was copied up without being changed, would hide your later edits from the next command. In
the new layer your files show through there. Files are linked into it, so nothing is copied.
"""

import os
import stat
from collections import defaultdict
from contextlib import suppress

from sentinel.merge.entries import name_of, parent_of, with_ancestors
from sentinel.merge.trees import Key, Merge
from sentinel_client.drafts import files, times
from sentinel_client.drafts.comparison import Comparison
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.recorded import UNSTAMPED
from sentinel_client.drafts.staging import Staging
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.overlays import is_opaque
from sentinel_client.sandbox.removing import remove_tree


class NewLayer:
    """Builds a new layer beside the old one, from a merge of the real tree into the draft."""

    def __init__(self, comparison: Comparison, merge: Merge, staging: Staging) -> None:
        self._comparison, self._merge, self._staged = comparison, merge, staging.staged
        self._root = f"{comparison.draft.folder}/building"
        self._folders: list[tuple[str, Found | None]] = []
        tree, real = merge.tree, comparison.real.tree
        self._kept = {result.key for result in tree.values()}
        self.changed = [path for path, (entry, key) in tree.items() if self._has_changed(path, key)]
        self._whiteouts = {path for path in real if path not in tree and self._is_folder(parent_of(path))}
        deleted = [version.path for key, version in merge.base.items() if key not in self._kept and key in merge.held]
        self._untouched = self._outside_the_merge()
        own = {*self._own(), *map(parent_of, (*self._whiteouts, *self._untouched, *deleted))}
        self._paths = with_ancestors(own) & tree.keys()

        remove_tree(comparison.draft.folder / "building")
        os.mkdir(self._root, 0o700)
        for path in sorted({*self._paths, *self._whiteouts, *self._untouched}):
            self._add(path)
        for path, found in reversed(self._folders):
            self._finish_folder(path, found)

    def _is_folder(self, path: str) -> bool:
        return not path or (path in self._merge.tree and self._merge.tree[path].entry.is_folder)

    def _has_changed(self, path: str, key: Key) -> bool:
        now = self._merge.now.get(key)
        return not (now and now.path == path and now.entry.is_like(self._merge.tree[path].entry))

    def _own(self) -> set[str]:
        """Return the paths at which the draft differs from the real tree, with all their hard links."""
        own, names = self._proposed(), defaultdict(list)
        for path, (entry, key) in self._merge.tree.items():
            real, now = self._merge.wanted.get(key), self._merge.now.get(key)
            is_dated = now and times.new_time_of(self._comparison, key, now)
            is_regrouped = now and "regroup" in self._comparison.marks.get(now.path, ())
            if is_dated or is_regrouped or not (real and real.path == path and real.entry.is_like(entry)):
                own.add(path)
            if now and not entry.is_folder and (found := self._comparison.in_draft.get(now.path)):
                names[found.info.st_ino].append(path)
        linked = (paths for paths in names.values() if len(paths) > 1)
        return own.union(*(paths for paths in linked if not (own.isdisjoint(paths) and self._are_one_real_file(paths))))

    def _are_one_real_file(self, paths: list[str]) -> bool:
        return len({self._comparison.in_real[path].info.st_ino for path in paths}) == 1

    def _proposed(self) -> set[str]:
        """Return the layer's paths that a waiting proposal concerns.

        A command may have taken such a change back. If the proposal then lands, the entry must differ from the base.
        """
        comparison = self._comparison
        noted = comparison.draft.read("landing") if comparison.draft.record.proposal else None
        ids = dict(noted["rows"]["paths"]) if noted else {}
        in_layer = (key for key, now in self._merge.now.items() if now.path in comparison.whole_layer)
        keys = {key for key in in_layer if (recorded := comparison.base.entries.get(key)) and recorded.id in ids}
        return {path for path, result in self._merge.tree.items() if result.key in keys}

    def _outside_the_merge(self) -> set[str]:
        """Return the layer's scratch and git's files, which go into the new layer as they are."""
        comparison, found = self._comparison, set[str]()
        for path in sorted({*comparison.whole_layer, *comparison.whiteouts}):
            is_merged = path in comparison.before or path in comparison.drafted.tree or path in comparison.real.tree
            is_landed = path in comparison.whiteouts and not os.path.lexists(path)
            if not (is_merged or is_landed) and (parent_of(path) in found or self._is_folder(parent_of(path))):
                found.add(path)
        return found

    def _add(self, path: str) -> None:
        entry, key = self._merge.tree.get(path, (None, ""))
        now = self._merge.now.get(key)
        found = self._comparison.whole_layer.get(now.path if now else path)
        with files.opened(self._root + parent_of(path)) as folder:
            if not entry and (path in self._whiteouts or not found):
                os.mknod(name_of(path), stat.S_IFCHR, dir_fd=folder)
            elif entry.is_folder if entry else found and stat.S_ISDIR(found.info.st_mode):
                os.mkdir(name_of(path), 0o700, dir_fd=folder)
                # Or the kernel sets it at the first lookup, and tar finds that the folder has changed meanwhile.
                os.setxattr(f"/proc/self/fd/{folder}/{name_of(path)}", "user.overlay.impure", b"y")
                self._folders.append((path, found))
            elif key in self._staged or found:
                source = self._staged[key] if key in self._staged or not found else found.source
                with files.opened(parent_of(source)) as above:
                    os.link(name_of(source), name_of(path), src_dir_fd=above, dst_dir_fd=folder, follow_symlinks=False)
                if entry and now and entry.kind == stat.S_IFREG and entry[2:4] != now.entry[2:4]:
                    with files.opened(self._root + path) as descriptor:
                        files.set_rights(descriptor, entry.mode or 0, entry.xattrs)
            else:  # it showed through at a path that you have left
                self._paths.discard(path)

    def _finish_folder(self, path: str, found: Found | None) -> None:
        like = found or self._comparison.in_real.get(path)
        with files.opened(self._root + path) as descriptor:
            place = f"/proc/self/fd/{descriptor}"
            if like:
                with suppress(PermissionError):  # you are not in that group
                    os.chown(place, -1, like.info.st_gid)
                os.utime(place, ns=(like.info.st_atime_ns, like.info.st_mtime_ns))
            if path in self._merge.tree and (entry := self._merge.tree[path].entry).mode is not None:
                files.set_rights(descriptor, entry.mode, entry.xattrs)
            elif like:
                if found and is_opaque(found.source):
                    os.setxattr(place, "user.overlay.opaque", b"y")
                files.set_rights(descriptor, stat.S_IMODE(like.info.st_mode), files.xattrs_of(like.source))

    def put_in_place(self, paths: dict[Key, str]) -> None:
        """Swap the layers, and drop from the base all that shows through again.

        `paths` says where the advanced base has each entry of the merge.
        """
        base, copies = self._comparison.base, self._comparison.draft.record.copies
        own = {self._merge.tree[path].key for path in self._paths}
        needed = {path for key, path in paths.items() if key in own or key not in self._kept}
        ways = with_ancestors({*needed, *copies})
        for path, recorded in reversed(list(base.entries.walk(skip=copies))):
            if path not in ways:
                del base.entries[path]
            else:
                base.entries[path] = recorded._replace(drafted=UNSTAMPED if path in needed else None)
        base.settled = {path: not self._is_folder(path) for path in (*self._paths, *self._whiteouts)}
        namespaces.sync_filesystem(self._comparison.draft.folder)
        base.save_with_layer(self._root)
