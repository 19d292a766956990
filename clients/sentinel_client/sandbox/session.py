"""Running a command in a sandbox, from making the sandbox to the end of its last process."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.mounts import mount_table
from sentinel.protocol.text import escape, listed
from sentinel_client.network import Network
from sentinel_client.sandbox import bubblewrap, control, environment, keys, repair
from sentinel_client.sandbox.attending import Attendant
from sentinel_client.sandbox.bubblewrap import Sandbox
from sentinel_client.sandbox.setup import Command, Ending, Storage
from sentinel_client.sandbox.supervisor import wire
from sentinel_client.sandbox.view import DESKTOP_VARIABLES, View

SECONDS_FOR_JOBS = 5
_MOST_STARTS = 5
_SECONDS_UNSAID, _SECONDS_BETWEEN_LOOKS = 1, 0.02
_WAITING = {
    "joined": "Waiting for what has joined this draft (Ctrl-C ends it): ",
    "jobs": f"Waiting up to {SECONDS_FOR_JOBS} seconds for background jobs: ",
}


def run(
    places: Locations,
    confinement: Confinement,
    command: Command,
    storage: Storage | None,
    *,
    on_start: Callable[[Callable[[str], None]], None] | None = None,
    on_key: Callable[[], None] | None = None,
    key: str | None = None,
) -> Ending:
    """Run a command on a draft's storage, or read-only without one, as `sentinel run` does. Use the main thread.

    `on_start` is called once the command runs, with a function that shows the person a line without disturbing the
    command. `on_key` is called with the terminal given back, each time that the person presses `key`.
    """
    bubblewrap.find_bubblewrap()
    review_key = keys.parse_key(key) if on_key else None
    attendant = Attendant(command.argv, drafted=storage is not None)
    with ExitStack() as stack:
        network = Network(places, command, confinement, attendant.say, storage.name if storage else None)
        stack.callback(network.close)
        if storage:
            repair.repair(storage.folder)
        view, sandbox = _start(stack, places, confinement, command, storage)
        network.start(sandbox.make_socket, sandbox.pid)

        confined = environment.changed(view.environment(), {**network.variables, **command.variables})
        variables = environment.with_your_locale(confined)
        if storage:
            variables = environment.with_git_settings(variables)
            stack.enter_context(control.serving(storage.folder, partial(_answer, sandbox, network, confined)))
            if problem := bubblewrap.supervision_problem():
                attendant.say(f"Warning: {problem}")
        with sandbox.connect() as connection, attendant.running(connection, variables):
            if on_start:
                on_start(attendant.say)
            attendant.wait(review_key, on_key)
            left = _end(sandbox, attendant, SECONDS_FOR_JOBS if storage else 0)
    if attendant.code:
        for advice in filter(None, (view.advice(str(attendant.errors)), network.advice())):
            attendant.say(advice)
    return Ending(attendant.code, left["names"], left["writing"], network.report())


def _start(
    stack: ExitStack, places: Locations, confinement: Confinement, command: Command, storage: Storage | None
) -> tuple[View, Sandbox]:
    """A view is planned by the mounts that there are. If it fails while one comes or goes, it is planned again."""
    attempts_left = _MOST_STARTS
    while True:
        attempts_left -= 1
        mounts = mount_table()
        try:
            with ExitStack() as attempt:
                view = attempt.enter_context(closing(View(places, confinement, command, storage)))
                if storage:
                    attempt.callback(repair.repair, storage.folder)
                sandbox = attempt.enter_context(closing(_make_sandbox(view, command, storage)))
                stack.enter_context(attempt.pop_all())
                return view, sandbox
        except SentinelError:
            if not attempts_left or mount_table() == mounts:
                raise


def _make_sandbox(view: View, command: Command, storage: Storage | None) -> Sandbox:
    settings: wire.Message = {}
    files = []
    with ExitStack() as stack:
        if storage:
            settings = {"overlaid": list(map(str, storage.overlaid)), "copies": list(map(str, storage.copies))}
            files.append(stack.enter_context(open(storage.folder / "log", "ab")).fileno())
            files.append(stack.enter_context(open(repair.journal_of(storage.folder), "wb")).fileno())
        with view.starting():
            shared_network = ["--share-net"] if command.network else []
            sandbox = Sandbox([*shared_network, *view.arguments()], view.mount, settings, files)
            view.started(sandbox.process.pid)
    return sandbox


def _end(sandbox: Sandbox, attendant: Attendant, seconds: float) -> wire.Message:
    """Wait for the commands that have joined, give background jobs some seconds more, and then end the sandbox.

    Returns the names of the processes that were still running, and what they were writing.
    """
    began = jobs_began = time.monotonic()
    said = set()
    with suppress(ConnectionError):
        while True:
            unless = []
            if not attendant.out_of_time:
                unless = ["joined", "jobs"] if time.monotonic() - jobs_began < seconds else ["joined"]
            reply = sandbox.ask("end", unless=unless)
            if not (awaited := reply.get("awaited")):
                return reply
            if awaited == "joined":
                jobs_began = time.monotonic()
            if time.monotonic() - began > _SECONDS_UNSAID and awaited not in said:
                said.add(awaited)
                attendant.say(_WAITING[awaited] + listed(reply["names"], 3, escape))
            attendant.pause(_SECONDS_BETWEEN_LOOKS)
    attendant.code = attendant.code or 1
    attendant.say("Error: the sandbox was killed.")
    return {"names": [], "writing": []}


def _answer(
    sandbox: Sandbox, network: Network, variables: dict[str, str], request: wire.Message
) -> tuple[wire.Message, socket.socket | None]:
    """Answer a request on the draft's control socket."""
    match request["ask"]:
        case "supervisor":
            changes = dict.fromkeys(DESKTOP_VARIABLES) | environment.differences(variables)
            return {"variables": variables, "changes": changes}, sandbox.connect()
        case "allow":
            network.allow(request["host"])
            return {}, None
        case "network":
            return dict(network.report()), None
    raise SentinelError(f"process {os.getpid()}, which runs that draft, is of another version of Sentinel")
