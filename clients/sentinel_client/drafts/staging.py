"""The new entries that a sync brings into a draft, made where no command can reach them."""

import errno
import itertools
import os
import stat
from collections.abc import Hashable
from contextlib import suppress

from sentinel.merge.entries import Entry
from sentinel.merge.trees import Key, Merge
from sentinel_client.drafts import files
from sentinel_client.drafts.comparison import Comparison
from sentinel_client.drafts.contents import Content
from sentinel_client.sandbox.removing import remove_tree


class Staging:
    """Makes a sync's new entries in a folder of its own. They get the present time, so that a build sees them."""

    def __init__(self, comparison: Comparison) -> None:
        self.staged: dict[Key, str] = {}
        self._comparison = comparison
        self._folder = comparison.draft.folder / "staging"
        self._numbers = itertools.count()

    def __enter__(self) -> "Staging":
        remove_tree(self._folder)
        return self

    def __exit__(self, *_: object) -> None:
        remove_tree(self._folder)

    def new_name(self) -> str:
        if not (number := next(self._numbers)):
            self._folder.mkdir(0o700)
        return f"{self._folder}/{number}"

    def stage(self, merge: Merge) -> list[str]:
        """Make each entry of the merge that the draft lacks. Returns the real paths that could not be read."""
        failed, earlier, self.staged = [], self.staged, {}
        names: dict[Hashable, str] = {}
        for path, (entry, key) in merge.tree.items():
            now = merge.now.get(key)
            if (now and now.entry.content == entry.content) or self._shows_through(merge, path):
                continue
            found = self._comparison.in_real[merge.wanted[key].path]
            # Merged names stay one file only if they are one on both sides.
            drafted = self._comparison.in_draft.get(now.path) if now and key in merge.merged else None
            inode = found.info.st_dev, found.info.st_ino, entry[2:4], drafted and (drafted.info.st_ino, entry.content)
            try:
                if key in earlier:
                    self.staged[key] = earlier[key]
                elif inode in names:
                    os.link(names[inode], name := self.new_name(), follow_symlinks=False)
                    self.staged[key] = name
                else:
                    self.staged[key] = self._make(entry, found)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                failed.append(found.source)
                continue
            names[inode] = self.staged[key]
        return failed

    def _shows_through(self, merge: Merge, path: str) -> bool:
        """Whether an entry needs no place in the layer. One that is there already may have to stay, as for a touch."""
        entry, key = merge.tree[path]
        real = merge.wanted[key]
        if key in merge.now and merge.now[key].path in self._comparison.whole_layer:
            return False
        return self._comparison.copy_of(path) is None and real.path == path and real.entry.is_like(entry)

    def _make(self, entry: Entry, found: files.Found) -> str:
        name, content = self.new_name(), entry.content
        if entry.kind == stat.S_IFLNK:
            os.symlink(os.readlink(found.source), name)
            return name
        if entry.is_folder:
            os.close(files.open_plain(found.source, files.FOLDER))  # one that cannot be read must not look empty
            os.mkdir(name)
        elif not isinstance(content, Content):
            os.mknod(name, entry.kind | 0o600)
        elif content.data is not None:
            with open(name, "xb") as file:
                file.write(content.data)
        else:
            files.copy_file(found, name)
        if found.info.st_gid != os.getegid():
            with suppress(PermissionError):  # you are not in that group
                os.chown(name, -1, found.info.st_gid)
        with files.opened(name) as descriptor:
            files.set_rights(descriptor, (entry.mode or 0) | (0o700 if entry.is_folder else 0), entry.xattrs)
        return name
