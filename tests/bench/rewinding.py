"""Taking back 1,000 plans, beside one plan with the same operations."""

from datetime import UTC, datetime

from tests.bench.speed import against
from tests.bench.stand import stopwatch
from tests.support.instance import target


def _mixed(names):
    for number, name in enumerate(names):
        yield [
            target("move", name, "to/"),
            target("write", name, content="new"),
            target("append", name, content="more"),
            target("delete", name),
        ][number % 4]


def rewind(bench):
    stand, plans = bench.stand, bench.size(1_000)

    def taking_back(batches):
        since = datetime.now(UTC).isoformat()
        for targets in batches:
            stand.apply(*targets)
        stand.rest()
        return stopwatch(lambda: stand.commit(stand.approver("proposal.undo", since=since)))

    many = taking_back([each] for each in _mixed(stand.fresh(plans, b"x" * 100)))
    one = taking_back([_mixed(stand.fresh(plans, b"x" * 100))])
    yield f"Rewinding {plans:,} plans, from the request to the commit", against(many, one, "one plan's undo")
