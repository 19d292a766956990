"""The base classes of all steps."""

from dataclasses import dataclass, field
from typing import ClassVar

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.nodes import Inodes
from sentinel.engine.seals import Seal, first_change
from sentinel.protocol.text import show_path


class Unsure(Exception):
    """The files are not as the step left them, and going on could lose something."""


class Declined(Unsure):
    """The step found the files changed before it had done anything."""


@dataclass(slots=True)
class Step:
    op: int  # the index of the operation that it serves
    volume: int
    path: str

    atomic: ClassVar[bool] = True  # when it fails, it has changed nothing
    time_fields: ClassVar[tuple[str, ...]] = ()  # these may hold a WriteOrder until staging settles it

    def names(self) -> tuple[str, ...] | None:
        """The names that it changes, or None if it needs a wave to itself."""
        return None

    def apply(self, kernel: Kernel) -> None:
        raise NotImplementedError

    def revert(self, kernel: Kernel) -> bool:
        """Take the step back if it is in effect. Returns whether it was."""
        raise NotImplementedError

    def was_moved_away(self, kernel: Kernel) -> bool:
        """Whether the entry of a step that certainly ran was moved or replaced, which `revert` would not notice."""
        return False

    def is_applied(self, kernel: Kernel) -> bool | None:
        """Whether a step of the cursor's wave is in effect. Returns None if that is unknown, and raises Unsure if it is
        halfway.
        """
        raise NotImplementedError


@dataclass(slots=True)
class SlotStep(Step):
    slot: str
    seal: Seal = field(default_factory=dict)
    displaced_bytes: int = 0

    def names(self) -> tuple[str, ...] | None:
        return self.path, self.slot

    @property
    def keeps(self) -> str | None:
        """The slot that holds the user's data once the step has run."""
        return self.slot

    def _require_seal(self, path: str, sealed: Seal | None = None) -> None:
        if (suffix := change_at(path, sealed or self.seal)) is not None:
            raise Unsure(self._changed(suffix))

    def _changed(self, suffix: str = "") -> str:
        return f"{show_path(self.path + suffix)} was changed by something else"

    def _taken(self, kept_at: str) -> Unsure:
        return Unsure(f"{show_path(self.path)} is taken; what was there is kept at {show_path(kept_at)}")

    def _put_back(self, kernel: Kernel, kept_at: str) -> None:
        try:
            kernel.rename(kept_at, self.path)
        except FileExistsError:
            raise self._taken(kept_at) from None
        except OSError as error:
            raise Unsure(f"{show_path(self.path)}: {error.strerror}; it is kept at {show_path(kept_at)}") from error

    def _change_in_slot(self, kernel: Kernel) -> str | None:
        """Returns where the slot differs from the seal. This is final, since no other program writes to a slot."""
        return change_at(self.slot, self.seal) if kernel.lstat(self.slot) else None

    def _waits_in_slot(self, kernel: Kernel) -> bool:
        if waits := bool(kernel.lstat(self.slot)):
            self._require_seal(self.slot)
        return waits


def change_at(path: str, sealed: Seal) -> str | None:
    return first_change(Inodes().load(path), sealed)
