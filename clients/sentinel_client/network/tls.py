"""Speaking TLS to a proxy of the person's own whose address starts with https://."""

import selectors
import socket
import ssl
import threading
from contextlib import suppress

_CHUNK = 1 << 16  # more than a TLS record, so that a read leaves nothing behind that `select` would miss
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def decrypted(connection: socket.socket, host: str) -> socket.socket:
    """Shake hands, and return a plain socket that stands for the connection.

    A TLS socket can be neither spliced nor shared by two threads, so one thread serves both of its directions.
    """
    secure = ssl.create_default_context().wrap_socket(connection, server_hostname=host)
    plain, near = socket.socketpair()
    plain.settimeout(secure.gettimeout())
    threading.Thread(target=_translate, args=(secure, near), daemon=True).start()
    return plain


def _translate(secure: ssl.SSLSocket, near: socket.socket) -> None:
    """Ends when either side does. A side is read only when all that it gave before has been passed on."""
    outgoing = {secure: b"", near: b""}
    with secure, near, suppress(OSError):
        secure.setblocking(False)
        near.setblocking(False)
        while True:
            with selectors.PollSelector() as selector:
                for side, other in ((secure, near), (near, secure)):
                    events = 0 if outgoing[other] else selectors.EVENT_READ
                    if outgoing[side]:
                        events |= selectors.EVENT_WRITE
                    if events:
                        selector.register(side, events)
                selector.select()
            for side, other in ((secure, near), (near, secure)):
                with suppress(*_NOT_YET):
                    if not outgoing[other]:
                        outgoing[other] = side.recv(_CHUNK)
                        if not outgoing[other]:
                            return
                    outgoing[other] = outgoing[other][other.send(outgoing[other]) :]
