"""A command's standard streams. It gets only new pipes and files, which are copied to and from the real ones.

An inherited descriptor would be a way out: a terminal can be read, and a file or a pipe opened again for writing.
The copying keeps two things as they are without a sandbox. Input that the command does not read stays unread, and a
stream that fails is not taken for one that has ended.
"""

import codecs
import ctypes
import errno
import fcntl
import os
import re
import select
import signal
import socket
import stat
import struct
import sys
import termios
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from threading import Thread

from sentinel.protocol.text import escape
from sentinel_client.sandbox.supervisor import kernel

STDIN, STDOUT, STDERR = 0, 1, 2
_NAMES = {STDIN: "standard input", STDOUT: "standard output", STDERR: "standard error"}
_NAMED_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/([0-9]{1,4})\Z")
_PAGE, _CHUNK = 4096, 1 << 16
_LARGEST_COPY = 16 << 20  # of an input file; a larger one comes through a pipe, in which the command cannot seek
_MOST_BUFFERED = 1 << 20  # in a pipe or a terminal
_SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE


def named_descriptors(argv: Iterable[str]) -> list[int]:
    """Find the descriptors that `<(…)` and `>(…)` have named. A file that is open for writing does not count."""
    numbers = []
    for number in {int(found[1]) for word in argv if (found := _NAMED_DESCRIPTOR.search(word))}:
        with suppress(OSError):
            is_input = _access_mode(number) == os.O_RDONLY
            if number > STDERR and os.get_inheritable(number) and (is_input or _is_output_pipe(number)):
                numbers.append(number)
    return numbers


def say(text: str) -> None:
    """Print a line on standard error. If that was closed, a plain `print` would use standard output."""
    if sys.stderr:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


class Tail:
    """The end of what a command has said, in which the cause of a failure can be looked for."""

    def __init__(self) -> None:
        self._last = b""

    def __str__(self) -> str:
        return os.fsdecode(self._last)

    def follow(self, said: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in said:
            self._last = (self._last + chunk[-_PAGE:])[-_PAGE:]
            yield chunk


class Streams:
    """`given` has the descriptor that the command gets for each number. Without one for 0, it reads /dev/null."""

    def __init__(self, numbers: Sequence[int], errors: Tail) -> None:
        self.given: dict[int, int] = {}
        self._errors, self._error_stream = errors, STDERR
        self._failures: dict[int, OSError] = {}
        self._threads: list[Thread] = []
        self._cleanup = ExitStack()
        self._stopped, self._stop = self._pipe()
        for number in numbers:
            if number == STDERR and STDOUT in self.given and _is_open(STDERR) and _is_same(STDOUT, STDERR):
                self.given[STDERR] = os.dup(self.given[STDOUT])  # one pipe keeps the order of what goes to one place
                self._error_stream = STDOUT
            elif number in (STDOUT, STDERR) or (number > STDERR and _is_output_pipe(number)):
                ours, self.given[number] = os.pipe()
                self._add_thread(number, self._drain, ours)
            elif _is_open(number):
                self._add_input(number)

    def start(self) -> None:
        """Call this once the command has its descriptors."""
        for descriptor in self.given.values():
            os.close(descriptor)
        for thread in self._threads:
            thread.start()

    def finish(self) -> int:
        """Copy what the command has left. Returns 0, or the exit code that a failed stream calls for."""
        os.write(self._stop, b"!")
        for thread in self._threads:
            thread.join()
        self._cleanup.close()
        code = 0
        for number, error in self._failures.items():
            if error.errno == errno.EPIPE:
                code = code or 128 + signal.SIGPIPE
            else:
                code = 1
                say(f"Error: {_NAMES.get(number, f'descriptor {number}')}: {error.strerror}")
        return code

    def _pipe(self) -> tuple[int, int]:
        ends = os.pipe()
        for end in ends:
            self._cleanup.callback(os.close, end)
        return ends

    def _add_thread(self, number: int, copy: Callable[[int, int], None], pipe: int) -> None:
        def run() -> None:
            try:
                copy(number, pipe)
            except OSError as error:
                self._failures[number] = error
            finally:
                os.close(pipe)

        self._threads.append(Thread(target=run, daemon=True))

    def _drain(self, destination: int, pipe: int) -> None:
        said = chunks(pipe, self._stopped)
        if destination == self._error_stream:
            said = self._errors.follow(said)
        if not _is_open(destination):
            destination = -1  # so that the first write fails
        write(_as_text(said) if os.isatty(destination) else said, destination)

    def _add_input(self, source: int) -> None:
        info = os.fstat(source)
        if os.isatty(source) or os.path.samestat(info, os.stat(os.devnull)):
            return
        theirs, ours = os.pipe()
        if _access_mode(source) == os.O_WRONLY:  # reading fails, also for the command
            self.given[source] = ours
            os.close(theirs)
        elif not stat.S_ISREG(info.st_mode):
            self.given[source] = theirs
            self._add_thread(source, self._feed_stream, ours)
        elif 0 < info.st_size <= _LARGEST_COPY and (copy := _sealed_copy(source)) is not None:
            self.given[source] = os.dup(copy)
            self._cleanup.callback(os.close, copy)
            self._cleanup.callback(lambda: os.lseek(source, os.lseek(copy, 0, os.SEEK_CUR), os.SEEK_SET))
            os.close(theirs)
            os.close(ours)
        else:
            self.given[source] = os.dup(theirs)
            self._cleanup.callback(os.close, theirs)
            self._cleanup.callback(lambda: os.lseek(source, -_unread(theirs), os.SEEK_CUR))
            self._add_thread(source, self._feed_file, ours)

    def _feed_file(self, source: int, pipe: int) -> None:
        """Copy a file into the pipe, and keep the file's position at the end of what has gone in."""
        os.set_blocking(pipe, False)
        while wait(pipe, select.POLLOUT, self._stopped):
            if not (chunk := os.pread(source, _CHUNK, os.lseek(source, 0, os.SEEK_CUR))):
                return
            with suppress(BlockingIOError):
                os.lseek(source, os.write(pipe, chunk), os.SEEK_CUR)

    def _feed_stream(self, source: int, pipe: int) -> None:
        """Show the command a copy of the next page, and take from the source only what it then reads."""
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PAGE)  # so that it is writable only when it is empty
        mode = os.fstat(source).st_mode
        while wait(source, select.POLLIN, self._stopped):
            try:
                shown = _show_next(source, mode, pipe)
            except BlockingIOError:  # another reader was quicker
                continue
            except BrokenPipeError:
                return
            left = self._wait_until_read(pipe)
            if (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)) and shown > left and select.select([source], [], [], 0)[0]:
                os.read(source, shown - left)
            if left or not shown:
                return

    def _wait_until_read(self, pipe: int) -> int:
        """Wait until the pipe is empty, or the command has closed it or ended. Returns how much is left in it."""
        while wait(pipe, select.POLLOUT, self._stopped) == select.POLLOUT and _unread(pipe):
            select.select([self._stopped], [], [], 0.001)  # the command has made the pipe larger
        return _unread(pipe)


