"""Sentinel beside its peers. Each round runs all contenders in turn on the same files; rows hold medians."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from tests.bench.stand import stopwatch
from tests.daemon.peer import wake_ups
from tests.support.instance import BIN, eventually, target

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
    stand = bench.stand

    def one_round():
        stand.fresh(10_000)
        mv = stand.shell("xargs mv -t to <~/names; sync -f .")
        proposal, submitted, confirmed = stand.timed(moves_of(stand.fresh(10_000)))
        undo = stand.claw("proposal.undo", id=proposal["id"])
        stand.rest()
        answer = {"id": undo["id"], "digest": undo["digest"], "phrase": "I confirm"}
        undone = stand.seconds_until("committed", "proposal.decide", **answer)
        proposal, _, _ = stand.timed([*moves_of(stand.fresh(10_000)), target("import", "v")], "awaiting_claw")
        stand.rest()
        report = {"id": proposal["id"], "results": [{"index": 10_000, "status": "failed"}]}
        return mv, submitted, confirmed, undone, stand.seconds_until("rolled_back", "proposal.report", **report)

    mv, submitted, confirmed, undone, rolled_back = medians(bench.rounds, one_round)
    yield "10,000 moves, confirmation to durable commit", against(confirmed, mv, "`xargs mv -t` + `sync -f`")
    yield "The same, from submission", against(submitted, mv, "`mv`")
    yield "Their rollback", against(rolled_back, confirmed, "the forward run")
    yield "Their undo, confirmation to commit", against(undone, confirmed, "the forward run")


def slow_peers(bench):
    stand = bench.stand
    (stand.home / "rules.yaml").write_text(ORGANIZE_RULES)

    def one_round():
        stand.fresh(10_000)
        organize = stand.shell(f"{PEERS}/organize run ~/rules.yaml; sync -f .")
        assert len(os.listdir(stand.files / "to")) == 10_000
        moved = stand.timed(moves_of(stand.fresh(10_000)))[1]
        stand.fresh(10_000)
        trash = stand.shell(f"xargs {PEERS}/trash-put <~/names; sync -f .")
        shutil.rmtree(stand.home / ".local/share/Trash")
        return organize, moved, trash, stand.timed([target("delete", name) for name in stand.fresh(10_000)])[1]

    organize, moved, trash, deleted = medians(min(bench.rounds, 3), one_round)
    yield "10,000 moves, from submission", against(moved, organize, "organize-tool")
    yield "10,000 reversible deletes, from submission", against(deleted, trash, "`trash-put`")


def new_files(bench):
    stand = bench.stand

    def one_round():
        stand.fresh(10_000, 4096)
        cp = stand.shell("cp -r from/. to; sync -f .")
        stand.fresh()
        return cp, stand.timed([target("create", f"to/{n:06}.dat", content=f"{n:8}" * 512) for n in range(10_000)])[2]

    cp, created = medians(bench.rounds, one_round)
    yield "10,000 new files of 4 KiB, confirmation to commit", against(created, cp, "`cp -r` + `sync -f`")


def large_file(bench):
    stand, there = bench.stand, bench.elsewhere
    if not there:
        return
    stand.restart()
    idle = stand.mebibytes("VmHWM")

    def make():
        stand.fresh()
        (there / "large").unlink(missing_ok=True)
        stand.shell("head -c 1M /dev/urandom >piece; for n in $(seq 1024); do cat piece; done >large")
        stand.rest()

    def one_round():
        make()
        mv = stand.shell(f"mv large {there}; sync -f {there} .")
        make()
        proposal, _, moved = stand.timed([target("move", "large", f"{there}/")])
        stand.commit(stand.approver("sentinel.purge", ids=[proposal["id"]]), irreversible_phrase="delete permanently")
        return mv, moved

    mv, moved = medians(bench.rounds, one_round)
    grown = stand.mebibytes("VmHWM") - idle
    yield "A 1 GiB move across filesystems", f"{against(moved, mv, '`mv` + `sync -f`')}; memory grows {grown:.0f} MiB"


def small_plan(bench):
    def latency(stand):
        names = stand.fresh(200)
        return median(time.sleep(0.01) or stand.timed(moves_of([name]))[1] for name in names) * 1000

    figure = f"{latency(bench.stand):.1f} ms"
    if bench.in_memory:
        figure += f"; {latency(bench.in_memory):.1f} ms on tmpfs, where syncs are free"
    if shutil.which("strace") and os.geteuid() == 0:
        figure += f"; {count_syncs(bench.stand)} syncs"
    yield "One move, submission to commit", figure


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
    stand = bench.stand

    def one_round():
        stand.restart()
        tenth = stand.timed(moves_of(stand.fresh(10_000)))[1]
        proposal, whole, _ = stand.timed(moves_of(stand.fresh(100_000)))
        stand.wait(proposal)
        return tenth, whole, stand.mebibytes("VmHWM")

    tenth, whole, peak = medians(min(bench.rounds, 3), one_round)
    yield "100,000 moves, from submission", f"{against(whole, tenth, '10,000')}; at most {peak:.0f} MiB"
    stand.restart()
    yield "The same, reviewed before the answer", f"at most {peak_with_review(stand, moves_of(stand.fresh(100_000)))}"


def peak_with_review(stand, targets):
    proposal = stand.submit(*targets)
    stand.approver("proposal.review", id=proposal["id"])
    stand.commit(proposal)
    return f"{stand.mebibytes('VmHWM'):.0f} MiB"


def large_folder(bench):
    stand = bench.stand
    stand.fresh(200_000)
    stand.restart()
    seconds = stand.timed([target("delete", "from")])[1]
    figure = f"{seconds:.2f} s from submission; at most {stand.mebibytes('VmHWM'):.0f} MiB"
    stand.fresh(200_000)
    stand.restart()
    reviewed = peak_with_review(stand, [target("delete", "from")])
    yield "Deleting a folder of 200,000 files", f"{figure}, or {reviewed} with a review"


def idle(bench):
    stand = bench.stand
    stand.restart()
    time.sleep(2)
    before = wake_ups(stand)
    time.sleep(15)
    yield "Idle", f"{stand.mebibytes():.0f} MiB; {wake_ups(stand) - before} wake-ups in 15 s"

    def one_round():
        return [
            stopwatch(stand.run, *argv, check=True) for argv in ([BIN / "python", "-c", "pass"], ["sentinel", "status"])
        ]

    bare, status = medians(21, one_round)
    yield "`sentinel status`", f"{(status - bare) * 1000:.0f} ms above `python -c pass`"
