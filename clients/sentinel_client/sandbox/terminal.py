"""A terminal of the command's own. Keys are copied to it, and what it shows is copied back through a filter.

In a pipeline, the keys may be meant for another program, as in `sentinel try -- git log | less`, or the password in
`gpg -d backup | sentinel try -- tar x`. Under `xargs -P`, several commands have one terminal. So there the keyboard
is left alone until the command shows that it wants it.
"""

import codecs
import os
import re
import select
import signal
import termios
import time
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Lock, Thread
from typing import Any

from sentinel.protocol.text import escape
from sentinel_client.sandbox import streams
from sentinel_client.sandbox.keys import Key
from sentinel_client.sandbox.screen import Screen
from sentinel_client.sandbox.streams import STDERR, STDIN, STDOUT

_SECONDS_OF_QUIET, _SECONDS_BETWEEN_LOOKS = 0.1, 0.02
_MOST_TYPED_AHEAD = 1 << 20
_ECHOED_LINES = termios.ICANON | termios.ECHO
_CUT_OFF = re.compile(rb"\x1b\[[\d;:]*\Z")


def is_ours(descriptor: int) -> bool:
    """Whether it is a terminal that this process may read from. One in the background may not."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return os.isatty(descriptor)  # no controlling terminal, so no job control


def _is_being_read(terminal: int) -> bool:
    """A terminal has one reader at a time, so even an empty read would have to wait for it."""
    probe = os.open(f"/proc/self/fd/{terminal}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        os.read(probe, 0)
    except BlockingIOError:
        return True
    finally:
        os.close(probe)
    return False


class PrivateTerminal:
    """Output is copied by a thread. Keys are copied by whoever calls `copy_keys_until`."""

    @classmethod
    def if_wanted(cls, tail: streams.Tail, named: Sequence[int]) -> "PrivateTerminal | None":
        """Make one if any standard stream is a terminal. `named` has the command's further descriptors."""
        display = next((each for each in (STDOUT, STDERR) if os.isatty(each)), STDIN if is_ours(STDIN) else None)
        return None if display is None else cls(display, tail, named)

    def __init__(self, display: int, tail: streams.Tail, named: Sequence[int]) -> None:
        self._display, self._tail, self._inputs = display, tail, (STDIN, *named)
        # A script that comes through a pipe asks its questions on /dev/tty.
        self._keyboard = STDIN if os.isatty(STDIN) else display
        self._has_keys = is_ours(self._keyboard)
        self._shares_keys = self._has_keys and self._has_rival(needs_key=False)
        self._outside, self.inside = os.openpty()
        self._screen = Screen()
        self._drawing = Lock()  # of the display, and of the screen's state
        self._typed = b""  # what the command's terminal has not yet taken
        self._unsaid: list[str] = []
        self._usual_settings: list[Any] | None = None  # while the keyboard is raw
        settings = termios.tcgetattr(display)
        if not (self._has_keys and display == STDOUT):  # the real terminal goes on translating line ends
            settings[tty.OFLAG] &= ~termios.OPOST
        termios.tcsetattr(self.inside, termios.TCSANOW, settings)
        self._first_settings = termios.tcgetattr(self.inside)
        os.set_blocking(self._outside, False)
        self._resize()

    def stands_for(self, descriptor: int) -> bool:
        return os.isatty(descriptor) and (self._has_keys or descriptor != STDIN)

    @contextmanager
    def connected(self) -> Iterator[None]:
        """What the command shows until the end of the block reaches the display."""
        stopped, stop = os.pipe()
        shower = Thread(target=self._show, args=(stopped,), daemon=True)
        self._take()
        shower.start()
        try:
            yield
        finally:
            os.close(stop)
            shower.join()
            self._give_back()
            self._say_all()
            for descriptor in (stopped, self.inside, self._outside):
                os.close(descriptor)

    @contextmanager
    def given_back(self) -> Iterator[None]:
        """During the block the command can neither draw nor read keys. Afterwards it is redrawn."""
        with self._drawing:
            self._give_back()
            # A program that draws without the alternate screen may have rows below its cursor.
            self._write("\r\n\x1b[J" if self._screen.styled else "\r\n")
            self._say_all()
            try:
                yield
            finally:
                self._take()
                self._write(self._screen.come_back())
        # Many programs redraw only if the size has really changed.
        rows, columns = termios.tcgetwinsize(self._outside)
        termios.tcsetwinsize(self._outside, (rows, max(1, columns - 1)))
        time.sleep(_SECONDS_OF_QUIET)
        self._resize()

    def say(self, text: str) -> None:
        """Show a line of Sentinel's own. It waits while it would disturb a program that draws the screen itself."""
        self._unsaid.append(text)
        if self._drawing.acquire(timeout=_SECONDS_OF_QUIET):
            try:
                self._say_if_calm()
                if self._unsaid:  # a notification, where the terminal has them, and the bell
                    self._write(f"\x1b]9;Sentinel: {escape(text)}\x07\x07")
            finally:
                self._drawing.release()

    def copy_keys_until(self, descriptor: int, key: Key | None, seconds: float | None = None) -> bool:
        """Copy keys until the descriptor is readable or the time is up. Returns True at once if the key is pressed."""
        while self._shares_keys:
            is_free = not self._has_rival(needs_key=key is not None and seconds is None)
            if is_ours(self._keyboard) and (is_free or self._wants_keys()):  # it may have been put in the background
                with self._drawing:
                    self._shares_keys = False
                    self._take()
            elif select.select([descriptor], [], [], seconds or _SECONDS_BETWEEN_LOOKS)[0] or seconds is not None:
                return False
        while True:
            readers = [descriptor]
            if self._has_keys and len(self._typed) < _MOST_TYPED_AHEAD:
                readers.append(self._keyboard)
            readable, writable, _ = select.select(readers, [self._outside] if self._typed else [], [], seconds)
            if writable:
                self._pass_keys_on()
            if self._keyboard in readable:
                keys = self._read_keys()
                pressed_at = key.find(keys) if key else None
                self._typed += keys[:pressed_at]
                self._pass_keys_on()
                if pressed_at is not None:
                    return True
            if descriptor in readable or seconds is not None:
                return False

    def _has_rival(self, *, needs_key: bool) -> bool:
        """Whether another program may be reading the keyboard. The review key goes before a pager, but no password."""
        if self._keyboard == STDERR or any(map(streams.is_being_fed, self._inputs)):
            return True
        return not needs_key and (self._keyboard != STDIN or streams.is_pipe(STDOUT))

    def _wants_keys(self) -> bool:
        """Whether the command has set its terminal up or waits in a read, or an echoed line finds no other reader."""
        if termios.tcgetattr(self.inside) != self._first_settings:
            return True
        with suppress(OSError, termios.error):
            takes_lines = termios.tcgetattr(self._keyboard)[tty.LFLAG] & _ECHOED_LINES == _ECHOED_LINES
            return _is_being_read(self.inside) or bool(takes_lines and select.select([self._keyboard], [], [], 0)[0])
        return False

    def _read_keys(self) -> bytes:
        keys = b""
        with suppress(OSError):
            keys = os.read(self._keyboard, 4096)
            if _CUT_OFF.search(keys) and select.select([self._keyboard], [], [], _SECONDS_OF_QUIET)[0]:
                keys += os.read(self._keyboard, 4096)
        self._has_keys = bool(keys)  # or else it has hung up
        return keys

    def _pass_keys_on(self) -> None:
        with suppress(BlockingIOError):
            self._typed = self._typed[os.write(self._outside, self._typed) :]

    def _take(self) -> None:
        signal.signal(signal.SIGWINCH, self._resize)
        self._resize()
        if self._shares_keys or not self._has_keys:
            return
        with suppress(termios.error):
            self._usual_settings = usual = termios.tcgetattr(self._keyboard)
            tty.setraw(self._keyboard, termios.TCSANOW)
            if self._display != STDOUT:  # the next program of a pipeline writes here too
                raw = termios.tcgetattr(self._keyboard)
                raw[tty.OFLAG] = usual[tty.OFLAG]
                termios.tcsetattr(self._keyboard, termios.TCSANOW, raw)

    def _give_back(self) -> None:
        signal.signal(signal.SIGWINCH, signal.SIG_DFL)
        self._write(self._screen.leave())
        if self._usual_settings:
            with suppress(OSError, termios.error):
                # The terminal may still be answering the command, and no shell must take that for typing.
                while self._screen.styled and select.select([self._keyboard], [], [], _SECONDS_OF_QUIET)[0]:
                    if not os.read(self._keyboard, 4096):
                        break
                termios.tcsetattr(self._keyboard, termios.TCSAFLUSH, self._usual_settings)
            self._usual_settings = None

    def _resize(self, *_: object) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(self._outside, termios.tcgetwinsize(self._display))

    def _show(self, stopped: int) -> None:
        said = self._tail.follow(streams.chunks(self._outside, stopped))
        for text in codecs.iterdecode(said, "utf-8", "replace"):
            with self._drawing:
                is_translated = self._shares_keys and self._display == STDOUT  # by both terminals
                self._write(self._screen.filter(text.replace("\r\n", "\n") if is_translated else text))
                self._say_if_calm()

    def _say_if_calm(self) -> None:
        if self._unsaid and not self._screen.alternate and termios.tcgetattr(self.inside)[tty.LFLAG] & termios.ICANON:
            self._say_all()

    def _say_all(self) -> None:
        while self._unsaid:
            self._write(self._unsaid.pop(0).replace("\n", "\r\n") + "\r\n")

    def _write(self, text: str) -> None:
        with suppress(OSError):  # the command must not block on a display that has gone
            streams.write([text.encode(errors="replace")], self._display)
