"""The journal: every step of a transaction, in waves. After the commit it is the record that undo reads."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sentinel.engine.execute.steps import Step, coalesced_into, dump_step, load_step
from sentinel.engine.volumes import self_and_parents
from sentinel.protocol.json_steps import Mapped

# The names in a stage. Any other is someone's file, such as a sync client's "cursor.1 (conflicted copy)".
SLOT = re.compile("[0-9]+")
CURSOR = re.compile(r"cursor\.([0-9]+)")
BUILD_FOLDER = re.compile(r"nursery\.[0-9]+")


class Stage(NamedTuple):
    """A transaction's own folder on one volume. It holds the slots and the cursor."""

    root: str
    folder: str
    native: bool

    def cursor(self, wave: int) -> str:
        return f"{self.folder}/cursor.{wave}"


@dataclass
class Journal:
    stages: list[Stage]  # by Step.volume
    steps: list[Step]
    waves: list[int]  # wave n, counted from 1, starts at step waves[n - 1]
    intact: set[int] = field(default_factory=set)  # operations that ran, and that a failed rollback has left alone

    @classmethod
    def of(cls, stages: list[Stage], steps: list[Step]) -> "Journal":
        return cls(stages, steps, _split_into_waves(stages, steps))

    def spans(self) -> list[tuple[int, list[int]]]:
        """Each wave's number and the positions of the steps to play."""
        ends = [*self.waves[1:], len(self.steps)]
        return [
            (number, [at for at in range(start, ends[number - 1]) if coalesced_into(self.steps[at]) is None])
            for number, start in enumerate(self.waves, 1)
        ]

    def dump(self) -> dict[str, Any]:
        steps = Mapped(dump_step, self.steps)
        return {"stages": self.stages, "steps": steps, "waves": self.waves, "intact": sorted(self.intact)}

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Journal":
        stages = [Stage(*stage) for stage in stored["stages"]]
        return cls(
            stages, [load_step(step) for step in stored["steps"]], stored["waves"], set(stored.get("intact", ()))
        )


def _split_into_waves(stages: list[Stage], steps: list[Step]) -> list[int]:
    """Returns where each wave starts. No name in a wave equals, holds or lies inside another.

    On a volume that is not native, a name may have several spellings, so there each step is a wave.
    """
    starts: list[int] = []
    changed: set[str] = set()
    above: set[str] = set()
    open_volume = None

    def claim(names: tuple[str, ...]) -> bool:
        for name in names:
            if name in changed or name in above:
                return False
            if (parent := name.rpartition("/")[0] or "/") not in above:
                folders = set(self_and_parents(parent))
                if not folders.isdisjoint(changed):
                    return False
                above.update(folders)
            changed.add(name)
        return True

    for position, step in enumerate(steps):
        if coalesced_into(step) is not None:
            continue
        names = step.names() if stages[step.volume].native else None
        if not (names and step.volume == open_volume and claim(names)):
            starts.append(position)
            changed.clear()
            above.clear()
            open_volume = step.volume if names and claim(names) else None
    return starts
