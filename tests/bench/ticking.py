"""How long `browse` takes to show the next diff after a tick."""

import time
from statistics import median

from tests.bench.reviewing import QUESTION, approver, seconds_until
from tests.support.instance import target

_TICKS = 9
_SECONDS_OF_A_PAUSE = 4  # after which the browser has surely asked for a simulation


def tick_and_go_to(terminal, number):
    """It pauses afterwards, as a person does."""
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
            time.sleep(_SECONDS_OF_A_PAUSE)
            later = [tick_and_go_to(terminal, _TICKS + number) for number in range(1, _TICKS + 1)]
        stand.kill()  # it may still be simulating
        return each, later

    sizes = bench.size(100_000), max(bench.size(1_000), 3 * _TICKS)
    steady, after_a_pause = (_compared(many, few, sizes[1]) for many, few in zip(*map(seconds, sizes), strict=True))
    yield f"The diff after a tick in `browse`, at {sizes[0]:,} operations", steady, "3×"
    yield "The same after a pause, while the daemon simulates the earlier ticks", after_a_pause


def _compared(many, few, size):
    large, small = median(many) * 1000, median(few) * 1000
    return f"{large:.0f} ms ({max(many) * 1000:.0f} at worst), {large / small:.2f}× {size:,} ({small:.0f} ms)"
