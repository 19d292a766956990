"""One instance, put together: everything that the daemon does, without its sockets."""

from contextlib import suppress

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.hangs import Watch, on_the_way
from sentinel.policy.settings import SettingsFile
from sentinel.proposals.checking import Checker
from sentinel.proposals.deciding import Decisions
from sentinel.proposals.executing import Executor
from sentinel.proposals.going_back import GoingBack
from sentinel.proposals.reviewing import Reviews
from sentinel.proposals.running import Runner
from sentinel.proposals.submitting import Submissions
from sentinel.proposals.sweeping import Sweeper
from sentinel.protocol.locations import Locations
from sentinel.protocol.mounts import mount_table
from sentinel.store.database import Database
from sentinel.store.logs import LogFailure, sync_folder
from sentinel.store.reserve import Reserve
from sentinel.store.store import Store


def make_private_folder(places: Locations) -> None:
    missing = [folder for folder in (places.area, places.content, *places.area.parents) if not folder.exists()]
    places.private.mkdir(0o700, parents=True, exist_ok=True)
    places.private.chmod(0o700)
    places.area.mkdir(0o700, exist_ok=True)
    places.content.mkdir(0o700, exist_ok=True)
    for folder in {places.home, *missing}:
        with suppress(PermissionError):
            sync_folder(folder.parent)
    sync_folder(places.home)


class Instance:
    def __init__(self, places: Locations, database: Database, kernel: Kernel, reserve: Reserve | None = None) -> None:
        self.places = places
        self.store = store = Store(places, database, reserve)
        self.settings = settings = SettingsFile(places.settings)
        self.checker = checker = Checker(places, settings, store)
        sweeper = Sweeper(store)
        self.watch = Watch()
        self.executor = Executor(places, store, checker, settings)
        self.runner = Runner(store, self.executor, sweeper, self.watch, kernel)
        self.reviews = Reviews(store, checker, settings)
        self.decisions = Decisions(store, checker, self.reviews, self.runner, sweeper, settings)
        self.submissions = Submissions(store, checker, self.decisions, settings)
        self.going_back = GoingBack(store, self.submissions)

    def recover(self) -> None:
        with suppress(LogFailure):  # rolling back matters more, and nothing new runs until the logs work
            self.store.catch_up()
        self.store.content.remove_leftovers()
        table = mount_table()
        self.watch.used |= {mount for area in self.store.versions.areas() for mount in on_the_way(area, table)}
        self.runner.recover()
        self.store.database.forget_old_pages()  # the last daemon may have ended right after a purge
