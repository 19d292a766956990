"""Mounting /tmp and the home for a run with `--claw`. claw_home.py has the idea, and keeps the layers.

The first run mounts the Claw's overlays, and leaves them at a known place in its namespace. A later run starts from a
copy of that namespace, so it has the very same overlays. Each run then mounts its own draft's entries on top.
"""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.mounts import mount_table
from sentinel.protocol.text import show_path
from sentinel_client.sandbox import masks, namespaces
from sentinel_client.sandbox.claw_home import ClawHome
from sentinel_client.sandbox.layout import Kind, Layout
from sentinel_client.sandbox.overlays import Layer, Overlays, Plan, overlays_in


class ClawMounts:
    """Make it outside the namespaces. `joins` says whether another run of the Claw has its overlays mounted."""

    def __init__(self, claw: ClawHome, layout: Layout, overlays: Overlays, draft: Layer, *, joins: bool) -> None:
        self._claw, self._layout, self._overlays, self._joins = claw, layout, overlays, joins
        self._drafts_home = Path(f"{draft.upper}{layout.home}")
        self._places = [path for path, kind in layout.parts.items() if kind is Kind.CLAWS_OWN]
        self._plans: dict[Path, Plan] = {}
        if not joins:
            skip = {*layout.remote, layout.home}  # no other part, because a later run may have different ones
            self._plans = {path: overlays.plan(path, claw.layers[path], skip) for path in self._places}
        self._home_plan: Plan | None = None  # the home as the draft has it
        self.covered: list[str] = []  # the names at the top of the home that are mounted from there
        if layout.home in self._places:
            self._home_plan = overlays.plan(layout.home, draft, layout.parts)
            self.covered = self._drafts_names()

    def _drafts_names(self) -> list[str]:
        """Every folder that is no dot-entry, and those files that the draft has changed already."""
        with os.scandir(self._layout.home) as entries:
            mountable = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        with suppress(FileNotFoundError), os.scandir(self._drafts_home) as entries:
            for entry in entries:
                mountable[entry.name] = entry.is_dir(follow_symlinks=False) or entry.is_file(follow_symlinks=False)
        return [name for name in self._not_in_layout(mountable) if mountable[name] and not name.startswith(".")]

    def _not_in_layout(self, names: Collection[str]) -> list[str]:
        layout = self._layout
        return [name for name in names if (path := layout.home / name) not in layout.parts and path not in layout.masks]

    def mount(self) -> dict[Path, Path]:
        """Call it inside the namespaces. Returns each path of the sandbox, and what is to be mounted there."""
        sources = {path: self._shared_overlay(path) for path in self._places}
        if self._home_plan:
            home, drafted = self._layout.home, self._overlays.mount(self._home_plan)
            self._repeat_deletions_and_links(drafted, sources[home])
            for name in (*self.covered, *self._stale_files(drafted, sources[home])):
                if os.path.lexists(drafted / name):
                    sources[home / name] = drafted / name
        return sources

    def _shared_overlay(self, path: Path) -> Path:
        """One layer must not be mounted twice, so only the first run mounts it."""
        folder = self._claw.layers[path].folder
        at, mask_layers = folder / "mounted", folder / "masks"
        if not self._joins:
            at.mkdir(parents=True, exist_ok=True)
            namespaces.bind(self._overlays.mount(self._plans[path]), at)
            if made := self._overlays.mask_layers.get(path):
                mask_layers.mkdir(exist_ok=True)
                namespaces.bind(made, mask_layers)
            return at
        if str(at) not in mount_table():
            raise SentinelError(f"this Claw's other run drafts {show_path(str(path))}. Wait until that has ended.")
        if str(mask_layers) in mount_table():
            masks.update_layers(mask_layers, path)
        for overlay in overlays_in([at]):
            namespaces.refresh(overlay)
        return at

    def _repeat_deletions_and_links(self, drafted: Path, shared: Path) -> None:
        """Neither can be mounted, so those that the draft has at the top of the home are made in the Claw's layer."""
        for name in self._not_in_layout(set(os.listdir(self._drafts_home)).difference(self.covered)):
            if not name.startswith(".") and _version(drafted / name) != _version(shared / name):
                with suppress(OSError):
                    (shared / name).unlink(missing_ok=True)
                    (shared / name).symlink_to(os.readlink(drafted / name))

    def _stale_files(self, drafted: Path, shared: Path) -> list[str]:
        """Files at the top of the home that another run has changed for its draft, or keeps open in an old version."""
        if not self._joins:
            return []
        claws_home = f"{self._claw.layers[self._layout.home].upper}{self._layout.home}"
        found = []
        for name in self._not_in_layout(os.listdir(drafted)):
            if name.startswith(".") and os.path.lexists(f"{claws_home}/{name}"):
                continue
            ours, theirs = _version(drafted / name), _version(shared / name)
            if ours and theirs and ours != theirs and stat.S_ISREG(ours[0]) and stat.S_ISREG(theirs[0]):
                found.append(name)
        return found


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        info = path.lstat()
    except OSError:
        return None
    return info.st_mode, info.st_size, info.st_mtime_ns
