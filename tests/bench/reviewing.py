"""What a person waits for in the approver, on a pseudo-terminal."""

import time
from statistics import median

from tests.bench.load import clone
from tests.bench.speed import moves_of
from tests.bench.stand import stopwatch
from tests.support import trees
from tests.support.instance import target
from tests.support.terminal import Terminal

QUESTION = b'Type "I confirm"'


def approver(stand):
    return Terminal(["sentinel-approve"], env=stand.env)


def seconds_until(terminal, text, keys=""):
    start, started = len(terminal.raw), time.perf_counter()
    terminal.send(keys)
    terminal.until(lambda: text in terminal.raw[start:])
    seconds = time.perf_counter() - started
    while terminal.read(0.2):
        pass
    return seconds


def first_briefing(bench):
    def seconds(stand):
        with approver(stand) as terminal:
            return seconds_until(terminal, QUESTION)

    short, long = bench.stand, bench.new_stand()
    short.submit(target("mkdir", "pending"))
    clone(long, long.submit(target("mkdir", "pending")), bench.size(10_000) - 1)
    one, many = map(median, zip(*[(seconds(short), seconds(long)) for _ in range(bench.rounds)], strict=True))
    yield (
        "`sentinel-approve` to its first briefing, 10,000 pending",
        f"{many:.2f} s, {many / one:.2f}× one ({one:.2f} s)",
    )


def diffs(bench):
    stand, text, files = bench.stand, "".join(f"line {n}\n" for n in range(100)), range(bench.size(1000))
    trees.plant(stand.files, {f"{n}.py": text for n in files})
    proposal = stand.submit(*[target("edit", f"{n}.py", edits=[{"old": "line 50", "new": "50"}]) for n in files])
    each = [stopwatch(stand.approver, "proposal.diff", id=proposal["id"], index=n) for n in files]
    ends = f"{median(each[:100]) * 1000:.1f} ms each at the start, {median(each[-100:]) * 1000:.1f} ms at the end"
    yield "The diffs of 1,000 edited files, one call each", f"{sum(each):.2f} s; {ends}"

    trees.plant(stand.files, {"lock": "".join(f'"package-{n}": "1.0.0",\n' for n in range(100_000))})
    proposal = stand.submit(target("edit", "lock", edits=[{"old": '-77777": "1', "new": '-77777": "2'}]))
    seconds = stopwatch(stand.approver, "proposal.diff", id=proposal["id"], index=0)
    yield "The diff of one line in 100,000", f"{seconds * 1000:.0f} ms"


def browsing(bench):
    stand, half = bench.stand, bench.size(50_000)
    creates = [target("create", f"to/{n % 100}/{n}.py", content="pass\n") for n in range(half)]
    stand.submit(*moves_of(stand.fresh(half)), *creates)
    with approver(stand) as terminal:
        seconds_until(terminal, QUESTION)
        frame = seconds_until(terminal, b"q back", "browse\r")
        keys = ["j", "\x1b[6~", "G", " ", "k", "g", " ", " ", "h", "l", "a", "a", "j", "j"]
        each = [seconds_until(terminal, b"\x1b[", key) * 1000 for key in keys]
    yield (
        "`browse` of 100,000 operations",
        f"first frame {frame:.2f} s; a key {median(each):.0f} ms, {max(each):.0f} at worst",
    )
