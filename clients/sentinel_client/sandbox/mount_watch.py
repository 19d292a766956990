"""Unless the mounts were frozen, one that is made in an exposed folder later shows in the sandbox, and is writable."""

import select
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Thread

from sentinel.protocol.locations import mount_point


class MountWatch(Thread):
    """Kills the sandbox as soon as it holds a writable mount that is not scratch."""

    def __init__(self, sandbox: subprocess.Popen[bytes], pid_inside: int, scratch: Collection[Path]) -> None:
        super().__init__(daemon=True)
        self._sandbox = sandbox
        self._table = f"/proc/{pid_inside}/mountinfo"
        self._scratch = scratch
        self.intruder: Path | None = None

    def run(self) -> None:
        with suppress(OSError), open(self._table, "rb", buffering=0) as table:  # it may have ended already
            changes = select.poll()
            changes.register(table, select.POLLPRI)
            while not (intruder := next(_intruders(table.read(), self._scratch), None)):
                changes.poll()
                table.seek(0)
            self.intruder = intruder
            self._sandbox.kill()


def _intruders(table: bytes, scratch: Collection[Path]) -> Iterator[Path]:
    for line in table.split(b"\n")[:-1]:
        place, options = line.split(b" ")[4:6]
        path = Path(mount_point(place))
        if options.startswith(b"rw") and path not in scratch and path.parent != Path("/dev"):
            yield path
