"""One simulator serves submission, staleness, skipping, diffs, undo and execution."""

from collections.abc import Collection, Iterable

from sentinel.engine.actions import files, undo
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import Action, Simulation

ACTIONS: dict[str, Action] = {
    "move": files.move,
    "copy": files.copy,
    "create": files.create,
    "write": files.write,
    "append": files.append,
    "edit": files.edit,
    "mkdir": files.mkdir,
    "delete": files.delete,
    "chmod": files.chmod,
    "symlink": files.symlink,
    "restore": files.restore,
    "purge": files.purge,
    "undo": undo.undo,
}


def simulate(simulation: Simulation, requests: Iterable[tuple[int, Request]], skip: Collection[int] = ()) -> Simulation:
    for index, request in requests:
        if index not in skip:
            simulation.attempt(index, request, _hand_over if "executor" in request else ACTIONS[request["action"]])
    return simulation


def _hand_over(simulation: Simulation, request: Request) -> None:
    simulation.declare(Effect(request["action"], request["path"], request.get("destination"), "item", ""))
