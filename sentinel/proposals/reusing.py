"""Reusing a plan's simulation for its run, when nothing that it read has changed."""

import threading
from collections.abc import Collection
from typing import NamedTuple

from sentinel.engine.readings import Readings
from sentinel.engine.simulate.effects import Judge
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.work import Work


class _Kept(NamedTuple):
    proposal_id: str
    skipped: frozenset[int]
    judge: Judge
    readings: Readings
    work: Work


class LatestWork:
    """Holds the latest simulation only, since one is as large as its plan. That is the plan which a person is about to
    answer.
    """

    def __init__(self) -> None:
        self._kept: _Kept | None = None
        self._lock = threading.Lock()

    def keep(self, proposal_id: str, skipped: Collection[int], simulation: Simulation) -> None:
        """Keep a simulation, in which every operation must do what was briefed."""
        if simulation.repeatable:
            readings = simulation.script.tree.readings
            self._kept = _Kept(proposal_id, frozenset(skipped), simulation.judge, readings, simulation.work())

    def drop(self, proposal_id: str) -> _Kept | None:
        with self._lock:
            if (kept := self._kept) and kept.proposal_id == proposal_id:
                self._kept = None
                return kept
        return None

    def take(self, proposal_id: str, skipped: Collection[int], judge: Judge) -> Work | None:
        kept = self.drop(proposal_id)
        if kept and kept.skipped == frozenset(skipped) and kept.judge == judge and kept.readings.still_hold():
            return kept.work
        return None
