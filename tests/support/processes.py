"""What the kernel knows about the threads of a process."""

import time
from contextlib import suppress
from pathlib import Path

from tests.support.instance import eventually


def _threads(process):
    """Each thread's state, and how often it has left the processor."""
    found = {}
    for thread in Path(f"/proc/{process.pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            facts = dict(row.split(":", 1) for row in (thread / "status").read_text().splitlines())
            switches = int(facts["voluntary_ctxt_switches"]) + int(facts["nonvoluntary_ctxt_switches"])
            found[thread.name] = facts["State"].split()[0], switches
    return found


def wake_ups(process):
    return sum(switches for _, switches in _threads(process).values())


def sleeps_through(process, seconds):
    before = wake_ups(process)
    time.sleep(seconds)
    return wake_ups(process) == before


def wait_until_idle(*processes):
    """Wait for a moment at which all their threads sleep. Two equal looks prove that none ran in between."""

    def look():
        return [thread for process in processes for thread in _threads(process).values()]

    eventually(lambda: (threads := look()) == look() and all(state == "S" for state, _ in threads))


def processor_seconds(process):
    return time.clock_gettime(~process.pid << 3 | 2)  # the clock that clock_getcpuclockid(3) gives
