"""The store's account of slots: those kept for undo, and those that are litter."""

import json
import os
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

import structlog

from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.litter import Litter, sweep, sync_sweep
from sentinel.engine.execute.steps import Displace, SlotStep, Truncate
from sentinel.engine.seals import Seal
from sentinel.store.database import Store, StoreFailure, encode
from sentinel.store.records import timestamp

log = structlog.get_logger()


class Kept(NamedTuple):
    owner: str
    root: str
    slot: str
    path: str
    size: int
    successor: Seal | None


class Shelf:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sweeping = threading.Lock()

    # Inside a transaction

    def keep(self, owner: str, journal: Journal, ops: Collection[int]) -> None:
        """From now on, the owner keeps just what these operations displaced. Rows stay in the order of displacing."""
        wanted = {
            os.fsencode(slot): step
            for step in journal.steps
            if isinstance(step, SlotStep) and step.op in ops and (slot := step.keeps)
        }
        listed = dict(self._store.rows("SELECT slot, rowid FROM kept WHERE owner = ?", owner))
        self._store.run_many("DELETE FROM kept WHERE rowid = ?", ([listed[slot]] for slot in listed.keys() - wanted))
        roots, now = [os.fsencode(stage.root) for stage in journal.stages], timestamp()
        rows = (
            (owner, roots[step.volume], slot, os.fsencode(step.path), step.displaced_bytes, _successor(step), now)
            for slot, step in wanted.items()
            if slot not in listed
        )
        self._store.run_many("INSERT INTO kept VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        areas = ([os.fsencode(os.path.dirname(stage.folder))] for stage in journal.stages)
        self._store.run_many("INSERT OR IGNORE INTO areas VALUES (?)", areas)

    def release(self, slots: Iterable[str]) -> None:
        self._store.run_many("DELETE FROM kept WHERE slot = ?", ([os.fsencode(slot)] for slot in slots))

    def discard(self, litter: Iterable[Litter]) -> None:
        self._store.run_many("INSERT INTO litter (value) VALUES (?)", ([encode(each)] for each in litter))

    # Outside one

    def kept(self, clauses: str, *parameters: object) -> list[Kept]:
        rows = self._store.rows(f"SELECT owner, root, slot, path, size, successor FROM kept {clauses}", *parameters)
        return [
            Kept(owner, os.fsdecode(root), os.fsdecode(slot), os.fsdecode(path), size, json.loads(successor or "null"))
            for owner, root, slot, path, size, successor in rows
        ]

    def areas(self) -> list[str]:
        return list(map(os.fsdecode, self._store.column("SELECT path FROM areas")))

    def sweep(self, litter: Iterable[Litter], kernel: Kernel, *, tidy_area: bool) -> list[Litter]:
        """Returns what is gone. The rest stays listed, and is tried again later."""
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
        listed = {number: Litter(*json.loads(value)) for number, value in self._store.rows("SELECT * FROM litter")}
        gone = {number: each for number, each in listed.items() if self.sweep([each], kernel, tidy_area=True)}
        synced = set()
        for root, each in {each.root: each for each in gone.values()}.items():
            with suppress(OSError):
                sync_sweep(each, kernel)
                synced.add(root)
        kernel.forget_folders()
        if synced:
            with suppress(StoreFailure), self._store.transaction(durable=False):
                struck = ([number] for number, each in gone.items() if each.root in synced)
                self._store.run_many("DELETE FROM litter WHERE number = ?", struck)


def _successor(step: SlotStep) -> str | None:
    return None if isinstance(step, Truncate) else "{}" if isinstance(step, Displace) else encode(step.seal)
