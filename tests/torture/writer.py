"""Another program, which writes all over the user's folders just before the Nth call."""

import os
import time
from contextlib import suppress

from tests.support.trees import entries
from tests.torture.faults import Faults, tally

HABITS = ("adds files", "overwrites", "saves by rename", "appends", "keeps appending", "keeps adding files")


class Writer(Faults):
    """The daemon crashes `crash_after` calls later, if that is given. Each write is a mark of its own."""

    def __init__(self, folders, habit, start, crash_after=None):
        super().__init__(None if crash_after is None else start + crash_after)
        self.marks = []
        self._roots, self._habit, self._start = folders, habit, start
        self._folders, self._files = [], []

    def due(self):
        if self.calls == self._start:
            tally["meddlings"] += 1
            self._look_around()
        if self.calls == self._start or (self._habit.startswith("keeps") and 0 < self.calls - self._start < 6):
            self._write()
        return super().due()

    def _look_around(self):
        """Only once. A name that has gone later is made anew, as a logger would."""
        found = [path for root in self._roots for path in (root, *entries(root)) if not path.is_symlink()]
        self._folders = [path for path in found if path.is_dir()]
        self._files = list(
            {(path.stat().st_dev, path.stat().st_ino): path for path in found if path.is_file()}.values()
        )

    def _write(self):
        for path in self._folders if "add" in self._habit else self._files:
            mark = b"{%04d}" % len(self.marks)
            with suppress(OSError):
                self._leave(mark, path)
                self.marks.append(mark)

    def _leave(self, mark, path):
        if "add" in self._habit:
            path.mkdir(parents=True, exist_ok=True)
            (path / mark.decode()).write_bytes(mark)
        elif self._habit == "saves by rename":
            (draft := path.with_name("draft~")).write_bytes(mark)
            draft.replace(path)
        else:
            with path.open("r+b" if self._habit == "overwrites" else "ab") as file:
                file.write(mark)
            os.utime(path, ns=(time.time_ns(),) * 2)  # a person is slower than the kernel's clock
