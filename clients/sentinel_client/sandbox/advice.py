"""Naming the remedy when a command has failed because of what the sandbox shows.

The kernel does not report a refused read. So this goes by the paths in the command line, and by the last lines that
the command printed. After `cat: /home/me/.ssh/id: Permission denied`, the advice is `--read`.
"""

import errno
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sentinel.protocol.text import listed, show_path
from sentinel_client.sandbox.layout import CLOSED, KERNEL_FOLDERS, ROOT, Kind, Layout, within

_WORD = re.compile(r"""[^\s\0"'`‘’“”<>|&;:,=()]+""")  # noqa: RUF001
_QUOTED = re.compile(r"""["'‘“]([^"'’”\0\n]+)""")  # noqa: RUF001
_HOME = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/|$)")
_MOST_WORDS, _LONGEST_WORD = 300, 4095


def paths_in(texts: Sequence[str], layout: Layout) -> set[Path]:
    """The paths that these arguments or lines may mean, with their links followed as far as the sandbox shows them."""
    words = dict.fromkeys(word for text in texts for word in (text, *_QUOTED.findall(text), *_WORD.findall(text)))
    usable = [word for word in words if 0 < len(word) <= _LONGEST_WORD and "\0" not in word]
    likely = sorted(usable, key=lambda word: "/" not in word)[:_MOST_WORDS]
    return {_resolve(_HOME.sub(lambda _: str(layout.home), word), layout) for word in likely}


def _resolve(word: str, layout: Layout) -> Path:
    """Follow a path as far as it exists. Stop at a closed network mount, where a look might never return."""
    path = ROOT if word.startswith("/") else layout.cwd
    for name in filter(None, word.split("/")):
        path = Path(os.path.normpath(path / name))
        if path in layout.remote or not os.path.lexists(path):
            break
        if os.path.islink(path):
            target = Path(os.path.normpath(path.parent / os.readlink(path)))
            if within(target, layout.remote):
                return target
            path = Path(os.path.realpath(path))
    return path


def advice(layout: Layout, argv: Sequence[str], output: str) -> Iterator[str]:
    """`output` is the end of what the command wrote to its standard error or its terminal."""
    lines = output.splitlines()[::-1]
    denials = [line for line in lines if os.strerror(errno.EACCES).lower() in line.lower()]
    mentioned = paths_in(argv, layout) | paths_in(denials, layout)
    closed = {layout.part_at(path) for path in mentioned if layout.kind_at(path) in CLOSED}
    if names := sorted(map(str, closed - layout.chosen)):
        remedy = "--read PATH shows what it may read there"
        if layout.is_drafting:
            remedy += ", and --in FOLDER drafts a folder"
        yield f"Hidden from the command: {listed(names, 3, show_path)}. {remedy}."
    if not layout.is_drafting:
        return
    refused = paths_in([line for line in lines if os.strerror(errno.EROFS).lower() in line.lower()], layout)
    if any(
        layout.kind_at(path) in (Kind.READ_ONLY, Kind.EMPTY) for path in refused if not within(path, KERNEL_FOLDERS)
    ):
        yield "It tried to write outside the draft. --in FOLDER drafts another folder."
    if os.strerror(errno.EOVERFLOW) in output:
        yield "It may have written in a folder of another owner or group. Name that folder with --in."
