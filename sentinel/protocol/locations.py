"""Where an instance keeps things."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

AREA_NAME = f".sentinel-{os.getuid()}"  # Sentinel's own folder on every other mount


class Locations:
    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self.home = Path(os.path.expanduser(home or os.environ.get("STARLIGHT_HOME") or "~/.starlight")).absolute()
        self.private = self.home / "sentinel"
        self.claw_socket = self.private / "claw.sock"
        self.approver_socket = self.private / "approver.sock"
        self.store = self.private / "store.db"
        self.reserve = self.private / "reserve"
        self.drafts = self.private / "drafts"
        self.confined = self.private / "confined"
        self.area = self.private / "kept"
        self.content = self.private / "content"
        self.segments = self.private / "trail"
        self.audit_log = self.home / "logs" / "mutation-approval.jsonl"
        self.rollback_log = self.home / "logs" / "mutation-rollback.jsonl"
        self.settings = self.home / "config" / "sentinel.toml"


def spellings(path: str) -> list[str]:
    """What a person may mean by a path: as typed, with its parents resolved, or with a final link followed too."""
    folder, name = os.path.split(path.rstrip("/") or "/")
    in_resolved_folder = os.path.normpath(os.path.join(os.path.realpath(folder), name))
    return [os.path.normpath(path), in_resolved_folder, os.path.realpath(path)]


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """A name for a socket that fits the kernel's 107 bytes, however long its path is."""
    if len(bytes(path)) <= 107:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
