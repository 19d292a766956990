"""Taking back what the supervisor had half done when it was killed, such as the rebuilding of a folder.

This works on the upper layer itself, while no overlay is mounted on it.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from sentinel_client.sandbox.supervisor import rebuilding
from sentinel_client.sandbox.supervisor.calls import Place


def journal_of(folder: Path) -> Path:
    return folder / "rebuilding"


def repair(folder: Path) -> None:
    """Take back what the journal of this draft lists. No command may be running in the draft."""
    try:
        words = os.fsdecode(journal_of(folder).read_bytes()).split("\0")[:-1]
    except FileNotFoundError:
        return
    for purpose, path, spare_name in reversed(list(zip(words[::3], words[1::3], words[2::3], strict=False))):
        parent, _, name = f"{folder.resolve()}/upper{path}".rpartition("/")
        # The journal was written inside the sandbox, so nothing in it may lead out of the layer.
        if not path.startswith("/") or os.path.realpath(parent) != parent or "/" in spare_name:
            continue
        if spare_name.startswith(".sentinel-") and name not in ("", ".", ".."):
            with suppress(FileNotFoundError, NotADirectoryError):
                _take_back(parent, name, spare_name, purpose)
    journal_of(folder).unlink()


def _take_back(parent: str, name: str, spare_name: str, purpose: str) -> None:
    descriptor = os.open(parent, os.O_PATH | os.O_DIRECTORY)
    try:
        spare = Place(descriptor, spare_name)
        if purpose == "move":
            rebuilding.descend(rebuilding.move_back(spare, Place(descriptor, name), _restore))
        os.unlink(spare.name, dir_fd=spare.folder)  # a copy, or a second name of the file
    finally:
        os.close(descriptor)


def _restore(spare: Place, original: Place) -> None:
    if stat.S_ISDIR(spare.stat().st_mode) and original.find():  # a whiteout: the folder below it had been emptied
        os.setxattr(spare.short_path, "user.overlay.opaque", b"y", follow_symlinks=False)
        os.unlink(original.name, dir_fd=original.folder)
    rebuilding.rename(spare, original)
