"""How much room an instance takes, apart from its drafts."""

import os

from sentinel.engine.errands import reach, unless_hung
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Space
from sentinel.protocol.space import disk_usage
from sentinel.store.store import Store


def measure(store: Store, places: Locations) -> Space:
    kept = disk_usage(os.path.realpath(places.content))
    for area in {os.path.realpath(places.area), *store.versions.areas()}:
        with unless_hung():
            reach(area)
            kept += disk_usage(area)
    records = [*places.private.glob(f"{places.store.name}*"), places.audit_log, places.rollback_log, places.segments]
    return Space(
        kept=kept,
        records=disk_usage(*map(os.path.realpath, records)),
        reserve=disk_usage(*places.private.glob(f"{places.reserve.name}*")),
    )
