"""The daemon's side of sd_notify(3) and sd_listen_fds(3)."""

import os
import socket
import time
from contextlib import suppress

_FIRST_PASSED_DESCRIPTOR = 3


class Manager:
    """Does nothing where there is no service manager. Takes its variables, so that no child inherits them."""

    def __init__(self) -> None:
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        self._extended_at = 0.0
        pid, number, _ = (os.environ.pop(f"LISTEN_{name}", "0") for name in ("PID", "FDS", "FDNAMES"))
        passed = int(number) if pid == str(os.getpid()) else 0
        self.sockets = [socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR + offset) for offset in range(passed)]
        for each in self.sockets:
            each.set_inheritable(False)

    def tell(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.sendto(message.encode(), "\0" + self._address[1:] if self._address[0] == "@" else self._address)

    def turn_clients_away(self) -> None:
        """After a failed start. The manager keeps the sockets and tries for ever, so clients would hang on them."""
        for each in self.sockets:
            with suppress(OSError):  # until none is waiting
                each.setblocking(False)
                while True:
                    each.accept()[0].close()

    def extend_timeout(self) -> None:
        """Ask for more time, so that systemd does not kill a long rollback during a stop."""
        if time.monotonic() - self._extended_at > 5:
            self._extended_at = time.monotonic()
            self.tell("EXTEND_TIMEOUT_USEC=300000000")
