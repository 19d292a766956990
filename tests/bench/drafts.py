"""`sentinel try` beside the plain command: from its start to the durable commit, with an instant answer."""

import subprocess
import time

from tests.bench.speed import against, medians
from tests.bench.stand import stopwatch
from tests.support.instance import BIN

SCRIPTS = {
    "`sed -i` over 10,000 files": "xargs sed -i s/old/new/ <~/names",
    "`mv` of 10,000 files": "xargs mv -t to <~/names",
}


def tried(stand, script):
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    argv = [BIN / "sentinel", "try", "--", "sh", "-ec", script]
    with stand.watching() as until:
        started = time.perf_counter()
        with subprocess.Popen(argv, env=stand.env, cwd=stand.files, **quiet):
            stand.decide(until("pending"))
            until("committed")
            return time.perf_counter() - started


def texts(stand):
    for name in stand.fresh(10_000):
        (stand.files / name).write_text(f"The old text of {name}.\n" * 30)
    stand.rest()


def drafts(bench):
    stand = bench.stand
    for work, script in SCRIPTS.items():

        def one_round(script=script):
            texts(stand)
            plain = stand.shell(f"{script}; sync -f .")
            texts(stand)
            return tried(stand, script), plain

        yield f"{work} under `try`, start to commit", against(*medians(bench.rounds, one_round), "plain + `sync -f`")


def empty_draft(bench):
    stand = bench.stand
    stand.fresh(100_000)

    def one_round():
        argv = BIN / "sentinel", "try", "--", "true"
        return [stopwatch(stand.run, *argv, cwd=stand.files / folder, check=True) for folder in ("to", "from")]

    small, large = medians(bench.rounds, one_round)
    yield "`sentinel try -- true`", f"{small:.2f} s"
    yield "The same in a folder of 100,000 files", against(large, small, "an empty one")


def large_move(bench):
    stand = bench.stand

    def one_round():
        stand.fresh(1, 512 << 20)
        return [tried(stand, "mv from/* to/")]

    yield "`mv` of a 512 MiB file under `try`, start to commit", f"{medians(min(bench.rounds, 3), one_round)[0]:.2f} s"
