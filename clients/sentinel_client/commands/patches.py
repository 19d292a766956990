"""Printing the changes to files, for `sentinel diff`, `sentinel draft diff` and `sentinel try --preview`."""

import os
import sys
from collections.abc import Iterable, Sequence

from sentinel.merge.diff import FilePair, Side, file_change
from sentinel.merge.git_patch import patch_lines
from sentinel.protocol.messages import FileChange
from sentinel.protocol.text import quoted, shorten_home
from sentinel_client.commands import display

__all__ = ["FilePair", "Side", "show", "show_files"]


def show(changes: Iterable[FilePair], *, stat: bool = False, root: str | None = None) -> None:
    """Into a pipe or a file it prints a patch for `git apply`, whose paths start from `root`, if that is given."""
    if stat or root is None or sys.stdout.isatty():
        show_files([file_change(pair) for pair in changes], stat=stat)
        return
    sys.stdout.flush()
    for pair in changes:
        sys.stdout.buffer.writelines(os.fsencode(f"{line}\n") for line in patch_lines(pair, root))
    sys.stdout.buffer.flush()


def show_files(files: Sequence[FileChange], *, stat: bool) -> None:
    """A change that has no diff is only named."""
    if not files:
        return
    if stat:
        display.page(display.table([(_counts(file), display.cell(file["change"]), _paths(file)) for file in files]))
    elif sys.stdout.isatty():
        from sentinel_client.approver.diff_lines import page  # slow to import

        page((file.get("destination", file["path"]), _lines(file)) for file in files)
    else:
        display.print_lines([line for file in files for line in _lines(file)])


def _lines(file: FileChange) -> list[str]:
    if "diff" not in file:
        return [f"{display.cell(file['change'])} {_paths(file)}"]
    return [f"diff {_paths(file)}", *file["diff"].split("\n")[:-1]]


def _counts(file: FileChange) -> str:
    return "" if file["added"] is None else f"+{file['added']} -{file['removed']}"


def _paths(file: FileChange) -> str:
    return " -> ".join(quoted(shorten_home(path)) for path in (file["path"], file.get("destination")) if path)
