"""The table of actions, and the one simulator that serves submission, review, undo and execution."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, assert_never, cast

from sentinel.engine.actions import attributes, creating, linking, moving, removing, restoring, rewriting, undo
from sentinel.engine.actions.definition import Definition
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.protocol.actions import ACTIONS, Action, ClawAction

OwnAction = restoring.Restore | removing.Purge | undo.Undo  # only Sentinel writes these
OWN_ACTIONS = ("restore", "purge", "undo")


def _define(fields: Action | OwnAction) -> Definition[Any]:
    """Returns an action's definition. It is a `match` so that mypy reports an action that is missing here."""
    match fields["action"]:
        case "move" | "rename":
            return moving.MOVE
        case "copy":
            return moving.COPY
        case "restore":
            return restoring.RESTORE
        case "create":
            return creating.CREATE
        case "mkdir":
            return creating.MKDIR
        case "symlink":
            return creating.SYMLINK
        case "write" | "overwrite":
            return rewriting.WRITE
        case "edit":
            return rewriting.EDIT
        case "append":
            return rewriting.APPEND
        case "chmod":
            return attributes.CHMOD
        case "touch":
            return attributes.TOUCH
        case "link":
            return linking.LINK
        case "delete":
            return removing.DELETE
        case "purge":
            return removing.PURGE
        case "undo":
            return undo.UNDO
        case missing:
            assert_never(missing)


# By action, and so by an effect's verb. An undo that is no plain move, delete or restore has the verb "revert".
DEFINITIONS = {name: _define(cast(Action, {"action": name})) for name in (*ACTIONS, *OWN_ACTIONS)}
DEFINITIONS["revert"] = undo.UNDO


def simulate(simulation: Simulation, requests: Iterable[tuple[int, Request[Any]]]) -> Simulation:
    for index, request in requests:
        action = _hand_over if request.by_claw else DEFINITIONS[request.fields["action"]].simulate
        simulation.attempt(index, request, action)
    return simulation


def chosen(
    simulation: Simulation, total: int, skip: Collection[int], sources: Mapping[int, Sequence[str]]
) -> Iterator[int]:
    """Yield the indexes of the operations to simulate. At a skipped one's turn, touch its `sources`."""
    for index in range(total):
        if index not in skip:
            yield index
        for path in sources.get(index, ()):
            attributes.touch_skipped_source(simulation, index, path)


def _hand_over(simulation: Simulation, request: Request[ClawAction]) -> None:
    fields = request.fields
    simulation.declare(Effect(fields["action"], fields["path"], fields.get("destination"), "item", ""))
