"""Taking back 1,000 plans, beside one plan with the same operations."""

from datetime import UTC, datetime

from tests.bench.speed import against, medians
from tests.bench.stand import stopwatch
from tests.support.instance import target

_PLANS = 1_000


def _mixed(names):
    for number, name in enumerate(names):
        yield [
            target("move", name, "to/"),
            target("write", name, content="new"),
            target("append", name, content="more"),
            target("delete", name),
        ][number % 4]


def rewind(bench):
    stand = bench.stand

    def taking_back(batches):
        since = datetime.now(UTC).isoformat()
        for targets in batches:
            stand.apply(*targets)
        stand.rest()
        return stopwatch(lambda: stand.commit(stand.approver("proposal.undo", since=since)))

    def one_round():
        many = taking_back([each] for each in _mixed(stand.fresh(_PLANS, 100)))
        return many, taking_back([_mixed(stand.fresh(_PLANS, 100))])

    yield "Rewinding 1,000 plans, from the request to the commit", against(*medians(3, one_round), "one plan's undo")