def _show_next(source: int, mode: int, pipe: int) -> int:
    """Copy the next page into the pipe. It also stays in the source, unless that is a device."""
    if stat.S_ISFIFO(mode):
        return kernel.checked(kernel.libc.tee(source, pipe, ctypes.c_size_t(_PAGE), os.SPLICE_F_NONBLOCK))
    if stat.S_ISSOCK(mode):
        with socket.socket(fileno=os.dup(source)) as connection:
            return os.write(pipe, connection.recv(_PAGE, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    return os.write(pipe, os.read(source, _PAGE))


def _sealed_copy(source: int) -> int | None:
    """Copy a file and its position into memory that nobody can change. Returns None if it cannot be read."""
    copy = os.memfd_create("input", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    size = 0
    try:
        while chunk := os.pread(source, 1 << 20, size):
            size += os.write(copy, chunk)
    except OSError:
        os.close(copy)
        return None
    fcntl.fcntl(copy, fcntl.F_ADD_SEALS, _SEALS)
    os.lseek(copy, os.lseek(source, 0, os.SEEK_CUR), os.SEEK_SET)
    return copy


def _is_open(number: int) -> bool:
    """If a standard stream was closed at the start, its number may now be that of a file of Sentinel's own."""
    return number > STDERR or (sys.__stdin__, sys.__stdout__, sys.__stderr__)[number] is not None


def _is_same(first: int, second: int) -> bool:
    return _is_open(first) and os.path.sameopenfile(first, second)


def _access_mode(descriptor: int) -> int:
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE


def _is_output_pipe(descriptor: int) -> bool:
    return _access_mode(descriptor) == os.O_WRONLY and is_pipe(descriptor)


def is_pipe(descriptor: int) -> bool:
    return _is_open(descriptor) and stat.S_ISFIFO(os.fstat(descriptor).st_mode)


def is_being_fed(descriptor: int) -> bool:
    """Whether it reads from a pipe that some program can still write to."""
    poll = select.poll()
    poll.register(descriptor, select.POLLHUP)
    return is_pipe(descriptor) and not _is_output_pipe(descriptor) and not poll.poll(0)


def _unread(pipe: int) -> int:
    return int(struct.unpack("i", fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)))[0])


def _as_text(said: Iterator[bytes]) -> Iterator[bytes]:
    """Escape control codes, which could make a terminal answer into its own input or set the clipboard."""
    for text in codecs.iterdecode(said, "utf-8", "surrogateescape"):
        yield re.sub("[^\n\t]+", lambda run: escape(run[0]), text).encode()


def wait(descriptor: int, event: int, stopped: int) -> int:
    """Returns what has happened to the descriptor, or 0 once `stopped` is readable."""
    poll = select.poll()
    poll.register(descriptor, event)
    poll.register(stopped, select.POLLIN)
    events = dict(poll.poll())
    return 0 if stopped in events else events[descriptor]


def chunks(source: int, stopped: int) -> Iterator[bytes]:
    """Read a stream to its end. Once `stopped` is readable, read only what waits: a job may keep the stream open."""
    while wait(source, select.POLLIN, stopped):
        if not (chunk := os.read(source, _CHUNK)):
            return
        yield chunk
    left = _MOST_BUFFERED
    while left > 0 and select.select([source], [], [], 0)[0] and (chunk := os.read(source, _CHUNK)):
        left -= len(chunk)
        yield chunk


def write(said: Iterable[bytes], destination: int) -> None:
    for chunk in said:
        while chunk:
            try:
                chunk = chunk[os.write(destination, chunk) :]
            except BlockingIOError:  # whoever shares a descriptor may have made it non-blocking
                select.select([], [destination], [])
