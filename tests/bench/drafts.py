"""`sentinel try` and `sentinel draft`, each timed from the start of its process. Every question is answered at once."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.bench.speed import against, medians
from tests.bench.stand import stopwatch
from tests.support.instance import BIN

SED = "xargs sed -i s/old/new/ <~/names"
MV = "xargs mv -t to <~/names"
TEXT = b"The old text of this file.\n" * 30
PROJECT = Path(__file__).parents[2]
PROJECT_TESTS = ["tests/merge/test_text.py", "tests/merge/test_trees.py", "tests/review/test_hunks.py"]


def tried(stand, script):
    """The seconds to the durable commit, and then those of its parts: the command, the proposal and its run."""
    argv = [BIN / "sentinel", "try", "--", "sh", "-ec", f"{script}; echo"]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with stand.watching() as until:
        started = time.perf_counter()
        with subprocess.Popen(argv, env=stand.env, cwd=stand.files, start_new_session=True, **streams) as process:
            assert process.stdout.readline(), "the command failed"
            ended = time.perf_counter()
            proposal = until("pending")
            proposed = time.perf_counter()
            stand.decide(proposal)
            until("committed")
            committed = time.perf_counter()
    assert process.returncode == 0
    return committed - started, ended - started, proposed - ended, committed - proposed


def sentinel(stand, *arguments, folder=""):
    argv = BIN / "sentinel", *arguments
    return stopwatch(stand.run, *argv, cwd=stand.files / folder, stdin=subprocess.DEVNULL, timeout=None, check=True)


def beside_plain(bench, script, work, most):
    stand, count = bench.stand, bench.size(10_000)

    def one_round():
        stand.fresh(count, TEXT)
        plain = stand.shell(f"{script}; sync -f .")
        stand.fresh(count, TEXT)
        return plain, *tried(stand, script)

    plain, whole, *parts = medians(bench.rounds, one_round)
    yield f"{work} {count:,} files under `try`, to a durable commit", against(whole, plain, "plain + `sync -f`"), most
    yield "Of that: the command, proposing, running the plan", ", ".join(f"{part:.2f} s" for part in parts)


def sed(bench):
    return beside_plain(bench, SED, "`sed -i` over", "3×")


def mv(bench):
    return beside_plain(bench, MV, "`mv` of", "8×")


def scaling(bench):
    stand, counts = bench.stand, (bench.size(3_000), bench.size(30_000))
    for name, script in (("`sed -i`", SED), ("`mv`", MV)):
        seconds = []
        for count in counts:
            stand.fresh(count, TEXT)
            seconds.append(tried(stand, script)[0])
        yield f"{name} under `try`, {counts[1]:,} files", against(seconds[1], seconds[0], f"{counts[0]:,}"), "10×"


def large_folder(bench):
    stand, count = bench.stand, bench.size(30_000)
    stand.project("large", count)
    stand.project("empty", 0)

    def one_round():
        return [sentinel(stand, "try", "--", "true", folder=folder) for folder in ("large", "empty")]

    figure = against(*medians(2 * bench.rounds + 1, one_round), "an empty one")
    yield f"`try -- true` in a folder of {count:,} files", figure, "2.5×"


def after_landing(bench):
    stand, count = bench.stand, bench.size(10_000)

    def one_round():
        stand.fresh(count, TEXT)
        before = sentinel(stand, "try", "--", "true", folder="to")
        tried(stand, SED)
        return sentinel(stand, "try", "--", "true", folder="to"), before

    figure = against(*medians(bench.rounds, one_round), "before")
    yield f"`try -- true` right after a draft of {count:,} files has landed", figure, "1.2×"


@contextmanager
def shell_in_draft(stand, name):
    """A draft of the folder `name`, in which a shell runs. Yields a function that has it run one line."""
    argv = [BIN / "sentinel", "try", "--draft", name, "--", "sh", "-e"]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(argv, env=stand.env, cwd=stand.files / name, start_new_session=True, **streams) as shell:

        def run(line):
            print(f"{line}; echo", file=shell.stdin, flush=True)
            assert shell.stdout.readline(), "the shell has ended"

        run("true")
        yield run


def running_draft(bench):
    stand, count = bench.stand, bench.size(30_000)
    stand.project("large", count)
    stand.project("empty", 0)

    def propose(name, run):
        run("for n in $(seq 20); do echo more >>changed$n; done")
        stand.rest()
        seconds = sentinel(stand, "draft", "propose", name, "--no-wait")
        assert stand.commit(stand.next_pending())["operation_count"] == 20
        return seconds

    with shell_in_draft(stand, "large") as in_large, shell_in_draft(stand, "empty") as in_empty:
        seconds = medians(bench.rounds, lambda: (propose("large", in_large), propose("empty", in_empty)))
    yield f"Proposing 20 changed files from a running draft of {count:,}", against(*seconds, "an empty one"), "2×"


def sync(bench):
    stand, count = bench.stand, bench.size(100_000)
    stand.project("large", count)
    sentinel(stand, "try", "--draft", "large", "--", "true", folder="large")

    def one_round():
        (stand.files / "large/changed").write_bytes(os.urandom(8))
        stand.rest()
        find = stand.shell(r"find large -printf '%p %i %s %T@ %C@ %m\n'")
        return sentinel(stand, "draft", "sync", "large"), find

    figure = against(*medians(bench.rounds, one_round), "`find -printf`")
    yield f"`draft sync` of a folder of {count:,} files", figure, "5×"


def test_run(bench):
    """The project is a copy of this one."""
    stand, tests = bench.stand, PROJECT_TESTS[-1:] if bench.quick else PROJECT_TESTS
    for name in ("sentinel", "clients", "tests"):
        shutil.copytree(PROJECT / name, stand.files / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PROJECT / "pyproject.toml", stand.files)
    stand.env["HYPOTHESIS_STORAGE_DIRECTORY"] = str(stand.home / ".cache/hypothesis")
    script = f"{BIN}/python -m pytest -q --hypothesis-seed=1 {' '.join(tests)}"
    stand.shell(f"{script} --collect-only")  # so that both find it compiled

    def one_round():
        return sentinel(stand, "try", "--no-wait", "--", "sh", "-ec", script), stand.shell(script)

    yield "A part of Sentinel's own tests under `try`", against(*medians(bench.rounds, one_round), "plain"), "1.15×"


def large_base(bench):
    """In a process of its own, for its peak. The entries are made up, since a million files take minutes to make."""
    stand, count = bench.stand, bench.size(1_000_000)
    stand.project("small", 1)
    sentinel(stand, "try", "--draft", "small", "--", "true", folder="small")
    program = sys.executable, "-m", "tests.bench.large_base", stand.places.home, "small"
    stand.run(*program, str(count), cwd=PROJECT, timeout=None, check=True)
    entries, peak = stand.run(*program, cwd=PROJECT, timeout=None, check=True).stdout.split()
    assert int(entries) > count
    yield f"A base of {count:,} entries, read through and saved", f"{int(peak) / 1024:.0f} MiB", "300 MiB"


def large_move(bench):
    stand, mebibytes = bench.stand, bench.size(512)
    stand.fresh(1, os.urandom(1 << 20) * mebibytes)
    yield f"`mv` of a {mebibytes} MiB file under `try`", f"{tried(stand, 'mv from/* to/')[0]:.2f} s"
