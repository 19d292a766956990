"""A draft's base: what the folders held when it began, or last landed or synced.

For a private copy it has every entry. Behind an overlay it has only those that the layer covers, because a command
sees all others as they are when it starts.
"""

import json
import os
import stat
import weakref
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Any

from sentinel.merge.entries import Entry
from sentinel_client.drafts.contents import Content, Texts
from sentinel_client.drafts.log import Trace
from sentinel_client.drafts.recorded import UNKNOWN, Recorded, RecordedTree
from sentinel_client.drafts.store import Damaged, Draft
from sentinel_client.sandbox.removing import remove_tree

_FILE, _NEXT_FILE, _GROWN_FILE = "base.jsonl", "next.jsonl", "grown.jsonl"
_PROPOSED_FILE = "proposed.jsonl"
_DIGITS = 20  # of the first line, which gives the offset of the last


class Base:
    def __init__(self, draft: Draft, name: str = _FILE) -> None:
        self._draft = draft
        self._finish_swap()
        self._finish_growing()
        self._file = -1
        stored: dict[str, Any] = {"index": [], "settled": {}, "trace": (0, {}, {})}
        try:
            with suppress(FileNotFoundError):
                self._file = os.open(draft.folder / name, os.O_RDONLY)
                weakref.finalize(self, os.close, self._file)
                offset = int(os.read(self._file, _DIGITS))
                stored = json.loads(os.pread(self._file, os.fstat(self._file).st_size - offset, offset))
            self.entries = RecordedTree(stored["index"], partial(os.pread, self._file), Damaged(draft.name))
            # Paths behind an overlay whose base has been recorded, if only as absent. True: with all inside.
            self.settled: dict[str, bool] = stored["settled"]
            self.trace = Trace(*stored["trace"])
            # The id of each entry that you are known to have renamed, by its real path. A landing may rewrite it
            # there before a sync has moved it here, and then its stamp proves nothing any more.
            self.renamed: dict[str, int] = stored.get("renamed", {})
        except (OSError, ValueError, KeyError, TypeError):
            raise Damaged(draft.name) from None
        if name == _FILE and not all(top in self.entries for top in draft.record.copies):
            raise Damaged(draft.name)
        self.texts = Texts(draft.folder / "texts")
        self.is_saved = True

    @staticmethod
    def note_proposal(draft: Draft) -> None:
        """Keep the saved base under a second name while the draft's proposal waits, and no longer."""
        (draft.folder / _PROPOSED_FILE).unlink(missing_ok=True)
        if draft.record.proposal:
            with suppress(FileNotFoundError):
                os.link(draft.folder / _FILE, draft.folder / _PROPOSED_FILE)

    def as_proposed(self) -> "Base | None":
        """Return the base as it was when the draft was proposed, if it has been saved since."""
        with suppress(FileNotFoundError):
            if not (self._draft.folder / _PROPOSED_FILE).samefile(self._draft.folder / _FILE):
                return Base(self._draft, _PROPOSED_FILE)
        return None

    def save(self, name: str = _FILE) -> None:
        with self._draft.replacing(name) as file:
            file.seek(_DIGITS)
            last = {"index": self.entries.write(file), "settled": self.settled, "trace": self.trace}
            if self.renamed:
                last["renamed"] = self.renamed
            offset = file.tell()
            file.write(json.dumps(last).encode())
            file.seek(0)
            file.write(f"{offset}\n".rjust(_DIGITS).encode())
        self.is_saved = True

    def save_with_record(self) -> None:
        """Save the base and the record after a copy was added. After a crash both have that copy, or neither has."""
        self.save(f"{len(self._draft.record.copies)}.{_GROWN_FILE}")
        self._draft.save()
        self._finish_growing()

    def _finish_growing(self) -> None:
        with suppress(FileNotFoundError):
            folder = self._draft.folder
            (folder / f"{len(self._draft.record.copies)}.{_GROWN_FILE}").replace(folder / _FILE)

    def save_with_layer(self, layer: str) -> None:
        """Put a new layer in the place of the overlay's. After a crash both are new, or both are old."""
        remove_tree(self._draft.folder / "previous")  # a leftover would pass for a swap that had begun
        self.save(_NEXT_FILE)
        os.rename(layer, self._draft.folder / "next")
        self._finish_swap()

    def _finish_swap(self) -> None:
        folder = self._draft.folder
        if not (folder / _NEXT_FILE).exists():
            return
        if (folder / "next").exists():
            if (folder / "upper").exists():
                (folder / "upper").rename(folder / "previous")
            (folder / "next").rename(folder / "upper")
        if (folder / "previous").exists():
            (folder / _NEXT_FILE).replace(folder / _FILE)
            remove_tree(folder / "previous")
        else:
            (folder / _NEXT_FILE).unlink()

    def entry_of(self, recorded: Recorded) -> Entry:
        """Describe a recorded entry for the merge."""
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
        """Add an entry's digest to its record, and keep its bytes if they are text."""
        if isinstance(content, Content):
            content.keep(self.texts)
            return recorded._replace(digest=content.known_digest, text=content.kept[1] if content.kept else None)
        return recorded._replace(digest=content if isinstance(content, str) else None)
