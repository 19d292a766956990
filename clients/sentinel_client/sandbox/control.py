"""Reaching a draft while a command runs in it.

The process that started the command serves a socket in the draft's folder, which no sandbox can see. It answers what
concerns the network itself. For all else it hands out a connection to the supervisor.
"""

import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import cast

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.plan import NetworkReport
from sentinel.protocol.text import escape, listed
from sentinel_client.sandbox import environment
from sentinel_client.sandbox.attending import Attendant
from sentinel_client.sandbox.supervisor import wire

_NAME = "control"

# Gives the reply to a request, and a connection to pass on with it.
Answer = Callable[[wire.Message], tuple[wire.Message, socket.socket | None]]


class NotRunning(SentinelError):
    def __init__(self) -> None:
        super().__init__("no command is running in that draft")


def is_running(folder: Path) -> bool:
    try:
        _connect(folder).close()
    except NotRunning:
        return False
    return True


@contextmanager
def held(folder: Path) -> Iterator[set[str]]:
    """Stop all processes of the draft, if it has any, until the block ends or this process dies.

    Yields the paths that they have open or mapped for writing.
    """
    try:
        _, supervisor = _reach_supervisor(folder)
    except NotRunning:
        yield set()
        return
    with supervisor:
        writing = []
        with suppress(ConnectionError):  # they have just ended
            writing = wire.ask(supervisor, {"ask": "hold"})[0]["writing"]
        yield set(writing)


def join(folder: Path, argv: Sequence[str]) -> int:
    """Run a command beside the one that is running, on this process's streams. Returns its exit code."""
    running, supervisor = _reach_supervisor(folder)
    attendant = Attendant(argv, drafted=True)
    variables, withheld = environment.for_joining(running["variables"], running["changes"])
    if withheld:
        attendant.say(f"Not passed on, because the running command could read them: {listed(withheld, 5, escape)}")
    try:
        with supervisor, attendant.running(supervisor, variables, joins_in=os.getcwd()):
            attendant.wait()
    except ConnectionError:
        raise NotRunning from None
    if attendant.is_cut_off:
        attendant.say("The draft's first command was ended, and this one with it.")
    return attendant.code


def allow(folder: Path, host: str) -> None:
    _ask(folder, {"ask": "allow", "host": host})


def network_report(folder: Path) -> NetworkReport:
    return cast(NetworkReport, _ask(folder, {"ask": "network"})[0])


def _reach_supervisor(folder: Path) -> tuple[wire.Message, socket.socket]:
    reply, descriptors = _ask(folder, {"ask": "supervisor"})
    return reply, socket.socket(fileno=descriptors[0])


def _ask(folder: Path, request: wire.Message) -> tuple[wire.Message, list[int]]:
    with _connect(folder) as connection:
        try:
            reply, descriptors = wire.ask(connection, request)
        except ConnectionError:
            raise NotRunning from None
    if "error" in reply:
        raise SentinelError(reply["error"])
    return reply, descriptors


def _connect(folder: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _address(folder) as address:
            connection.connect(address)
    except (FileNotFoundError, ConnectionError):
        connection.close()
        raise NotRunning from None
    return connection


@contextmanager
def _address(folder: Path) -> Iterator[str]:
    """Name the socket through a descriptor of its folder, because a socket's path may have only 107 bytes."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{_NAME}"
    finally:
        os.close(descriptor)


@contextmanager
def serving(folder: Path, answer: Answer) -> Iterator[None]:
    (folder / _NAME).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with _address(folder) as address:
            listener.bind(address)
        listener.listen()
        acceptor = Thread(target=_accept, args=(listener, answer), daemon=True)
        acceptor.start()
        try:
            yield
        finally:
            (folder / _NAME).unlink(missing_ok=True)
            listener.shutdown(socket.SHUT_RDWR)
            acceptor.join()


def _accept(listener: socket.socket, answer: Answer) -> None:
    with suppress(OSError):  # it was shut down
        while True:
            Thread(target=_reply, args=(listener.accept()[0], answer), daemon=True).start()


def _reply(connection: socket.socket, answer: Answer) -> None:
    with connection, suppress(OSError):
        try:
            reply, passed = answer(wire.receive(connection)[0])
        except SentinelError as error:
            reply, passed = {"error": error.message}, None
        if passed is None:
            return wire.send(connection, reply)
        with passed:
            return wire.send(connection, reply, [passed.fileno()])
