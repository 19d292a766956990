"""`make bench`: prints a Markdown table. Arguments name the measurements to run; ROUNDS sets their rounds."""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.bench import drafts, load, reviewing, rewinding, speed
from tests.bench.mcp_start import mcp_start
from tests.bench.stand import Stand
from tests.support.disks import Disk

MEASUREMENTS = [
    speed.moves,
    speed.slow_peers,
    speed.new_files,
    speed.large_file,
    speed.small_plan,
    speed.large_plan,
    speed.large_folder,
    speed.idle,
    drafts.drafts,
    drafts.empty_draft,
    drafts.large_move,
    mcp_start,
    rewinding.rewind,
    load.history,
    load.responsiveness,
    reviewing.first_briefing,
    reviewing.diffs,
    reviewing.browsing,
]


class Bench:
    """As root it mounts fresh ext4 filesystems. Otherwise it uses the temporary folder's, and skips what needs two."""

    def __init__(self, cleanup):
        self._cleanup = cleanup
        self._folder = self._scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="bench")))
        self.rounds = int(os.environ.get("ROUNDS", 7))
        self.elsewhere = self.in_memory = None
        if os.geteuid() == 0:
            self.elsewhere = self._mount("second", "ext4")
            self.in_memory = self.new_stand(self._mount("memory", "tmpfs"))
            self._folder = self._mount("first", "ext4")
        self.stand = self.new_stand()

    def _mount(self, name, kind):
        disk = Disk(self._scratch / name, kind, megabytes=4096)
        self._cleanup.callback(disk.unmount)
        return disk.path

    def new_stand(self, folder=None):
        stand = Stand(tempfile.mkdtemp(dir=folder or self._folder))
        self._cleanup.callback(stand.kill)
        stand.start()
        return stand


with ExitStack() as cleanup:
    bench = Bench(cleanup)
    print("| Work | Measured |\n|---|---|")
    for measurement in MEASUREMENTS:
        if measurement.__name__ in sys.argv[1:] or not sys.argv[1:]:
            for work, figure in measurement(bench):
                print(f"| {work} | {figure} |", flush=True)
