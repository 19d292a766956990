"""The daemon with a long history, a long queue, many clients and a large plan."""

import multiprocessing
import resource
import sqlite3
import time
from contextlib import ExitStack, closing
from statistics import median, quantiles

from sentinel_client.sdk import wire
from tests.bench.speed import moves_of
from tests.bench.stand import stopwatch
from tests.support.instance import target

# Copies of a real proposal, since making each through the daemon would take minutes.
CLONE = """
CREATE TEMP TABLE ids AS
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
    SELECT lower(hex(randomblob(16))) AS id, i FROM n;
INSERT INTO proposals (id, claw, state, created_at, header)
    SELECT ids.id, '"c' || (i % 1000) || '"', state, created_at,
        json_set(header, '$.id', ids.id, '$.claw_id', 'c' || (i % 1000))
    FROM ids, proposals WHERE proposals.id = '{id}';
INSERT INTO parts SELECT ids.id, name, value FROM ids, parts WHERE proposal = '{id}';
INSERT INTO paths SELECT folder, copy.number, names FROM ids JOIN proposals copy USING (id), paths
    WHERE proposal = (SELECT number FROM proposals WHERE id = '{id}');
DROP TABLE ids;
"""


def clone(stand, proposal, count):
    stand.kill()
    with closing(sqlite3.connect(stand.places.store)) as store:
        store.executescript(f"BEGIN; {CLONE.format(count=count, id=proposal['id'])} COMMIT;")
    stand.start()


def costs(stand, waiting=()):
    restart = stopwatch(stand.restart)
    memory = stand.mebibytes()
    with ExitStack() as claws:
        for header in waiting:
            claw = claws.enter_context(wire.connect(stand.places.claw_socket))
            claw.sendall(wire.encode("proposal.wait", {"id": header["id"]}))
            claw.recv(1 << 16)
        attach = median(stopwatch(stand.approver, "approver.attach") for _ in range(11))
        listing = median(stopwatch(stand.approver, "proposal.list", limit=20) for _ in range(21))
        submitted = []
        submit = median(stopwatch(lambda: submitted.append(stand.submit(target("mkdir", "x")))) for _ in range(21))
        crowded = stand.mebibytes()
    for proposal in submitted:
        stand.claw("proposal.withdraw", id=proposal["id"])
    times = f"attach {attach * 1000:.1f} ms, list {listing * 1000:.1f} ms, submit {submit * 1000:.1f} ms"
    return f"{times}, restart {restart:.2f} s; {memory:.0f} MiB" + (
        f", {crowded:.0f} MiB with the Claws" if waiting else ""
    )


def history(bench):
    stand, most_files = bench.stand, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    yield "An empty store", costs(stand)
    clone(stand, stand.apply(target("mkdir", "finished")), bench.size(100_000))
    yield "100,000 finished proposals", costs(stand)
    clone(stand, stand.submit(target("mkdir", "pending")), bench.size(10_000) - 1)
    waiting = stand.approver("proposal.list", state="pending", limit=1000)["proposals"]
    yield "Those, 10,000 pending and 1,000 Claws waiting", costs(stand, waiting)


def responsiveness(bench):
    stand, latencies = bench.stand, []
    targets = moves_of(stand.fresh(bench.size(100_000)))
    (claw := multiprocessing.get_context("fork").Process(target=lambda: stand.apply(*targets))).start()
    while claw.is_alive():
        latencies.append(stopwatch(stand.claw, "sentinel.status") * 1000)
        time.sleep(0.01)
    assert claw.exitcode == 0
    figure = f"{quantiles(latencies, n=100)[-1]:.0f} ms at the 99th percentile, {max(latencies):.0f} ms at worst"
    yield "`sentinel.status` during 100,000 moves", figure
