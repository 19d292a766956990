"""The description of an action: how it is simulated, briefed and undone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal

from sentinel.engine.simulate.effects import Fields, Request
from sentinel.engine.simulate.simulation import Simulation


@dataclass(frozen=True)
class Definition(Generic[Fields]):
    # Checks everything, declares its effect, and only then changes the tree. Undo reverses the steps that it notes.
    simulate: Callable[[Simulation, Request[Fields]], None]
    phrase: str  # how a briefing's row starts
    undone_by: Literal["move", "restore", "delete", "revert"]  # the verb that its undo is briefed by
    destructive: bool = False  # it removes or replaces something, so it is briefed first and by name
