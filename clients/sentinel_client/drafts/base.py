"""A draft's base: what the folders held when it began, or last landed or synced.

For a private copy it has every entry. Behind an overlay it has only those that the layer covers, because a command
sees all others as they are when it starts.
"""

import os
import stat
from collections.abc import Hashable
from typing import Any, NamedTuple

from sentinel.merge.entries import Entry, Xattrs
from sentinel_client.drafts import files
from sentinel_client.drafts.contents import Content, Texts
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.log import Trace
from sentinel_client.drafts.store import Damaged, Draft
from sentinel_client.sandbox.removing import remove_tree

UNKNOWN = -1  # as a size: only the kind of the entry is known
UNSTAMPED = "?"  # as a stamp: the entry is there, and must be compared to know more


class Recorded(NamedTuple):
    """One entry of the base. Its fields are stored by position."""

    id: int  # stays the same when the entry moves
    mode: int  # with the kind
    size: int
    mtime_ns: int
    real: str | None  # the stamp that the real entry has while it is as recorded
    drafted: str | None = None  # the same for the draft's. None while the real one shows through an overlay.
    digest: str | None = None  # of a link, its text
    text: int | None = None  # where the texts have it
    xattrs: Xattrs = ()

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def inode(self) -> int | None:
        return int(self.real.partition(":")[0]) if self.real else None


def new_id() -> int:
    return int.from_bytes(os.urandom(6))


def record_of(found: Found, identity: int) -> Recorded:
    """Of a real entry, as it is now."""
    info = found.info
    digest = files.link_text(found.source) if stat.S_ISLNK(info.st_mode) else None
    xattrs = files.xattrs_of(found.source)
    return Recorded(
        identity, info.st_mode, info.st_size, info.st_mtime_ns, files.stamp_of(info), None, digest, None, xattrs
    )


def from_row(row: list[Any]) -> Recorded:
    row[-1] = tuple(map(tuple, row[-1])) if row[-1] else ()
    return Recorded(*row)


class Base:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._finish_swap()
        stored = draft.read("base") or {"entries": {}, "settled": {}, "trace": None}
        try:
            self.entries: dict[str, Recorded] = {path: from_row(row) for path, row in stored["entries"].items()}
            # Paths behind an overlay whose base has been recorded, if only as absent. True: with all inside.
            self.settled: dict[str, bool] = stored["settled"]
            self.trace = Trace(*stored["trace"]) if stored["trace"] else Trace(0, {}, {})
        except (KeyError, TypeError, AttributeError, IndexError):
            raise Damaged(draft.name) from None
        if not self.entries.keys() >= set(draft.record.copies):
            raise Damaged(draft.name)
        self.texts = Texts(draft.folder / "texts")
        self.is_saved = True

    def save(self, part: str = "base") -> None:
        self._draft.write(part, {"entries": self.entries, "settled": self.settled, "trace": self.trace})
        self.is_saved = True

    def save_with_layer(self, layer: str) -> None:
        """Put a new layer in the place of the overlay's. After a crash both are new, or both are old."""
        folder = self._draft.folder
        self.save("next")
        os.rename(layer, folder / "next")
        self._finish_swap()

    def _finish_swap(self) -> None:
        folder = self._draft.folder
        if not (folder / "next.json").exists():
            return
        if (folder / "next").exists():
            if (folder / "upper").exists():
                remove_tree(folder / "previous")
                (folder / "upper").rename(folder / "previous")
            (folder / "next").rename(folder / "upper")
        if (folder / "previous").exists():
            (folder / "next.json").replace(folder / "base.json")
            remove_tree(folder / "previous")
        else:
            (folder / "next.json").unlink()

    def entry_of(self, recorded: Recorded) -> Entry:
        kind = stat.S_IFMT(recorded.mode)
        content: Hashable = None
        if kind == stat.S_IFREG:
            kept = None if recorded.text is None else (self.texts, recorded.text)
            content = Content(recorded.size, recorded.digest, kept)
        elif kind == stat.S_IFLNK:
            content = recorded.digest or object()
        mode = None if recorded.size == UNKNOWN else stat.S_IMODE(recorded.mode)
        return Entry(kind, content, mode, recorded.xattrs, recorded.size, recorded.mtime_ns)

    def with_content(self, recorded: Recorded, content: Hashable) -> Recorded:
        """Add what has been learned of its bytes, and keep them if they are text."""
        if isinstance(content, Content):
            content.keep(self.texts)
            return recorded._replace(digest=content.known_digest, text=content.kept[1] if content.kept else None)
        return recorded._replace(digest=content if isinstance(content, str) else None)
