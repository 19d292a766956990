"""One instance, put together: everything that the daemon does, without its sockets."""

import json
from contextlib import suppress

from sentinel.engine.execute.kernel import Kernel
from sentinel.history.undo import History
from sentinel.policy.settings import SettingsFile
from sentinel.proposals.checking import Examiner
from sentinel.proposals.deciding import Desk
from sentinel.proposals.running import Runner
from sentinel.proposals.submitting import Intake
from sentinel.protocol.locations import Locations
from sentinel.store.database import Store, encode
from sentinel.store.logs import LogFailure, sync_folder
from sentinel.store.proposals import Ledger
from sentinel.store.versions import Shelf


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
