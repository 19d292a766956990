"""Accepting connections, and moving bytes between two of them.

Each connection has a thread and blocking sockets, because that lets the kernel move the bytes by `splice` without
copying them through Python.
"""

import fcntl
import os
import socket
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress

# A connection takes up to six descriptors, and a process commonly has 1,024.
MOST_CONNECTIONS = 128
# A stream that has carried this much gets a pipe of this size. All of a user's pipes share one allowance.
_LARGE = 1 << 20

Handler = Callable[[socket.socket], None]


class Listeners:
    """Serves listening sockets until it is closed. Connections beyond each one's limit wait in its backlog."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: set[socket.socket] = set()
        self._closed = False

    def serve(self, listener: socket.socket, handle: Handler) -> None:
        if self._keep(listener):
            threading.Thread(target=self._accept, args=(listener, handle), daemon=True).start()

    def close(self) -> None:
        """Each socket is closed by its own thread, which this wakes."""
        with self._lock:
            self._closed = True
            for each in self._open:
                shut_down(each, socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket, handle: Handler) -> None:
        slots = threading.Semaphore(MOST_CONNECTIONS)
        while not self._closed:
            try:
                connection, _ = listener.accept()
            except OSError:  # closed, or out of descriptors for now
                time.sleep(0.05)
                continue
            if self._keep(connection):
                slots.acquire()
                threading.Thread(target=self._handle, args=(connection, handle, slots), daemon=True).start()
        self._release(listener)

    def _handle(self, connection: socket.socket, handle: Handler, slots: threading.Semaphore) -> None:
        try:
            with suppress(OSError):  # either side may go away at any time
                handle(connection)
        finally:
            self._release(connection)
            slots.release()

    def _keep(self, each: socket.socket) -> bool:
        with self._lock:
            if self._closed:
                each.close()
                return False
            self._open.add(each)
            return True

    def _release(self, each: socket.socket) -> None:
        with self._lock:
            self._open.remove(each)
            each.close()


def join(one: socket.socket, other: socket.socket) -> None:
    """Pass bytes both ways until both directions have ended."""
    both_ways(one, other, lambda: pour(one, other), lambda: pour(other, one))


def both_ways(one: socket.socket, other: socket.socket, forth: Callable[[], None], back: Callable[[], None]) -> None:
    """Run the two directions of a connection side by side. Each raises OSError if its source breaks off."""

    def run(direction: Callable[[], None], sink: socket.socket) -> None:
        try:
            direction()
        except OSError:
            # The sink is reset when it is closed, so that half a download does not pass for a whole one.
            sink.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            shut_down(sink, socket.SHUT_RD)

    for each in (one, other):
        each.settimeout(None)
        if each.family != socket.AF_UNIX:
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            each.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # a peer that has vanished frees its slot
    thread = threading.Thread(target=run, args=(forth, other), daemon=True)
    thread.start()
    run(back, one)
    thread.join()


def pour(source: socket.socket, sink: socket.socket) -> None:
    """Move all that arrives, and then pass the end of the stream on. Stop if the sink has gone."""
    reading, writing = os.pipe()
    moved = 0
    try:
        while waiting := os.splice(source.fileno(), writing, _LARGE):
            if moved < _LARGE <= moved + waiting:
                with suppress(PermissionError):  # the user's pipes have used up their allowance
                    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _LARGE)
            moved += waiting
            try:
                while waiting:
                    waiting -= os.splice(reading, sink.fileno(), waiting)
            except ConnectionError:
                return
    finally:
        os.close(reading)
        os.close(writing)
    shut_down(sink, socket.SHUT_WR)


def shut_down(connection: socket.socket, how: int) -> None:
    with suppress(OSError):  # it has ended already
        connection.shutdown(how)
