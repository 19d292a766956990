"""The sockets of confined Claws.

Each is bound to one Claw and to the paths that its sandbox hides, and lies alone in a folder that the sandbox mounts.
A socket stays, through restarts too, while a process that asked for it lives. The others are removed whenever a
socket is asked for, so their number follows the sandboxes that run at once.
"""

import hashlib
import shutil
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from sentinel.daemon.listening import Listener
from sentinel.daemon.working import Workers
from sentinel.proposals.instance import Instance
from sentinel.store.confined import Binding
from sentinel.store.database import encode

Serve = Callable[[Listener, Binding], Awaitable[None]]


class ConfinedSockets:
    def __init__(self, instance: Instance, tasks: TaskGroup, workers: Callable[[], Workers], serve: Serve) -> None:
        self._store = instance.store
        self._places = instance.places
        self._tasks = tasks
        self._workers = workers
        self._serve = serve
        self._users: dict[Binding, set[str]] = {}
        self._open: dict[Binding, tuple[anyio.CancelScope, anyio.Event]] = {}  # to close it, and to wait for that
        self._lock = anyio.Lock()

    async def reopen(self) -> None:
        """At a start, open the sockets of the sandboxes that still run, and remove the others."""
        self._users = _living(self._store.confined.load())
        in_use = set(map(self._folder, self._users))
        for folder in set(self._places.confined.glob("*")) - in_use:
            shutil.rmtree(folder, ignore_errors=True)
        for binding in self._users:
            self._listen(binding)

    async def open(self, binding: Binding, pid: int) -> Path:
        """Returns the socket's folder."""
        async with self._lock:
            users = self._users = _living(self._users)
            # A caller in another pid namespace has no pid here. Its socket lasts until the machine restarts.
            users.setdefault(binding, set()).add(_process(pid) or _process(1) or "")
            await anyio.to_thread.run_sync(self._store.reserve.draw_on, self._store.confined.save, users)
            for unused in self._open.keys() - users.keys():
                scope, closed = self._open.pop(unused)
                scope.cancel()
                await closed.wait()
                shutil.rmtree(self._folder(unused), ignore_errors=True)
            if binding not in self._open:
                self._listen(binding)
        return self._folder(binding)

    def _listen(self, binding: Binding) -> None:
        folder = self._folder(binding)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        listener = Listener(folder / self._places.claw_socket.name, self._workers())
        scope, closed = self._open[binding] = anyio.CancelScope(), anyio.Event()

        async def serve() -> None:
            with closing(listener), scope:
                await self._serve(listener, binding)
            closed.set()

        self._tasks.start_soon(serve)

    def _folder(self, binding: Binding) -> Path:
        return self._places.confined / hashlib.sha256(encode(binding).encode()).hexdigest()[:16]


def _living(users: dict[Binding, set[str]]) -> dict[Binding, set[str]]:
    alive = {binding: set(filter(_is_alive, processes)) for binding, processes in users.items()}
    return {binding: processes for binding, processes in alive.items() if processes}


def _is_alive(process: str) -> bool:
    return bool(process) and _process(int(process.split()[0])) == process


def _process(pid: int) -> str | None:
    """A name for a process that no later one gets: its pid, its start time and the boot. None if it has gone."""
    with suppress(OSError):
        start_time = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19]
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{pid} {int(start_time)} {boot}"
    return None
