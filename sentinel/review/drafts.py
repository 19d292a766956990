"""What a briefing says of the draft that a plan came from.

`sentinel try` writes the report outside the sandbox and sends it on the approver's socket. Such a report is trusted,
and is told in Sentinel's own words. Any Claw can attach a report too, and each line of that is told as its claim.
"""

import os
import shlex
from collections.abc import Iterator, Sequence

from sentinel.protocol.plan import LOSSES, DraftReport, NetworkReport
from sentinel.protocol.text import clip, count, listed, quoted
from sentinel.review import quoting

_FEW_COMMANDS = 3
_MOST_HOSTS = 20
_NOT_HELD = "is not held and cannot be undone"


def what_ran(claw_name: str, report: DraftReport | None) -> str:
    """Returns the last command, in quotes, where the Claw only got its name from a program that it ran."""
    if not report or not any(_is_named_after(claw_name, command) for command in report["commands"]):
        return claw_name
    return last_command(report)


def last_command(report: DraftReport) -> str:
    return quoted(clip("".join(report["commands"][-1:]), 60), None)


def _is_named_after(claw_name: str, command: str) -> bool:
    words = shlex.shlex(command, posix=True)
    words.whitespace_split = True
    try:
        program = next(words, "")
    except ValueError:  # it was cut inside its first quotes
        return False
    return quoting.claw_name(os.path.basename(program), None) == claw_name


def failure(report: DraftReport) -> str | None:
    """Returns how the last command ended, if it did not end well."""
    if report.get("unfinished"):
        return "was killed, so its work is unfinished"
    if code := report.get("exit_code"):
        return f"failed with exit code {code}"
    return None


def notes(report: DraftReport, *, trusted: bool, named: str) -> list[str]:
    """`named` is what the headline calls the proposer. A command that it gives in full is not repeated."""
    commands = report["commands"]
    ran = ", ".join(quoted(clip(command, 160), None) for command in commands[-_FEW_COMMANDS:])
    if len(commands) > _FEW_COMMANDS:
        ran += f", after {count(len(commands) - _FEW_COMMANDS, 'other')}"
    if not trusted:
        return [f"The Claw says it ran: {ran}", *(_as_claim(note) for note in _facts(report))]
    place = f" in {quoting.path(report['cwd'], folder=True)}" if "cwd" in report else ""
    return [*([] if ran == named else [f"Ran{place}: {ran}"]), *_facts(report)]


def warnings(report: DraftReport, *, trusted: bool) -> list[str]:
    return [warning if trusted else _as_claim(warning) for warning in _problems(report, trusted)]


def _as_claim(line: str) -> str:
    return f"The Claw says: {line}"


def _facts(report: DraftReport) -> Iterator[str]:
    if merged := report.get("merged"):
        yield f"Merged with your own edits: {quoting.some_paths(merged)}"
    for loss, paths in report.get("lost", {}).items():
        if paths:
            yield f"Not carried over, {LOSSES[loss]}: {quoting.some_paths(paths)}"
    if own := report.get("claws_own"):
        yield f"Kept for this Claw only, and not proposed: {quoting.some_paths(own)}"
    yield from _network(report.get("network", {}))


def _network(network: NetworkReport) -> Iterator[str]:
    if network.get("open"):
        yield f"The network was open. What was sent over it {_NOT_HELD}."
    if reached := network.get("reached"):
        yield f"Hosts reached: {_hosts(reached)}. What was sent to them {_NOT_HELD}."
    if refused := network.get("refused"):
        yield f"Hosts refused: {_hosts(refused)}"


def _hosts(hosts: Sequence[str]) -> str:
    return listed(hosts, _MOST_HOSTS, quoting.name)


def _problems(report: DraftReport, trusted: bool) -> Iterator[str]:
    if not trusted and (how := failure(report)):  # a trusted failure is in the headline
        yield f"The command {how}"
    elif report.get("unfinished"):
        yield "The command did not finish, so files may be incomplete"
    if report.get("damaged"):
        yield "A crash cut the draft off, so files may be incomplete"
    if jobs := report.get("still_running"):
        yield f"Ended because still running after the command: {listed(jobs, 5, quoting.name)}"
    in_use = report.get("in_use", {})
    if conflicts := [path for path in report.get("conflicts", ()) if path not in in_use]:
        paths = quoting.some_paths(conflicts)
        yield f"Conflict: you changed these too, so yours stay and the draft's are left out: {paths}"
    if in_use:
        held = listed(in_use, 5, lambda path: f"{quoting.path(path)} by {quoted(clip(in_use[path], 60))}")
        yield f"Conflict: left out, since another program has them open for writing: {held}"
    if overridden := report.get("overridden"):
        yield f"Conflict: you changed these too, and the draft's replace yours: {quoting.some_paths(overridden)}"
