"""What a draft would change, less what would harm something that its commands never saw."""

import gc
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

from sentinel.protocol.locations import AREA_NAME
from sentinel_client.drafts.baseline import Baseline
from sentinel_client.drafts.matching import match
from sentinel_client.drafts.progress import Progress
from sentinel_client.drafts.renames import renamed
from sentinel_client.drafts.scan import Entry, Scan
from sentinel_client.drafts.store import Draft

_AREA = f"{AREA_NAME}-"


@contextmanager
def compare(draft: Draft, *, despite_conflicts: bool = False, without: Collection[str] = ()) -> Iterator["Difference"]:
    """The draft must be held. Its files can be read until the block ends."""
    with ExitStack() as restore:
        gc.disable()  # it would go through the growing trees again and again
        restore.callback(gc.enable)
        restore.callback(gc.freeze)
        with Progress("Reading the draft") as progress:
            scan = Scan(draft.layer.upper, draft.record["folders"], restore, progress)
        with Progress("Comparing") as progress:
            difference = Difference(draft, scan, despite_conflicts, without, progress)
        yield difference


class Difference:
    """An old entry without a partner is to be deleted, unless it is `kept`. A new one without a partner is made."""

    def __init__(
        self, draft: Draft, scan: Scan, despite_conflicts: bool, without: Collection[str], progress: Progress
    ) -> None:
        self.scan = scan
        self.began_ns = draft.record["began_ns"]
        self.baseline = Baseline(draft)
        self.olds = [old for top, _ in scan.tops for old in top.walk()]
        self.news = [new for _, top in scan.tops for new in top.walk()]
        self.changed = {old for top, _ in scan.tops for old in self.baseline.changed(top)}
        self.conflicts: set[str] = set()
        self.kept: set[Entry] = set()
        self.keeps_mode: set[Entry] = set()  # old folders

        self._fixed: set[Entry] = set()  # kept, and not to be moved either
        self._leave_out(set(draft.record["hidden"]), without)
        hints = renamed(draft, self.olds, self.news)
        self._match(hints, progress)
        vanished = [new for new in self.news if self._has_vanished(new)]
        if despite_conflicts:
            self.conflicts = {*(old.path for old in self.changed if self._is_harmed(old)), *(n.path for n in vanished)}
            self.changed = set()
            vanished = []
        for new in vanished:
            self._drop(new)
        # Leaving one change out can leave something in the way of another.
        while self._give_way() or vanished:
            vanished = []
            self._match(hints, progress)
        self.conflicts -= {os.path.dirname(path) for path in self.conflicts} & {old.path for old in self.kept}

    def _leave_out(self, hidden: set[str], unwanted: Collection[str]) -> None:
        for entry in (*self.olds, *self.news):
            if is_hidden := entry.path in hidden or f"{entry.name}-".startswith(_AREA):
                self.scan.lose(entry.path, "hidden")
            if is_hidden or entry.path in unwanted:
                if entry.source == entry.path:
                    self._keep(entry, whole=True)
                    self._fixed.update(entry.ancestors())
                elif entry.parent:
                    del entry.parent.children[entry.name]
                else:
                    entry.children.clear()

    def _match(self, hints: dict[Entry, Entry], progress: Progress) -> None:
        merged = self.scan.merged
        self.news = [new for _, top in self.scan.tops for new in top.walk()]
        staying = set(self.news) & merged
        for entry in self.olds:
            if (partner := entry.partner) and partner not in staying:
                partner.partner = entry.partner = None
        present = set(self.news)
        free = [old for old in self.olds if old not in self._fixed]
        # A folder that must stay where it is can still be the one that has its name.
        for new in self.news if self._fixed else ():
            if (old := new.occupant) and old in self._fixed and old.is_folder and new.is_folder and not new.partner:
                old.partner, new.partner = new, old
        match(free, self.news, {new: old for new, old in hints.items() if new in present}, progress)

    def _has_vanished(self, new: Entry) -> bool:
        folder = new.parent.partner if new.parent and new.parent in self.scan.merged else None
        return bool(folder and not (new.partner or new.occupant) and self.baseline.has_vanished(new, folder))

    def _is_harmed(self, old: Entry) -> bool:
        new = old.partner
        if not new:
            return True
        return old.mode != new.mode or not (old.is_folder or new.same_content(old))

    def _give_way(self) -> bool:
        """Keep what the person changed. Returns whether a new entry had to be left out for it."""
        dropped = False
        for old in self.changed - self.kept:
            if not self._is_harmed(old):
                continue
            self.conflicts.add(old.path)
            if old.partner and old.is_folder:
                self.keeps_mode.add(old)
                continue
            self._keep(old)
            if old.partner:
                self._drop(old.partner, named=False)
                dropped = True
        for new in self.news if self.kept else ():
            in_the_way = new.occupant
            if in_the_way and in_the_way in self.kept and not in_the_way.partner and self._is_present(new):
                self._drop(new, named=in_the_way.path not in self.conflicts)
                dropped = True
        return dropped

    def _is_present(self, new: Entry) -> bool:
        return bool(new.parent and new.name in new.parent.children)

    def _keep(self, old: Entry, *, whole: bool = False) -> None:
        entries = list(old.walk()) if whole else [old]
        self._fixed.update(entry for entry in entries if whole or not entry.is_folder)
        self.kept.update(entries, old.ancestors())

    def _drop(self, new: Entry, *, named: bool = True) -> None:
        """What was to be moved there stays where it is."""
        if named:
            self.conflicts.add(new.path)
        if new.parent:
            new.parent.children.pop(new.name, None)
        for entry in new.walk():
            if entry.partner:
                self._keep(entry.partner, whole=True)

    def may_be_newer(self, old: Entry) -> bool:
        return old.info.st_ctime_ns >= self.began_ns

    def unchanged(self) -> list[Entry]:
        """The old entries that are known to be as they were when the draft began."""
        return [old for old in self.olds if old not in self.changed or (old.is_folder and not self._is_harmed(old))]

    def is_outdated(self) -> bool:
        """Whether one of the files has been changed since it was compared."""
        for old in self.olds:
            if old not in self.kept and not (old.is_folder and old.partner):
                try:
                    if os.lstat(old.path).st_ctime_ns != old.info.st_ctime_ns:
                        return True
                except OSError:
                    return True
        return False
