"""How long `browse` takes to show the next diff after a tick."""

from statistics import median

from tests.bench.reviewing import QUESTION, approver, seconds_until
from tests.support.instance import target

_TICKS = 5


def tick(bench):
    def seconds(count):
        stand = bench.new_stand()
        stand.submit(*[target("create", f"{n // 100:04}/{n:06}.py", content=f"x = {n:06}\n") for n in range(count)])
        with approver(stand) as terminal:
            seconds_until(terminal, QUESTION)
            seconds_until(terminal, b"+x = ", "browse\r")
            # The whole line is drawn anew, since the pane is emptied while the next diff is on its way.
            each = [seconds_until(terminal, b"+x = ", " j") for _ in range(_TICKS)]
        stand.kill()  # it is still simulating those ticks
        return median(each), max(each)

    sizes = bench.size(100_000), bench.size(1_000)
    (many, worst), (few, _) = map(seconds, sizes)
    yield (
        f"The diff after a tick in `browse`, at {sizes[0]:,} operations",
        f"{many * 1000:.0f} ms ({worst * 1000:.0f} at worst), {many / few:.2f}× {sizes[1]:,} ({few * 1000:.0f} ms)",
        "3×",
    )
