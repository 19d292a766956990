"""What a simulation leaves for the executor. It holds on to none of the tree that the steps do not need."""

from typing import NamedTuple

from sentinel.engine.execute.journal import Journal, Stage
from sentinel.engine.execute.steps import SlotStep, Step
from sentinel.engine.nodes import Node
from sentinel.engine.volumes import Volume


class Build(NamedTuple):
    """New content that staging makes in a step's slot."""

    step: SlotStep
    node: Node
    volume: Volume
    build_folder: str | None  # where to make it, so that it inherits what it would in place


class Work(NamedTuple):
    """All that the executor needs. It can be carried out only once, since staging fills in the steps."""

    stages: list[Stage]
    steps: list[Step]
    builds: list[Build]
    build_folders: dict[str, tuple[int, str]]  # real folder: its volume, and its build folder
    detour_name: str  # for what must stand in a user's folder for an instant
    not_before: int  # as in Script
    witnesses: list[tuple[int, list[Node]]]  # by operation: they must be as they were read when the steps start
    to_destroy: list[tuple[int, str, Node]]  # what irreversible operations destroy
    destroyed: list[tuple[str, int]]  # those files, and purged ones: each volume's root, and an inode

    def journal(self) -> Journal:
        return Journal.of(self.stages, self.steps)
