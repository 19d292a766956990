"""One command in a sandbox, seen from outside: its streams, its terminal, the signals for it, and its exit code."""

import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from sentinel.protocol.text import escape
from sentinel_client.sandbox import streams
from sentinel_client.sandbox.keys import Key
from sentinel_client.sandbox.streams import STDERR, STDIN, STDOUT, Streams
from sentinel_client.sandbox.supervisor import kernel, wire
from sentinel_client.sandbox.terminal import PrivateTerminal

_KILLED = 128 + signal.SIGKILL
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_SECONDS_TO_END = 3  # after one of those
_MOST_NOTES = 5


class Attendant:
    """Starts one command and stands between it and the person.

    Only a drafted command gets a terminal, and what `<(…)` and `>(…)` have named.
    """

    def __init__(self, argv: Sequence[str], *, drafted: bool) -> None:
        self.code = _KILLED  # unless the supervisor tells another
        self.out_of_time = False  # the person has asked for its end, and nothing more is to be awaited
        self.is_cut_off = False  # the sandbox ended before the command did
        self.errors = streams.Tail()  # of its standard error, or of its terminal
        self._argv, self._drafted = argv, drafted
        self._terminal: PrivateTerminal | None = None
        self._notes: list[wire.Message] = []
        self._usual_handlers: dict[int, Any] = {}
        self._early_signals: list[int] | None = []  # those that come before the request is sent

    def say(self, text: str) -> None:
        """Tell the person something, from any thread, without disturbing a full-screen program."""
        if (terminal := self._terminal) and os.isatty(STDERR):
            terminal.say(text)
        else:
            streams.say(text)

    @contextmanager
    def running(
        self, connection: socket.socket, variables: Mapping[str, str], *, joins_in: str | None = None
    ) -> Iterator[None]:
        """Start the command. Its streams are copied until the block ends, and then `code` is final.

        `connection` is a new one to the supervisor. A command that joins another names its current folder.
        """
        self._connection = connection
        named = streams.named_descriptors(self._argv) if self._drafted else []
        terminal = PrivateTerminal.if_wanted(self.errors, named) if self._drafted else None
        on_terminal = [each for each in (STDIN, STDOUT, STDERR) if terminal and terminal.stands_for(each)]
        others = [each for each in (STDIN, STDOUT, STDERR) if each not in on_terminal]
        copied = Streams([*others, *named], self.errors)
        given = copied.given | {number: terminal.inside for number in on_terminal if terminal}
        request: wire.Message = {"ask": "start", "argv": list(self._argv), "variables": dict(variables)}
        request |= {"numbers": list(given), "cwd": joins_in, "joins": joins_in is not None, "umask": _umask()}
        with ExitStack() as stack:
            stack.callback(self._finish, copied)
            if terminal:
                stack.enter_context(terminal.connected())
                stack.callback(setattr, self, "_terminal", None)
                self._terminal = terminal
            stack.callback(self._restore_signals)
            self._catch_signals()
            try:
                wire.send(connection, request, list(given.values()))
            finally:
                copied.start()
            early, self._early_signals = self._early_signals, None
            for number in early or []:
                self._signal(number)
            wire.receive(connection)
            yield

    def wait(self, key: Key | None = None, on_key: Callable[[], None] | None = None) -> None:
        """Wait until the command has ended. At each press of `key`, call `on_key` with the terminal given back."""
        while True:
            if self._terminal and self._terminal.copy_keys_until(self._connection.fileno(), key) and on_key:
                self._review(self._terminal, on_key)
                continue
            try:
                message = wire.receive(self._connection)[0]
            except ConnectionError:
                self.is_cut_off = not self.out_of_time
                return
            if "code" in message:
                self.code = int(message["code"])
                return
            if len(self._notes) < _MOST_NOTES:
                self._notes.append(message)

    def pause(self, seconds: float) -> None:
        """Wait a moment after the command's end. Keys still reach its background jobs, but Ctrl-C ends the wait."""
        if not self._terminal:
            time.sleep(seconds)
        elif self._terminal.copy_keys_until(self._connection.fileno(), Key("c"), seconds):
            self.out_of_time = True

    def _review(self, terminal: PrivateTerminal, on_key: Callable[[], None]) -> None:
        """Ctrl-C ends only `on_key`. One that comes while the terminal changes hands does nothing."""
        self._restore_signals()
        with (
            _on_interrupt(lambda *_: None) as usual,
            terminal.given_back(),
            suppress(KeyboardInterrupt),
            _on_interrupt(usual),
        ):
            on_key()
        self._catch_signals()

    def _finish(self, copied: Streams) -> None:
        failure = copied.finish()
        # The command may have died of the pipe that was closed on it. The error behind that tells more.
        if failure and self.code in (0, 128 + signal.SIGPIPE):
            self.code = failure
        for note in self._notes:
            if self.code or not note["if_failed"] or note["error"] in str(self.errors):
                self.say(escape(str(note["note"]).strip()))

    def _catch_signals(self) -> None:
        self._usual_handlers = {signal.SIGALRM: signal.signal(signal.SIGALRM, self._time_is_up)}
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                self._usual_handlers[number] = signal.signal(number, self._pass_on)

    def _restore_signals(self) -> None:
        signal.alarm(0)
        for number, handler in self._usual_handlers.items():
            signal.signal(number, handler)

    def _pass_on(self, number: int, _: object) -> None:
        self._signal(number)
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.alarm(_SECONDS_TO_END)

    def _time_is_up(self, *_: object) -> None:
        self.out_of_time = True
        self._signal(signal.SIGKILL)
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RD)  # which ends `wait`, even if the command has left its group

    def _signal(self, number: int) -> None:
        if self._early_signals is not None:
            self._early_signals.append(number)
            return
        with suppress(OSError):
            wire.send(self._connection, {"signal": number})


@contextmanager
def _on_interrupt(handler: Any) -> Iterator[Any]:
    """Handle SIGINT so during the block. Yields the earlier handler."""
    earlier = signal.signal(signal.SIGINT, handler)
    try:
        yield earlier
    finally:
        signal.signal(signal.SIGINT, earlier)


def _umask() -> int:
    return int(kernel.status_of(os.getpid())["Umask"], 8)
