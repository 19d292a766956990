"""Removing what the store no longer needs: litter on every volume, and content that has been released."""

import threading
from collections.abc import Iterable
from contextlib import suppress

import structlog

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.litter import Litter, sweep, sync_sweep
from sentinel.store.store import Store

log = structlog.get_logger()


class Sweeper:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sweeping = threading.Lock()

    def sweep(self, litter: Iterable[Litter], kernel: Kernel, *, tidy_area: bool) -> list[Litter]:
        """Returns what is gone. The rest stays listed, and is tried again later."""
        self._store.content.trim()
        gone = []
        with self._sweeping:
            for each in litter:
                try:
                    if sweep(each, kernel, tidy_area=tidy_area):
                        gone.append(each)
                except OSError as error:
                    log.warning("could not remove litter", folder=each.folder, cause=error.strerror)
            kernel.forget_folders()
        return gone

    def settle(self, kernel: Kernel) -> None:
        """Remove all litter, and strike off what is durably gone. Only between transactions."""
        listed = self._store.litter.by_number()
        gone = {number: each for number, each in listed.items() if self.sweep([each], kernel, tidy_area=True)}
        synced = set()
        for root, each in {each.root: each for each in gone.values()}.items():
            with suppress(OSError):
                sync_sweep(each, kernel)
                synced.add(root)
        kernel.forget_folders()
        if synced:
            self._store.litter.strike_off(number for number, each in gone.items() if each.root in synced)
