"""Draw docs/approver.svg from the screens of a real `sentinel try` and a real daemon. Run by `make picture`."""

import io
import tempfile
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.style import Style
from rich.text import Text

from tests.approver.conftest import QUESTION
from tests.support import trees
from tests.support.instance import Instance
from tests.support.terminal import Terminal

PICTURE = Path(__file__).parent.parent / "docs" / "approver.svg"
COLUMNS, ROWS = 120, 24
COMMAND = "sentinel try -- sh modernise.sh"
CHECKOUT = """\
from shop.orders import get_order


def checkout(order_id, card):
    order = get_order(order_id)
    if order is None:
        raise LookupError(order_id)
    order.reserve_stock()
    total = order.total()
    order.freeze_prices()

    # The bank can take half a minute.
    receipt = card.charge(total, timeout=60)
    order.mark_paid(receipt)
    return receipt
"""
PROJECT = {
    "modernise.sh": "sed -i 's/get_order/find_order/; s/timeout=60/timeout=5/' */*.py */*/*.py; rm shop/legacy.py\n",
    "shop/checkout.py": CHECKOUT,
    "shop/legacy.py": "pass\n" * 48,
    **{
        f"{name}.py": "from shop.orders import get_order\n" + "get_order(1)\n" * (1 + len(name) % 5)
        for folder, names in {
            "shop": "cart invoices orders refunds",
            "shop/api": "admin routes webhooks",
            "tests": "test_cart test_checkout test_refunds",
        }.items()
        for name in (f"{folder}/{each}" for each in names.split())
    },
}


def press(terminal, keys, phrase):
    terminal.send(keys)
    terminal.until(lambda: phrase in (screen := "\n".join(terminal.visible)) and "checking" not in screen, phrase)


def review(terminal):
    """Yields the rows of the full-screen view, then those of the briefing that is confirmed."""
    terminal.expect(f"{QUESTION} >")
    press(terminal, "browse\r", "q back")
    press(terminal, "/shop/checkout\r", "timeout=5")
    press(terminal, "/\r\tj ", "SKIPPED")
    press(terminal, "tthe bank is slow\r", "Your note")
    yield from rows(terminal, range(ROWS))
    yield Text()
    terminal.resize(COLUMNS, 18)  # too low for the list of files, which the tree has shown
    press(terminal, "q", "(1 amended)")
    terminal.until(lambda: terminal.cursor_row == ">")
    terminal.resize(COLUMNS, 40)
    press(terminal, "I confirm\r", "sentinel undo")
    first, last = (
        max(number for number, row in enumerate(terminal.visible) if word in row) for word in ("wants", "sentinel undo")
    )
    yield from rows(terminal, range(first, last + 1))


def rows(terminal, numbers):
    for number in numbers:
        cells = [terminal.screen.buffer[number][column] for column in range(COLUMNS)]
        yield Text.assemble(*(("".join(cell.data for cell in run), style) for style, run in groupby(cells, style_of)))


def draw(lines):
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    for line in lines:
        console.print(line)
    svg = console.export_svg(title=COMMAND, unique_id="approver").replace("<svg ", '<svg xml:space="preserve" ')
    # Without rich's web fonts, the picture fetches nothing.
    return svg[: svg.index("@font-face")] + svg[svg.index(".approver-matrix") :]


def style_of(cell):
    colour = {"default": None, "brown": "yellow", "brightblack": "bright_black"}.get(cell.fg, cell.fg)
    return Style(color=colour, bold=cell.bold, italic=cell.italics, reverse=cell.reverse)


def main():
    with tempfile.TemporaryDirectory() as home:
        sentinel = Instance(Path(home).resolve())
        try:
            sentinel.start()
            trees.plant(project := sentinel.home / "webshop", PROJECT)
            with Terminal(COMMAND.split(), env=sentinel.env, cwd=project, columns=COLUMNS, rows=ROWS) as terminal:
                PICTURE.write_text(draw(review(terminal)))
        finally:
            sentinel.kill()


if __name__ == "__main__":
    main()
