"""The new entries that a sync brings into a draft, made where no command can reach them."""

import errno
import itertools
import os
import stat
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
        names: dict[tuple[int, int], str] = {}
        for path, (entry, key) in merge.tree.items():
            now = merge.now.get(key)
            if (now and now.entry.content == entry.content) or self._shows_through(merge, path):
                continue
            found = self._comparison.in_real[merge.wanted[key].path]
            inode = found.info.st_dev, found.info.st_ino
            try:
                if key in earlier:
                    self.staged[key] = earlier[key]
                elif inode in names and key not in merge.merged:
                    os.link(names[inode], name := self.new_name(), follow_symlinks=False)
                    self.staged[key] = name
                else:
                    self.staged[key] = self._make(entry, found)
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise
                failed.append(found.source)
                continue
            if key not in merge.merged:
                names[inode] = self.staged[key]
        return failed

    def _shows_through(self, merge: Merge, path: str) -> bool:
        entry, key = merge.tree[path]
        real = merge.wanted[key]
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
