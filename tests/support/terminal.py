"""A program on a pseudo-terminal, and the screen that a person would see."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios
import time

import pyte

_PATIENCE = 60


class _Screen(pyte.Screen):
    """Remembers the rows that scroll off the top, and answers the program's questions about the cursor."""

    def __init__(self, columns, rows, answer):
        self.scrolled = []
        self.write_process_input = answer
        super().__init__(columns, rows)

    def row(self, number):
        return "".join(self.buffer[number][column].data for column in range(self.columns)).rstrip()

    def select_graphic_rendition(self, *attributes, private=False):
        if not private:  # pyte takes a question about the keyboard for a colour, and fails
            super().select_graphic_rendition(*attributes)

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrolled.append(self.row(0))
        super().index()


class Terminal:
    """Use as a context manager. The terminal is the program's controlling one, so Ctrl-C works as usual."""

    def __init__(self, argv, *, env, cwd=None, columns=80, rows=24):
        self.raw = b""
        self.screen = _Screen(columns, rows, self.send)
        self._stream = pyte.ByteStream(self.screen)
        self._entered_at = 0
        self._master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv], stdin=slave, stdout=slave, stderr=slave, env=env, cwd=cwd
        )
        self._probe = os.open(os.ttyname(slave), os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
        os.close(slave)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._probe)
        os.close(self._master)

    @property
    def visible(self):
        """The rows on the screen, without the empty ones at its end."""
        return "\n".join(map(self.screen.row, range(self.screen.lines))).rstrip().split("\n")

    @property
    def rows(self):
        """Every row so far, also those that have scrolled away."""
        return self.screen.scrolled + self.visible

    @property
    def text(self):
        return "\n".join(self.rows)

    @property
    def recent(self):
        """The rows after the one on which `enter` last typed."""
        return "\n".join(self.rows[self._entered_at :])

    @property
    def cursor_row(self):
        return self.screen.row(self.screen.cursor.y)

    @property
    def settings(self):
        return termios.tcgetattr(self._master)

    def read(self, seconds=0.02):
        """Take in what the program has written, waiting so long for it to begin.

        The kernel passes a write on in pieces. All of them are awaited, so that no test sees half a frame.
        """
        if not self._read_piece(seconds):
            return False
        while True:
            is_unfinished = self._is_being_written()
            if not (self._read_piece(0.001 if is_unfinished else 0) or is_unfinished):
                return True

    def _read_piece(self, seconds):
        if not select.select([self._master], [], [], seconds)[0]:
            return False
        self.raw += (written := os.read(self._master, 1 << 16))
        self._stream.feed(written)
        return True

    def _is_being_written(self):
        """A terminal has one writer at a time, so even an empty write would have to wait for it."""
        try:
            os.write(self._probe, b"")
        except BlockingIOError:
            return True
        return False

    def until(self, condition, what="the condition"):
        """Keep reading until the condition gives something true, and return that."""
        deadline = time.monotonic() + _PATIENCE
        while not (found := condition()):
            assert time.monotonic() < deadline, f"waited in vain for {what}:\n{self.text}"
            self.read()
        return found

    def expect(self, *phrases):
        """Wait until each phrase is in `recent`, however it is wrapped."""
        for phrase in phrases:
            self.until(lambda phrase=phrase: "".join(phrase.split()) in "".join(self.recent.split()), repr(phrase))

    def send(self, keys):
        os.write(self._master, keys.encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def enter(self, line):
        self._entered_at = len(self.screen.scrolled) + self.screen.cursor.y + 1
        self.send(line + "\r")

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None, "the program to end")
        self.read(0)
        return self.process.returncode
