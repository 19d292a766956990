"""`HOME DRAFT COUNT` adds entries to a draft's base.

`HOME DRAFT` loads and saves the base, and prints its entries and the peak of memory in KiB.
"""

import hashlib
import stat
import sys

from sentinel.protocol.locations import Locations
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.store import Draft


def grow(base, top, count):
    """As in a private copy of a project: each file has two stamps, a digest and a kept text."""
    folder = base.entries[top]
    file = next(entry for entry in base.entries.values() if stat.S_ISREG(entry.mode))
    for number in range(count):
        parent, time = f"{top}/package-{number // 100:05}", folder.mtime_ns + number
        if number % 100 == 0:
            base.entries[parent] = folder._replace(id=file.id + 2 * number + 1)
        base.entries[f"{parent}/module-{number:07}.py"] = file._replace(
            id=file.id + 2 * number + 2,
            mtime_ns=time,
            real=f"{number + 10_000_000}:{file.size}:{time}:{time}",
            drafted=f"{number + 20_000_000}:{file.size}:{time}:{time + 1}",
            digest=hashlib.sha256(b"%d" % number).hexdigest(),
            text=number * file.size,
        )


if __name__ == "__main__":
    draft = Draft(Locations(sys.argv[1]), sys.argv[2])
    with draft.turn():
        base = Base(draft)
        if sys.argv[3:]:
            grow(base, draft.record.cwd, int(sys.argv[3]))
        count = len(base.entries)
        base.save()
    with open("/proc/self/status") as status:  # unlike getrusage, this does not count the parent's peak
        print(count, *(line.split()[1] for line in status if line.startswith("VmHWM")))
