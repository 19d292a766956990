"""A terminal of the command's own. Keys are copied to it, and what it shows is copied back."""

import codecs
import os
import re
import select
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

from sentinel_client.sandbox import old_streams as streams

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_SECONDS_OF_QUIET = 0.1
_LONGEST_SEQUENCE = 1 << 16

_SEQUENCE = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[]PX^_][^\x07\x18\x1a\x1b]*(?:\x07|\x1b\\)"
    r"|\x1b(?![]\[PX^_])[ -/]*[0-~]|[\x05\x1b\x80-\x9f]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[]PX^_][^\x07\x18\x1a\x1b]*\x1b?|[ -/]*)\Z")
# Drawing, modes, titles, links, and questions whose answers are only numbers. So not the clipboard, the palette, the
# printer, what a multiplexer would pass on, or a question whose answer the command could have written.
_HARMLESS = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-hj-su-x]|\[(?:1[468]|2[23](?:;\d)*)t|[ -/]*[0-OQ-WY`-jn-~]"
    r"|\](?:[0128];[^\x00-\x1f\x80-\x9f]*|1[01];\?)(?:\x07|\x1b\\))"
)
_MODE = re.compile(r"\x1b\[\?([\d;]+)([hl])")
_OTHER_SCREEN = {"47", "1047", "1049"}
# Plain visible text over the whole screen, and keys and the mouse as a shell expects them.
_RESET = "\x1b<\x1b7\x1b[r\x1b[?6;69l\x1b8\x1b[0m\x1b(B\x0f\x1b[4l\x1b[?7;25h"
_RESET += "\x1b>\x1b[?1;9;1000;1002;1003;1004;1006;2004;2026l"
_KEY_PROTOCOLS = {"u": "\x1b[<99u", "m": "\x1b[>4m"}


def is_ours(descriptor: int) -> bool:
    """Whether it is a terminal that this process may read from. One in the background may not."""
    try:
        return os.tcgetpgrp(descriptor) == os.getpgrp()
    except OSError:
        return os.isatty(descriptor)  # no controlling terminal, so no job control


class PrivateTerminal:
    @classmethod
    def if_wanted(cls) -> "PrivateTerminal | None":
        screen = next((each for each in (_STDOUT, _STDERR) if os.isatty(each)), _STDIN if is_ours(_STDIN) else None)
        return None if screen is None else cls(screen)

    def __init__(self, screen: int) -> None:
        self._screen = screen
        # A script that comes through a pipe asks its questions on /dev/tty.
        self._keyboard = _STDIN if os.isatty(_STDIN) else _STDOUT
        self._keys = is_ours(self._keyboard)
        self._outside, self._inside = os.openpty()
        self._styled = False
        self._to_reset: dict[str, str] = {}
        settings = termios.tcgetattr(screen)
        if not (self._keys and screen == _STDOUT):  # the real terminal goes on translating line ends
            settings[tty.OFLAG] &= ~termios.OPOST
        termios.tcsetattr(self._inside, termios.TCSANOW, settings)
        self._resize()

    def stands_for(self, descriptor: int) -> int | None:
        return self._inside if os.isatty(descriptor) and (self._keys or descriptor != _STDIN) else None

    def last_words(self) -> bytes:
        """What was written to it by a sandbox that failed to start."""
        return os.read(self._outside, 4096) if select.select([self._outside], [], [], 0)[0] else b""

    @contextmanager
    def connected(self) -> Iterator[None]:
        """The block must not end before every process on this terminal has."""
        os.close(self._inside)
        signal.signal(signal.SIGWINCH, self._resize)
        self._resize()
        (stopped, stop), shower = os.pipe(), Thread(target=self._show, daemon=True)
        with self._raw():
            typist = Thread(target=self._type, args=(stopped,), daemon=True)
            typist.start()
            shower.start()
            try:
                yield
            finally:
                os.close(stop)
                shower.join()
                typist.join(_SECONDS_OF_QUIET)
                signal.signal(signal.SIGWINCH, signal.SIG_DFL)

    @contextmanager
    def _raw(self) -> Iterator[None]:
        if not self._keys:
            yield
            return
        before = termios.tcgetattr(self._keyboard)
        tty.setraw(self._keyboard, termios.TCSANOW)
        if self._screen != _STDOUT:  # the next program of a pipeline writes here too
            raw = termios.tcgetattr(self._keyboard)
            raw[tty.OFLAG] = before[tty.OFLAG]
            termios.tcsetattr(self._keyboard, termios.TCSANOW, raw)
        try:
            yield
        finally:
            with suppress(OSError, termios.error):
                # The terminal may still be answering the command, and no shell must take that for typing.
                while self._styled and select.select([self._keyboard], [], [], _SECONDS_OF_QUIET)[0]:
                    if not os.read(self._keyboard, 4096):
                        break
                termios.tcsetattr(self._keyboard, termios.TCSAFLUSH, before)

    def _resize(self, *_: object) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(self._outside, termios.tcgetwinsize(self._screen))

    def _type(self, stopped: int) -> None:
        with suppress(OSError):
            while self._keys and stopped not in select.select([self._keyboard, stopped], [], [])[0]:
                if not (keys := os.read(self._keyboard, 4096)):
                    return
                streams.write([keys], self._outside)

    def _show(self) -> None:
        held = ""
        with suppress(OSError):  # EIO: nothing has the terminal open any more
            for text in codecs.iterdecode(streams.chunks(self._outside), "utf-8", "replace"):
                text, held = held + text, ""
                if unfinished := _UNFINISHED.search(text, max(0, len(text) - _LONGEST_SEQUENCE)):
                    text, held = text[: unfinished.start()], unfinished[0]
                self._styled |= "\x0e" in text
                with suppress(OSError):  # the command must not block on a screen that has gone
                    streams.write([_SEQUENCE.sub(self._screened, text).encode()], self._screen)
        if self._styled:
            with suppress(OSError):
                streams.write([("".join(self._to_reset.values()) + _RESET).encode()], self._screen)

    def _screened(self, found: re.Match[str]) -> str:
        if not _HARMLESS.fullmatch(sequence := found[0]):
            return ""
        self._styled = True
        if (mode := _MODE.fullmatch(sequence)) and _OTHER_SCREEN.intersection(mode[1].split(";")):
            self._to_reset["screen"] = "\x1b[?1049l" if mode[2] == "h" else ""
        elif sequence.startswith("\x1b[>") and sequence[-1] in _KEY_PROTOCOLS:
            self._to_reset[sequence[-1]] = _KEY_PROTOCOLS[sequence[-1]]
        return sequence
