"""Removing what the store no longer needs: litter on every volume, and content that has been released."""

import threading
from collections.abc import Iterable
from contextlib import suppress

import structlog

from sentinel.engine.errands import reach
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.litter import Litter, sweep, sync_sweep
from sentinel.engine.hangs import Hung
from sentinel.store.store import Store

log = structlog.get_logger()


class Sweeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sweeping: dict[str, threading.Lock] = {}  # by volume, since a thread may hang with one

    def sweep(self, litter: Iterable[Litter], kernel: Kernel, *, tidy_area: bool) -> list[Litter]:
        """Returns what is gone. The rest stays listed, and is tried again later."""
        self._store.content.trim()
        gone = []
        for each in litter:
            try:
                reach(each.folder)
                with self._sweeping.setdefault(each.root, threading.Lock()):
                    if sweep(each, kernel, tidy_area=tidy_area):
                        gone.append(each)
            except Hung:
                continue
            except OSError as error:
                log.warning("could not remove litter", folder=each.folder, cause=error.strerror)
        kernel.forget_folders()
        return gone

    def roots(self) -> list[str]:
        """Of the volumes that have litter."""
        return list(dict.fromkeys(each.root for each in self._store.litter.by_number().values()))

    def settle(self, root: str, kernel: Kernel) -> None:
        """Remove a volume's litter, and strike off what is durably gone. Only between transactions on it."""
        listed = {number: each for number, each in self._store.litter.by_number().items() if each.root == root}
        if gone := [number for number, each in listed.items() if self.sweep([each], kernel, tidy_area=True)]:
            with suppress(OSError):
                sync_sweep(listed[gone[-1]], kernel)
                kernel.forget_folders()
                self._store.litter.strike_off(gone)
