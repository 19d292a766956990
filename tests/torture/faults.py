"""Faults at the Nth call that changes something, be it a system call of the executor or a commit of the store."""

import errno
import sqlite3
from collections import Counter

from sentinel.engine.execute.kernel import Kernel
from sentinel.store.database import Database

READING = {"forget_folders", "lstat", "listdir", "getxattr", "opened"}
CHANGING = sorted(name for name in vars(Kernel) if not name.startswith("_") and name not in READING)
MODES = ("once", "from then on", "crash")

tally = Counter()


class Crash(BaseException):
    """No handler of the product's catches it, so nothing more happens on the disks."""


class Faults:
    def __init__(self, at=None, mode="crash", before_crash=None):
        self.at, self.mode, self.before_crash = at, mode, before_crash
        self.calls = 0

    @property
    def struck(self):
        return self.at is not None and self.calls > self.at

    def due(self):
        first, self.calls = self.calls == self.at, self.calls + 1
        if first:
            tally["power cuts" if self.before_crash else "injected faults"] += 1
        if self.struck and self.mode == "crash":
            if first and self.before_crash:
                self.before_crash()
            raise Crash
        return first or (self.struck and self.mode == "from then on")


class FaultyKernel(Kernel):
    def __init__(self, faults, *, hard_links=True):
        super().__init__()
        self.faults = faults
        self._hard_links = hard_links
        for name in CHANGING:
            setattr(self, name, self._guarded(getattr(self, name)))

    def _guarded(self, call):
        def guarded(*arguments):
            if self.faults.due():
                raise OSError((errno.EIO, errno.ENOSPC)[self.faults.calls % 2], "An injected fault")
            return call(*arguments)

        return guarded

    def write(self, descriptor, data):
        """In two halves, so that a fault can tear it."""
        super().write(descriptor, data[: len(data) // 2])
        if data and self.faults.due():
            raise OSError(errno.ENOSPC, "An injected fault")
        super().write(descriptor, data[len(data) // 2 :])

    def link(self, source, destination):
        if not self._hard_links and ".sentinel-" not in source and "/kept/" not in source:
            raise OSError(errno.EPERM, "No hard links here")
        super().link(source, destination)


class FaultyDatabase(Database):
    """A commit fails for lack of room before it happens, or with an I/O error although it did happen."""

    def __init__(self, path, faults):
        self.faults = faults
        super().__init__(path)

    def commit(self):
        self._maybe_fail(sqlite3.SQLITE_FULL)
        super().commit()
        self._maybe_fail(sqlite3.SQLITE_IOERR)

    def _maybe_fail(self, code):
        if self.faults.due() and self.faults.calls == self.faults.at + 1:
            error = sqlite3.OperationalError("an injected fault")
            error.sqlite_errorcode = code
            raise error
