"""Start-up and shut-down."""

import ctypes
import fcntl
import gc
import hashlib
import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

import anyio
import structlog
from anyio.abc import TaskGroup

from sentinel.daemon.announcing import Announcer
from sentinel.daemon.dispatch import Dispatcher
from sentinel.daemon.listening import Listener
from sentinel.daemon.methods import Methods
from sentinel.daemon.notifier import Notifier
from sentinel.daemon.systemd import Manager
from sentinel.engine.execute.areas import hide_all_from_git
from sentinel.engine.execute.kernel import Kernel
from sentinel.policy.settings import Limits
from sentinel.proposals.instance import Instance, make_private_folder
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path
from sentinel.store.database import Database, encode

log = structlog.get_logger()

_SECONDS_FOR_LAST_ANSWERS = 0.2
_M_ARENA_MAX = -8


def serve(places: Locations) -> None:
    if sys.getfilesystemencoding() != "utf-8":
        raise SentinelError("the daemon needs a UTF-8 locale; set PYTHONUTF8=1")
    _tune_process()
    try:
        make_private_folder(places)
        with _instance_lock(places), closing(Database(places.store)) as database, ExitStack() as sockets:
            anyio.run(Daemon(Instance(places, database, Kernel()), sockets).run)
    except OSError as error:
        raise SentinelError(f"cannot use {show_path(str(error.filename or places.home))}: {error.strerror}") from None


class _LogLines:
    """Standard error, for structlog. A reader that has gone, or a full disk, must not stop a plan."""

    def info(self, line: str) -> None:
        with suppress(OSError):
            os.write(2, f"{line}\n".encode(errors="backslashreplace"))

    warning = error = exception = info


def _tune_process() -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.KeyValueRenderer(key_order=["timestamp", "level", "event"]),
        ],
        logger_factory=lambda: _LogLines(),
    )
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # glibc would reserve 64 MiB for each thread, though only one runs at a time.
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # The loop gives up the interpreter's lock at each system call, and waits this long for a busy thread to return it.
    sys.setswitchinterval(0.001)
    # A large plan is millions of objects that all stay alive; looking through them often finds nothing.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@contextmanager
def _instance_lock(places: Locations) -> Iterator[None]:
    folder = os.open(places.private, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SentinelError(f"a daemon is already running for {show_path(str(places.home))}") from None
        yield
    finally:
        os.close(folder)


class Daemon:
    def __init__(self, instance: Instance, sockets: ExitStack) -> None:
        self._instance = instance
        self._sockets = sockets
        self._manager = Manager()
        self._confined: set[str] = set()
        self._settings_thread = anyio.CapacityLimiter(1)  # its own, so that no busy call delays the next message
        self._tasks: TaskGroup
        self._for_claws: Dispatcher
        instance.runner.still_working = self._manager.extend_timeout

    async def run(self) -> None:
        instance, notifier = self._instance, Notifier(self._instance)
        announcer = Announcer(instance, notifier)
        methods = Methods(instance, announcer, self._open_confined_socket)
        self._for_claws = Dispatcher(methods.for_claws)
        claws, approvers = (
            self._sockets.enter_context(closing(Listener(path, self._manager.sockets)))
            for path in (instance.places.claw_socket, instance.places.approver_socket)
        )
        async with anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self._stop_on_signal)
            self._tasks.start_soon(notifier.run)
            try:
                await anyio.to_thread.run_sync(instance.recover)
                hide_all_from_git(await anyio.to_thread.run_sync(instance.store.versions.areas))
                if mistake := (await anyio.to_thread.run_sync(instance.settings.read))[1]:
                    log.error("the gate is shut until the settings are mended", mistake=mistake)
                self._tasks.start_soon(claws.serve, self._for_claws.respond, self._limits, "claw")
                self._tasks.start_soon(
                    approvers.serve, Dispatcher(methods.for_approvers).respond, self._limits, "person"
                )
                for claw_id in instance.store.confined_claws():
                    self._open_confined_socket(claw_id)
                self._manager.tell("READY=1")
                log.info("ready", home=str(instance.places.home), pending=instance.store.database.pending)
                await anyio.to_thread.run_sync(instance.runner.run_until_stopped, limiter=anyio.CapacityLimiter(1))
                await anyio.sleep(_SECONDS_FOR_LAST_ANSWERS)
                failure = None
            except Exception as error:
                log.exception("stopping; the next start will recover")
                failure = error
            self._tasks.cancel_scope.cancel()
        if failure:
            raise SentinelError(f"the daemon had to stop: {failure}")

    async def _limits(self) -> Limits:
        settings, _ = await anyio.to_thread.run_sync(self._instance.settings.read, limiter=self._settings_thread)
        return settings.limits

    async def _stop_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals, ExitStack() as on_exit:
            on_exit.callback(
                self._instance.runner.stop
            )  # if another task fails, the group waits for the runner's thread
            async for number in signals:
                log.info("stopping", signal=number.name)
                self._manager.tell("STOPPING=1")
                self._manager.extend_timeout()
                self._instance.runner.stop()

    def _open_confined_socket(self, claw_id: str) -> str:
        """Its folder is never removed, because a running sandbox has it mounted."""
        folder = self._instance.places.private / "confined" / hashlib.sha256(encode(claw_id).encode()).hexdigest()[:16]
        if claw_id not in self._confined:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            listener = self._sockets.enter_context(closing(Listener(folder / self._instance.places.claw_socket.name)))
            self._tasks.start_soon(listener.serve, self._for_claws.respond, self._limits, "confined", claw_id)
            self._confined.add(claw_id)
        return str(folder)
