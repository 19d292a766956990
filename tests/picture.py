"""`make picture`: draw the screens of a real `sentinel agent -- claude`, with a scripted model, into the given file."""

import io
import json
import re
import sys
import tempfile
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.style import Style
from rich.text import Text

from tests.approver.conftest import QUESTION
from tests.hosts.agents import ClaudeCode, has_only_loopback, path_with_hosts, type_in
from tests.hosts.model import Messages, Model
from tests.support import trees
from tests.support.instance import Instance
from tests.support.terminal import Terminal

COLUMNS, ROWS = 120, 26
COMMAND = "sentinel agent -- claude"
TASK = "Rename get_order to find_order, and tidy up."
EDIT = "sed -i 's/get_order/find_order/; s/timeout=60/timeout=5/' */*.py */*/*.py"
SETTINGS = {"permissions": {"defaultMode": "acceptEdits", "allow": ["Bash"]}}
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
    "shop/checkout.py": CHECKOUT,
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


def last_row(terminal, word):
    return max(number for number, row in enumerate(terminal.visible) if word in row)


def review(terminal):
    """Yields the rows of the agent's turn, of the full-screen view, and of the briefing that is confirmed."""
    terminal.expect("`sentinel-approve`.")
    yield from rows(terminal, range(last_row(terminal, TASK), last_row(terminal, "`sentinel-approve`.") + 1))
    yield Text()
    press(terminal, "\x1d", QUESTION)
    terminal.until(lambda: terminal.cursor_row == ">")
    press(terminal, "browse\r", "timeout=5")
    press(terminal, "\tj", "│>[x] 4.1")
    press(terminal, "d", "DROPPED")
    press(terminal, "tthe bank is slow\r", "Your note")
    yield from rows(terminal, range(ROWS))
    yield Text()
    press(terminal, "q", "(1 amended)")
    terminal.until(lambda: terminal.cursor_row == ">")
    terminal.send("I confirm")  # without Enter, after which the agent has the screen again
    terminal.until(lambda: terminal.cursor_row == "> I confirm")
    yield from rows(terminal, range(last_row(terminal, "wants"), terminal.screen.cursor.y + 1))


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
    colour = {"default": None, "brown": "yellow"}.get(cell.fg, cell.fg.replace("bright", "bright_"))
    if colour and re.fullmatch("[0-9a-f]{6}", colour):
        colour = f"#{colour}"
    return Style(color=colour, bold=cell.bold, italic=cell.italics, reverse=cell.reverse)


def start_agent(sentinel, model):
    """The scripted model poses as the person's own proxy, so that the command needs no option."""
    agent = ClaudeCode(sentinel, model)
    del sentinel.env["STARLIGHT_HOME"]
    sentinel.env |= {
        "PATH": path_with_hosts(),
        "http_proxy": model.url,
        "ANTHROPIC_BASE_URL": "http://api.anthropic.com",
    }
    trees.plant(sentinel.home, {".claude/settings.json": json.dumps(SETTINGS)})
    agent.sign_in()
    agent.session(TASK)  # which trusts the folder
    model.play(agent.shell(EDIT))
    model.words = "I renamed get_order to find_order in 11 files, and shortened a timeout."
    return Terminal(COMMAND.split(), env=sentinel.env, cwd=sentinel.files, columns=COLUMNS, rows=ROWS)


def main():
    if not has_only_loopback():
        raise SystemExit("the agent may run only with nothing but loopback: use `make picture`")
    with tempfile.TemporaryDirectory() as home, Model(Messages) as model:
        sentinel = Instance(Path(home).resolve())
        try:
            sentinel.start()
            sentinel.files = sentinel.files.rename(sentinel.home / "webshop")
            trees.plant(sentinel.files, PROJECT)
            with start_agent(sentinel, model) as terminal:
                terminal.expect("accept edits")
                type_in(terminal, TASK)
                Path(sys.argv[1]).write_text(draw(review(terminal)))
        finally:
            sentinel.kill()


if __name__ == "__main__":
    main()
