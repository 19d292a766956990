"""One instance, put together: everything that the daemon does, without its sockets."""

import json
from contextlib import suppress

from sentinel.approval.desk import Desk
from sentinel.approval.examiner import Examiner
from sentinel.approval.history import History
from sentinel.approval.intake import Intake
from sentinel.approval.ledger import Ledger
from sentinel.approval.runner import Runner
from sentinel.approval.settings import SettingsFile
from sentinel.approval.shelf import Shelf
from sentinel.approval.store import Store, encode
from sentinel.approval.trail import LogFailure, sync_folder
from sentinel.protocol.locations import Locations
from sentinel.transaction.kernel import Kernel


def make_private_folder(places: Locations) -> None:
    missing = [folder for folder in (places.area, *places.area.parents) if not folder.exists()]
    places.private.mkdir(0o700, parents=True, exist_ok=True)
    places.private.chmod(0o700)
    places.area.mkdir(0o700, exist_ok=True)
    for folder in {places.home, *missing}:
        with suppress(PermissionError):
            sync_folder(folder.parent)
    sync_folder(places.home)


class Office:
    def __init__(self, places: Locations, store: Store, kernel: Kernel) -> None:
        self.places = places
        self.store = store
        self.settings = SettingsFile(places.settings)
        self.ledger = Ledger(places, store)
        self.shelf = shelf = Shelf(store)
        history = History(self.ledger, shelf)
        self.examiner = Examiner(places, self.settings, shelf, history)
        self.runner = Runner(places, self.ledger, shelf, self.examiner, self.settings, kernel)
        self.desk = Desk(self.ledger, shelf, self.examiner, self.runner, self.settings)
        self.intake = Intake(self.ledger, self.examiner, history, self.desk, self.settings)

    def recover(self) -> None:
        with suppress(LogFailure):  # rolling back matters more, and nothing new runs until the logs work
            self.ledger.catch_up()
        self.runner.recover()

    def remember_confined(self, claw_id: str) -> None:
        """A restart must open this Claw's socket again, for a sandbox that is still running."""
        with self.store.transaction():
            self.store.run("INSERT OR IGNORE INTO confined VALUES (?)", encode(claw_id))

    def confined_claws(self) -> list[str]:
        return list(map(json.loads, self.store.column("SELECT claw FROM confined")))
