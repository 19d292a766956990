"""The supervisor's first thread, and its answers to requests from outside.

Each request comes on a connection of its own, which is passed in through the channel.

    start   Start a command. Notes about it and then its exit code come back; signals for it go in.
    hold    Stop all processes until the connection closes. The reply has what they are writing.
    socket  Make a TCP socket in the private network.
    end     Name the processes and what they are writing, and exit, which ends them all. `unless` lists what is to be
            awaited instead: "joined" commands, or background "jobs".
"""

import os
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from threading import Lock, Thread
from typing import NoReturn

from . import calls, kernel, processes, starting, wire
from .handlers import Handlers

_ALL_CHILDREN = 0x4000_0000  # __WALL


def main(channel_number: str) -> NoReturn:
    kernel.forbid_inspection()
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which the first process of a namespace never gets
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a deep tree takes two for each level
    channel = socket.socket(fileno=int(channel_number))
    channel.set_inheritable(False)
    settings, files = wire.receive(channel)
    supervisor = Supervisor(Handlers(settings["overlaid"], settings["copies"], *files) if files else None)
    wire.send(channel, {})
    _in_thread(supervisor.accept, channel)
    supervisor.reap()


def _in_thread(function: Callable[..., object], *arguments: object) -> None:
    Thread(target=function, args=arguments, daemon=True).start()


class Supervisor:
    def __init__(self, handlers: Handlers | None) -> None:
        self._handlers = handlers
        self._filter = calls.call_filter() if handlers else None
        self._commands: dict[int, Callable[[wire.Message], None]] = {}  # how to tell who started each
        self._commands_lock = Lock()
        self._leaders: set[int] = set()  # the supervisor's own children, which lead the sessions of joined commands
        self._holding = Lock()
        self._serving = handlers.lock if handlers else Lock()  # with this lock, no folder is half rebuilt

    def accept(self, channel: socket.socket) -> NoReturn:
        try:
            while True:
                _in_thread(self._serve, socket.socket(fileno=wire.receive(channel)[1][0]))
        finally:
            os._exit(1)

    def reap(self) -> NoReturn:
        while True:
            signal.sigwait([signal.SIGCHLD])
            if self._handlers:
                self._handlers.restarter.trace_waiting()
            with suppress(ChildProcessError):
                while (event := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | _ALL_CHILDREN))[0]:
                    if not self._handlers or self._handlers.restarter.on_event(*event):
                        self._child_changed(*event)

    def _child_changed(self, pid: int, status: int) -> None:
        with self._commands_lock:
            if pid not in self._commands:
                return
            if not os.WIFSTOPPED(status):
                self._leaders.discard(pid)
                self._commands.pop(pid)({"code": starting.exit_code(status)})
            elif not self._holding.locked():
                processes.send_signal(-pid, signal.SIGCONT)  # there is no shell here to bring it back

    def _serve(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            request, descriptors = wire.receive(connection)
            match request["ask"]:
                case "start":
                    self._run(connection, request, descriptors)
                case "hold":
                    self._hold(connection)
                case "socket":
                    with socket.socket(request["family"]) as made:
                        wire.send(connection, {}, [made.fileno()])
                case "end":
                    self._end(connection, request["unless"])

    def _run(self, connection: socket.socket, request: wire.Message, descriptors: list[int]) -> None:
        sending = Lock()

        def tell(message: wire.Message) -> None:
            with sending, suppress(OSError):
                wire.send(connection, message)

        with self._holding, self._commands_lock:
            started = starting.start(request, descriptors, self._filter)
            self._commands[started.child] = tell
            if started.child != started.group:
                self._leaders.add(started.child)
            tell({})
        if self._handlers and started.listener is not None:
            _in_thread(calls.serve, started.listener, self._handlers.handle, tell)
        try:
            while True:
                processes.send_signal(-started.group, wire.receive(connection)[0]["signal"])
        finally:
            if started.child in self._commands:  # nobody waits for it any more
                processes.send_signal(-started.group, signal.SIGKILL)

    def _hold(self, connection: socket.socket) -> None:
        with self._holding:
            stopped = processes.stop_all(self._serving.locked)
            try:
                with self._serving:
                    wire.send(connection, {"writing": processes.open_for_writing()})
                    connection.recv(1)
            finally:
                processes.resume(stopped)

    def _end(self, connection: socket.socket, unless: list[str]) -> None:
        with self._holding:  # so that no command joins between the look and the exit
            names, awaited = self._names(), "joined" if self._leaders else "jobs"
            if (names or self._leaders) and awaited in unless:
                wire.send(connection, {"names": names, "awaited": awaited})
                return
            processes.stop_all(self._serving.locked)
            with self._serving:
                try:
                    wire.send(connection, {"names": self._names(), "writing": processes.open_for_writing()})
                finally:
                    os._exit(0)

    def _names(self) -> list[str]:
        return sorted({process.name for process in processes.running() if process.pid not in self._leaders})
