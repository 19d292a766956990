"""What a briefing says of the draft that a plan came from. Sentinel cannot check it, so it is told as the Claw's."""

from collections.abc import Iterator, Sequence

from sentinel.protocol.plan import LOSSES, DraftReport
from sentinel.protocol.text import clip, count, quoted
from sentinel.review import quoting

_FEW = 5
_FEW_COMMANDS = 3


def notes(report: DraftReport) -> Iterator[str]:
    commands = report["commands"]
    shown = ", ".join(quoted(clip(command, 160), None) for command in commands[-_FEW_COMMANDS:])
    earlier = f", after {count(len(commands) - _FEW_COMMANDS, 'other')}" if len(commands) > _FEW_COMMANDS else ""
    yield f"The Claw says it ran: {shown}{earlier}"
    for loss, paths in report.get("lost", {}).items():
        yield f"The Claw says it cannot carry over {LOSSES[loss]}: {_paths(paths)}"


def warnings(report: DraftReport) -> Iterator[str]:
    for paths, fate in ((report.get("conflicts"), "leaves out"), (report.get("overridden"), "changes all the same")):
        if paths:
            yield f"Conflict: the Claw says it {fate} what you changed since its draft began: {_paths(paths)}"
    if report.get("damaged"):
        yield "The Claw says that a crash cut its draft off, so files may be incomplete"


def _paths(paths: Sequence[str]) -> str:
    return ", ".join(map(quoting.path, paths[:_FEW])) + (f" and {len(paths) - _FEW:,} more" * (len(paths) > _FEW))
