"""How long `browse` takes to show the next diff after a tick."""

import time
from statistics import median

from tests.bench.reviewing import QUESTION, approver, seconds_until
from tests.support.instance import target

_TICKS = 9


def tick_and_go_to(terminal, number):
    """It pauses as a person does, so the later ticks come while the daemon simulates the earlier ones."""
    started = time.perf_counter()
    terminal.send(" j")
    terminal.until(lambda: any(row.endswith(f"+x = {number:06}") for row in terminal.visible[:8]))
    seconds = time.perf_counter() - started
    time.sleep(0.5)
    while terminal.read(0):
        pass
    return seconds


def tick(bench):
    def seconds(count):
        stand = bench.new_stand()
        stand.submit(*[target("create", f"{n // 100:04}/{n:06}.py", content=f"x = {n:06}\n") for n in range(count)])
        with approver(stand) as terminal:
            seconds_until(terminal, QUESTION)
            seconds_until(terminal, b"+x = ", "browse\r")
            each = [tick_and_go_to(terminal, number) for number in range(1, _TICKS + 1)]
        stand.kill()  # it is still simulating those ticks
        return median(each), max(each)

    sizes = bench.size(100_000), bench.size(1_000)
    (many, worst), (few, _) = map(seconds, sizes)
    yield (
        f"The diff after a tick in `browse`, at {sizes[0]:,} operations",
        f"{many * 1000:.0f} ms ({worst * 1000:.0f} at worst), {many / few:.2f}× {sizes[1]:,} ({few * 1000:.0f} ms)",
        "3×",
    )
