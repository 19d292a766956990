"""`make bench`: measures Sentinel beside its peers, and prints the table of docs/performance.md.

Each measurement is a generator that takes a `Bench` and yields rows: the work, what was measured and, for a target,
the most that it should be.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from tests.bench import drafts, load, reviewing, rewinding, speed
from tests.bench.mcp_start import mcp_start
from tests.bench.proxy import proxy
from tests.bench.stand import Stand
from tests.bench.ticking import tick
from tests.support.disks import Disk

TARGETS = [
    drafts.sed,
    drafts.mv,
    speed.moves,
    speed.new_files,
    drafts.large_folder,
    drafts.after_landing,
    drafts.running_draft,
    drafts.sync,
    drafts.test_run,
    proxy,
    tick,
    drafts.scaling,
    speed.large_plan,
    drafts.large_base,
]
OTHERS = [
    speed.going_back,
    speed.slow_peers,
    speed.large_file,
    speed.small_plan,
    speed.large_delete,
    speed.idle,
    drafts.large_move,
    mcp_start,
    rewinding.rewind,
    load.history,
    load.responsiveness,
    reviewing.first_briefing,
    reviewing.diffs,
    reviewing.browsing,
]
GROUPS = {"targets": TARGETS, "others": OTHERS}


class Bench:
    """The files and the instances lie in the given folder, or else on a new ext4 disk with a journal."""

    def __init__(self, cleanup, options):
        self.quick = options.quick
        self.rounds = options.rounds or (1 if options.quick else 3)
        self.temporary = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench")))
        if options.folder:
            self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench", dir=options.folder)))
        else:
            disk = Disk(self.temporary / "disk", "ext4", megabytes=max(self.size(8192), 512))
            cleanup.callback(disk.unmount, "--lazy")
            self._folder = disk.path
        self.stands = ExitStack()
        self.stand = None

    def size(self, full):
        return max(full // 100, 1) if self.quick else full

    def new_stand(self):
        """A daemon with an empty home. Both last until the measurement ends."""
        stand = Stand(tempfile.mkdtemp(dir=self._folder.resolve()))
        self.stands.callback(stand.remove)
        stand.start()
        return stand

    def measure(self, measurement):
        with self.stands:
            self.stand = self.new_stand()
            for work, figure, *target in measurement(self):
                print(f"| {work} | {figure} | {''.join(target)} |", flush=True)


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}"
    return f"Measured on {cores}, with Linux {platform.release()} and Python {platform.python_version()}."


def main():
    choices = GROUPS | {each.__name__: [each] for each in (*TARGETS, *OTHERS)}
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"all by default: {', '.join(choices)}")
    parser.add_argument("--in", dest="folder", type=Path, help="work in this folder; without it, root is needed")
    parser.add_argument("--rounds", type=int, help="a figure is the median of so many (default: 3)")
    parser.add_argument("--quick", action="store_true", help="a hundredth of each size, to test the benchmark itself")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in choices]:
        parser.error(f"there is no row {unknown[0]}")
    if not options.folder and os.geteuid() != 0:
        parser.error("only root can mount a disk; give --in a folder on a journalled filesystem")

    failed = []
    with ExitStack() as cleanup:
        bench = Bench(cleanup, options)
        print(machine(), "\n\n| Work | Measured | At most |\n|---|---|---|", sep="")
        for measurement in (each for row in options.rows or GROUPS for each in choices[row]):
            started = time.monotonic()
            try:
                bench.measure(measurement)
            except Exception:  # the other rows are still worth their minutes
                traceback.print_exc()
                failed.append(measurement.__name__)
            print(f"{measurement.__name__} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
