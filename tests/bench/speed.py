"""Sentinel beside its peers. Each round runs all contenders in turn on the same files; rows hold medians."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from tests.bench.stand import stopwatch
from tests.support.instance import BIN, eventually, target
from tests.support.processes import wake_ups

PEERS = Path(sys.prefix) / "peers/bin"
ORGANIZE_RULES = "rules:\n  - locations: from\n    actions:\n      - move: to/\n"


def medians(rounds, one_round):
    return [median(column) for column in zip(*(one_round() for _ in range(rounds)), strict=True)]


def against(ours, theirs, peer):
    ratio = f"{ours / theirs:.2f}× " if ours * 2 > theirs else f"{theirs / ours:.0f}× faster than "
    return f"{ours:.2f} s, {ratio}{peer} ({theirs:.2f} s)"


def moves_of(names):
    return [target("move", name, "to/") for name in names]


def moves(bench):
    stand, count = bench.stand, bench.size(10_000)

    def one_round():
        stand.fresh(count)
        mv = stand.shell("xargs mv -t to <~/names; sync -f .")
        return mv, *stand.timed(moves_of(stand.fresh(count)))[1:]

    mv, submitted, confirmed = medians(2 * bench.rounds - 1, one_round)
    yield f"{count:,} moves in a plan, from confirmation", against(confirmed, mv, "`mv` + `sync -f`"), "1.5×"
    yield "The same, from submission", against(submitted, mv, "`mv` + `sync -f`"), "2.5×"


def new_files(bench):
    stand, count = bench.stand, bench.size(10_000)

    def one_round():
        stand.fresh(count, b"x" * 4096)
        cp = stand.shell("cp -r from/. to; sync -f .")
        stand.fresh()
        return cp, stand.timed([target("create", f"to/{n:06}.dat", content=f"{n:8}" * 512) for n in range(count)])[2]

    cp, created = medians(2 * bench.rounds - 1, one_round)
    yield f"{count:,} new files of 4 KiB, from confirmation", against(created, cp, "`cp -r` + `sync -f`"), "2×"


def going_back(bench):
    stand, count = bench.stand, bench.size(10_000)

    def one_round():
        proposal, _, confirmed = stand.timed(moves_of(stand.fresh(count)))
        undo = stand.claw("proposal.undo", id=proposal["id"])
        stand.rest()
        answer = {"id": undo["id"], "digest": undo["digest"], "phrase": "I confirm"}
        undone = stand.seconds_until("committed", "proposal.decide", **answer)
        proposal, _, _ = stand.timed([*moves_of(stand.fresh(count)), target("import", "v")], "awaiting_claw")
        stand.rest()
        report = {"id": proposal["id"], "results": [{"index": count, "status": "failed"}]}
        return confirmed, undone, stand.seconds_until("rolled_back", "proposal.report", **report)

    confirmed, undone, rolled_back = medians(bench.rounds, one_round)
    yield f"The rollback of {count:,} moves", against(rolled_back, confirmed, "the forward run")
    yield "Their undo, from confirmation", against(undone, confirmed, "the forward run")


def slow_peers(bench):
    """`make bench` installs them."""
    stand, count = bench.stand, bench.size(10_000)
    if not PEERS.exists():
        return
    (stand.home / "rules.yaml").write_text(ORGANIZE_RULES)
    stand.fresh(count)
    organize = stand.shell(f"{PEERS}/organize run ~/rules.yaml; sync -f .")
    assert len(os.listdir(stand.files / "to")) == count
    moved = stand.timed(moves_of(stand.fresh(count)))[1]
    yield f"{count:,} moves, from submission", against(moved, organize, "organize-tool")
    stand.fresh(count)
    trash = stand.shell(f"xargs {PEERS}/trash-put <~/names; sync -f .")
    deleted = stand.timed([target("delete", name) for name in stand.fresh(count)])[1]
    yield f"{count:,} reversible deletes, from submission", against(deleted, trash, "`trash-put`")


def large_file(bench):
    """Into the temporary folder, if that is on another filesystem."""
    stand, there, mebibytes = bench.stand, bench.temporary, bench.size(1024)
    if there.stat().st_dev == stand.files.stat().st_dev:
        return
    idle = stand.mebibytes("VmHWM")

    def make():
        stand.shell(f"head -c 1M /dev/urandom >piece; for n in $(seq {mebibytes}); do cat piece; done >large")
        stand.rest()

    make()
    mv = stand.shell(f"mv large {there}; sync -f {there} .")
    (there / "large").unlink()
    make()
    moved = stand.timed([target("move", "large", f"{there}/")])[2]
    (there / "large").unlink()
    stand.rest()  # so that the daemon removes its folder from that filesystem
    figure = f"{against(moved, mv, '`mv` + `sync -f`')}; memory grows {stand.mebibytes('VmHWM') - idle:.0f} MiB"
    yield f"A move of {mebibytes:,} MiB across filesystems", figure


def small_plan(bench):
    stand = bench.stand
    latency = median(time.sleep(0.01) or stand.timed(moves_of([name]))[1] for name in stand.fresh(bench.size(100)))
    figure = f"{latency * 1000:.1f} ms"
    if shutil.which("strace") and os.geteuid() == 0:
        figure += f"; {count_syncs(stand)} syncs"
    yield "One move, from submission", figure


def count_syncs(stand):
    names, trace = stand.fresh(1), stand.home / "trace"
    argv = [
        "strace",
        "-f",
        "-o",
        trace,
        "-e",
        "trace=fsync,fdatasync,syncfs,sendto",
        "-s300",
        "-p",
        str(stand.daemon.pid),
    ]
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as tracer:
        tracer.stderr.readline()
        stand.timed(moves_of(names))
        eventually(lambda: "committed" in trace.read_text())
        tracer.terminate()
    calls = trace.read_text().partition("committed")[0]
    return sum(calls.count(f" {name}(") for name in ("fsync", "fdatasync", "syncfs"))


def large_plan(bench):
    stand, few, many = bench.stand, bench.size(10_000), bench.size(100_000)
    (tenth,) = medians(bench.rounds, lambda: [stand.timed(moves_of(stand.fresh(few)))[1]])
    proposal, whole, _ = stand.timed(moves_of(stand.fresh(many)))
    stand.wait(proposal)
    figure = f"{against(whole, tenth, f'{few:,}')}; {stand.mebibytes('VmHWM'):.0f} MiB at the peak"
    yield f"{many:,} moves in a plan, from submission", figure, "10×"


def large_delete(bench):
    stand, count = bench.stand, bench.size(100_000)
    stand.fresh(count)
    seconds = stand.timed([target("delete", "from")])[1]
    figure = f"{seconds:.2f} s; {stand.mebibytes('VmHWM'):.0f} MiB at the peak"
    yield f"Deleting a folder of {count:,} files, from submission", figure


def idle(bench):
    stand, seconds = bench.stand, bench.size(10)
    time.sleep(2 + seconds)  # the threads of the start end, and take their counts with them
    before = wake_ups(stand.daemon)
    time.sleep(seconds)
    yield "Idle", f"{stand.mebibytes():.0f} MiB; {wake_ups(stand.daemon) - before} wake-ups in {seconds} s"

    def one_round():
        return [
            stopwatch(stand.run, *argv, check=True) for argv in ([BIN / "python", "-c", "pass"], ["sentinel", "status"])
        ]

    bare, status = medians(3 * bench.rounds, one_round)
    yield "`sentinel status`", f"{(status - bare) * 1000:.0f} ms above `python -c pass`"
