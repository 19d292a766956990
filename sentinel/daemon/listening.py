"""Unix sockets, and accepting clients on them."""

import os
import resource
import socket
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import anyio
import structlog

from sentinel.daemon.connection import Connection, ReadLimits, Respond
from sentinel.daemon.framing import error_reply, frame
from sentinel.daemon.working import Workers
from sentinel.protocol.errors import OverLimit
from sentinel.protocol.locations import socket_address
from sentinel.store.confined import Binding
from sentinel.store.records import Caller, Proposer

log = structlog.get_logger()

_CREDENTIALS = struct.Struct("iII")
_DESCRIPTORS_A_CLIENT = 2  # its socket, and the watch for its hangup


class Listener:
    _all_clients: ClassVar[int] = 0  # of every socket, since they draw on the one process's descriptors

    def __init__(self, path: Path, workers: Workers, inherited: Sequence[socket.socket] = ()) -> None:
        self._path = path
        self._clients = 0
        self._workers = workers
        passed = [each for each in inherited if os.path.realpath(each.getsockname()) == os.path.realpath(path)]
        self._made: os.stat_result | None = None
        self._socket = passed[0] if passed else socket.socket(socket.AF_UNIX)
        if not passed:
            path.unlink(missing_ok=True)  # the instance's lock shows that no daemon is behind it
            with socket_address(path) as address:
                self._socket.bind(address)
            path.chmod(0o600)
            self._made = path.stat()
            self._socket.listen(socket.SOMAXCONN)
        self._socket.setblocking(False)

    def close(self) -> None:
        with suppress(OSError):  # if the instance was removed and made anew, the name is another daemon's
            if self._made and os.path.samestat(self._made, self._path.stat()):
                self._path.unlink()
        self._socket.close()

    async def serve(
        self, respond: Respond, limits: ReadLimits, proposer: Proposer, binding: Binding | None = None
    ) -> None:
        claw_id = binding.claw_id if binding else None
        hidden = frozenset(binding.hidden if binding else ())
        readable = binding.readable if binding else None
        async with anyio.create_task_group() as clients:
            while True:
                await anyio.wait_readable(self._socket)
                try:
                    client, _ = self._socket.accept()
                except BlockingIOError:
                    continue
                except OSError as error:  # out of descriptors, most likely
                    log.warning("could not accept a client", cause=error.strerror)
                    await anyio.sleep(0.1)
                    continue
                client.setblocking(False)
                if refusal := self._refusal((await limits()).connections):
                    with client, suppress(OSError):
                        client.sendmsg(frame(error_reply(refusal)))
                    continue
                pid, uid, _ = _CREDENTIALS.unpack(
                    client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
                )
                self._count(1)
                caller = Caller(proposer, uid, pid, claw_id, hidden, readable)
                clients.start_soon(self._serve_one, client, caller, respond, limits)

    async def _serve_one(self, client: socket.socket, caller: Caller, respond: Respond, limits: ReadLimits) -> None:
        try:
            with client:
                await Connection(client, caller, self._workers).serve(respond, limits)
        except Exception:
            log.exception("a connection failed")
        finally:
            self._count(-1)

    def _count(self, clients: int) -> None:
        self._clients += clients
        Listener._all_clients += clients

    def _refusal(self, most: int) -> OverLimit | None:
        """A quarter of the descriptors is kept for running plans. A socket may use at most half of what is left."""
        most_clients = resource.getrlimit(resource.RLIMIT_NOFILE)[0] * 3 // 4 // _DESCRIPTORS_A_CLIENT
        if self._clients >= most:
            return OverLimit(f"this socket is at its limit of {most:,} connections (limits.connections)")
        if self._clients >= most_clients - Listener._all_clients:
            return OverLimit(f"this socket is at its limit of {self._clients:,} connections (ulimit -Hn)")
        return None
