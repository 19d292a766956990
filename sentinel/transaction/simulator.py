"""One simulator serves submission, staleness, skipping, diffs, undo and execution."""

from collections.abc import Collection, Iterable

from sentinel.transaction import actions, reversal
from sentinel.transaction.effects import Effect, Request
from sentinel.transaction.simulation import Action, Simulation

ACTIONS: dict[str, Action] = {
    "move": actions.move,
    "copy": actions.copy,
    "create": actions.create,
    "write": actions.write,
    "append": actions.append,
    "edit": actions.edit,
    "mkdir": actions.mkdir,
    "delete": actions.delete,
    "chmod": actions.chmod,
    "symlink": actions.symlink,
    "restore": actions.restore,
    "purge": actions.purge,
    "undo": reversal.undo,
}


def simulate(simulation: Simulation, requests: Iterable[tuple[int, Request]], skip: Collection[int] = ()) -> Simulation:
    for index, request in requests:
        if index not in skip:
            simulation.attempt(index, request, _hand_over if "executor" in request else ACTIONS[request["action"]])
    return simulation


def _hand_over(simulation: Simulation, request: Request) -> None:
    simulation.declare(Effect(request["action"], request["path"], request.get("destination"), "item", ""))
