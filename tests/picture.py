"""Draw docs/approver.svg from the screen of the real approver, attached to a real daemon. Run by `make picture`."""

import io
import tempfile
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.style import Style
from rich.text import Text

from tests.support import trees
from tests.support.instance import Instance, target
from tests.support.terminal import Terminal

PICTURE = Path(__file__).parent.parent / "docs" / "approver.svg"
COLUMNS, ROWS = 96, 40
BUCKETS = {"jpg": ("Pictures", 1800), "pdf": ("Documents/papers", 1200), "mp3": ("Music", 2400), "iso": ("Images", 600)}


def propose(sentinel):
    folders = [f"Downloads/{n:03}" for n in range(200)]
    moves = []
    for suffix, (bucket, number) in BUCKETS.items():
        paths = [f"{folders[n % (20 if suffix == 'iso' else 200)]}/{n}.{suffix}" for n in range(number)]
        trees.plant(sentinel.home, dict.fromkeys([*paths, f"{bucket}/"], ""))
        moves += [target("move", f"~/{path}", f"~/{bucket}/", description=f"{suffix} files") for path in paths]
    deletes = [target("delete", f"~/{folder}", description="emptied") for folder in folders]
    sentinel.submit(*moves, *deletes, claw_id="reclamation", operation_type="sort the downloads")


def review(terminal):
    for line in "skip e", "I confirm":
        terminal.expect('Type "I confirm" to proceed, or "cancel" to abort. >')
        terminal.enter(line)
    terminal.expect("sentinel undo", "Ctrl-C leaves.")


def draw(terminal):
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    last = next(number for number, row in enumerate(terminal.visible) if "sentinel undo" in row)
    for number in range(1, last + 1):
        cells = [terminal.screen.buffer[number][column] for column in range(COLUMNS)]
        runs = [("".join(cell.data for cell in run), style) for style, run in groupby(cells, key=style_of)]
        console.print(Text.assemble(*runs))
    svg = console.export_svg(title="sentinel-approve", unique_id="approver")
    # Without rich's web fonts, the picture fetches nothing.
    return svg[: svg.index("@font-face")] + svg[svg.index(".approver-matrix") :]


def style_of(cell):
    colour = {"default": None, "brown": "yellow"}.get(cell.fg, cell.fg)
    return Style(color=colour, bold=cell.bold, italic=cell.italics)


def main():
    with tempfile.TemporaryDirectory() as home:
        sentinel = Instance(Path(home).resolve())
        try:
            sentinel.start()
            propose(sentinel)
            with Terminal(["sentinel-approve"], env=sentinel.env, columns=COLUMNS, rows=ROWS) as terminal:
                review(terminal)
                PICTURE.write_text(draw(terminal))
        finally:
            sentinel.kill()


if __name__ == "__main__":
    main()
