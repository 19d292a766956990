"""The store as a whole, and the transaction in which its parts change together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Header
from sentinel.store.amendments import Amendments
from sentinel.store.confined import Bindings
from sentinel.store.content import Contents
from sentinel.store.database import Database
from sentinel.store.litter import LitterList
from sentinel.store.logs import Log, LogFailure
from sentinel.store.migrations import migrate
from sentinel.store.proposals import Proposals
from sentinel.store.reserve import Reserve
from sentinel.store.runs import Runs
from sentinel.store.versions import Versions


class Store:
    def __init__(self, places: Locations, database: Database, reserve: Reserve | None = None) -> None:
        migrate(database, places)
        database.count()
        self.database, self.path = database, str(places.store)
        self.drafts = places.drafts
        self.reserve = reserve or Reserve(places.reserve)
        self.content = Contents(database, places.content)
        self.proposals = Proposals(database, self.content)
        self.amendments = Amendments(database)
        self.confined = Bindings(database)
        self.runs = Runs(database)
        self.versions = Versions(database)
        self.litter = LitterList(database)
        self.audit = Log(database, places.audit_log, self.reserve)
        self.rollbacks = Log(database, places.rollback_log, self.reserve)
        self.on_change: Callable[[Header], None] = lambda header: None  # called in the order of the commits

    @contextmanager
    def change(self, *, needs_log: bool = True) -> Iterator[None]:
        """A transaction, after which its log records are written.

        It is refused while a log cannot be written. To record what has happened already, pass `needs_log=False`.
        """
        with self.database.lock:
            if needs_log:
                self.catch_up()
            changed = self.proposals.changed = []
            with self.database.transaction():
                yield
            try:
                self.catch_up()
            except LogFailure as failure:
                if needs_log:
                    told = "".join(f"; proposal {each['id']} is {each['state']}" for each in changed[-1:])
                    raise LogFailure(f"{failure.message}. The call is stored all the same{told}") from None
            finally:
                for header in changed:
                    self.on_change(header)

    def catch_up(self) -> None:
        self.audit.catch_up()
        self.rollbacks.catch_up()

    def note(self, event: str, header: Header, **fields: Any) -> None:
        """Add an audit record about a proposal. Inside `change`."""
        about = {"proposal_id": header["id"], "claw_id": header["claw_id"], "operation_type": header["operation_type"]}
        self.audit.add(event, **about, **({"by_person": True} if "by_person" in header else {}), **fields)
