"""Start-up and shut-down."""

import ctypes
import fcntl
import gc
import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import anyio
import structlog

from sentinel.daemon.announcing import Announcer
from sentinel.daemon.confining import ConfinedSockets
from sentinel.daemon.dispatch import Dispatcher
from sentinel.daemon.listening import Listener
from sentinel.daemon.methods import Methods
from sentinel.daemon.notifier import Notifier
from sentinel.daemon.systemd import Manager
from sentinel.daemon.working import Workers
from sentinel.engine.execute.areas import hide_instance_from_git
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.hangs import Watch
from sentinel.policy.settings import Limits
from sentinel.proposals.instance import Instance, make_private_folder
from sentinel.proposals.running import STOPPED
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path, show_size
from sentinel.store.confined import Binding
from sentinel.store.database import FORMAT, Database, StoreFailure, require_known_format, stored_format
from sentinel.store.loss import lost, require_not_behind, require_not_lost
from sentinel.store.reserve import Reserve, lacks_room

log = structlog.get_logger()

_SECONDS_FOR_LAST_ANSWERS = 0.2
_ROOM_TO_START = 1 << 20
_M_ARENA_MAX = -8


def serve(places: Locations) -> None:
    manager = Manager()
    try:
        _serve(places, manager)
    except SentinelError:
        manager.turn_clients_away()
        raise


def _serve(places: Locations, manager: Manager) -> None:
    if sys.getfilesystemencoding() != "utf-8":
        raise SentinelError("the daemon needs a UTF-8 locale; set PYTHONUTF8=1")
    _tune_process()
    try:
        require_not_lost(places)
        require_known_format(places.store, stored_format(places.store) or 0)  # before the reserve is given up
        places.private.mkdir(0o700, parents=True, exist_ok=True)
        with ExitStack() as last_of_all, _instance_lock(places) as lock, ExitStack() as resources:
            reserve = Reserve(places.reserve)
            resources.callback(reserve.fill)  # with what the sockets and the store give back
            starting = resources.enter_context(ExitStack())
            starting.enter_context(reserve.lent())
            make_private_folder(places)
            instance = Instance(places, resources.enter_context(closing(Database(places.store))), Kernel(), reserve)
            require_not_behind(places, instance.store.audit)
            hide_instance_from_git(str(places.private))
            last_of_all.push(partial(_exit_if_hung, instance.watch))
            reserve.provide_for(instance.store.versions.count())
            try:
                anyio.run(Daemon(instance, manager, resources, starting.close).run)
            finally:
                if not instance.runner.at_rest:  # a hung call may yet change a file, so the lock lasts until the exit
                    os.dup(lock)
    except (OSError, StoreFailure) as error:
        raise _explained(error, places) from None


def _exit_if_hung(watch: Watch, kind: object, error: BaseException | None, trace: object) -> None:
    """Exit at once if a mount hangs. A normal exit would wait for the threads that are stuck on it."""
    if watch.hung:
        if error:
            log.error("stopped", cause=str(error))
        os._exit(1 if error else 0)


def _explained(error: OSError | StoreFailure, places: Locations) -> SentinelError:
    if lacks_room(error) or (isinstance(error, StoreFailure) and error.no_room_to_open):
        upgrade = 2 * places.store.stat().st_size if 0 < (stored_format(places.store) or 0) < FORMAT else 0
        return SentinelError(
            f"the disk of {show_path(str(places.home))} is full or over a quota. Nothing is lost. Start again with "
            f"{show_size(_ROOM_TO_START + upgrade)} free{', so that the store can be upgraded' if upgrade else ''}."
        )
    if isinstance(error, StoreFailure):
        return lost(places, "is damaged") if error.damaged else error
    return SentinelError(f"cannot use {show_path(str(error.filename or places.home))}: {error.strerror}")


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
def _instance_lock(places: Locations) -> Iterator[int]:
    folder = os.open(places.private, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SentinelError(f"a daemon is already running for {show_path(str(places.home))}") from None
        yield folder
    finally:
        os.close(folder)


class Daemon:
    def __init__(self, instance: Instance, manager: Manager, sockets: ExitStack, on_ready: Callable[[], None]) -> None:
        self._on_ready = on_ready
        self._instance = instance
        self._sockets = sockets
        self._manager = manager
        self._settings_thread = anyio.CapacityLimiter(1)  # its own, so that no busy call delays the next message
        self._for_claws: Dispatcher
        instance.executor.still_working = self._manager.extend_timeout

    async def run(self) -> None:
        instance, notifier = self._instance, Notifier(self._instance)
        announcer = Announcer(instance, notifier)
        claws, approvers = (
            self._sockets.enter_context(closing(Listener(path, self._workers(), self._manager.sockets)))
            for path in (instance.places.claw_socket, instance.places.approver_socket)
        )
        async with anyio.create_task_group() as tasks:
            confined = ConfinedSockets(instance, tasks, self._workers, self._serve_confined)
            methods = Methods(instance, announcer, confined)
            self._for_claws = Dispatcher(methods.for_claws)
            tasks.start_soon(self._stop_on_signal)
            tasks.start_soon(notifier.run)
            try:
                await anyio.to_thread.run_sync(instance.recover)
                if mistake := (await anyio.to_thread.run_sync(instance.settings.read))[1]:
                    log.error("the gate is shut until the settings are mended", mistake=mistake)
                await confined.reopen()
                self._on_ready()
                tasks.start_soon(claws.serve, self._for_claws.respond, self._limits, "claw")
                tasks.start_soon(approvers.serve, Dispatcher(methods.for_approvers).respond, self._limits, "person")
                self._manager.tell("READY=1")
                log.info("ready", home=str(instance.places.home), pending=instance.store.database.pending)
                await anyio.to_thread.run_sync(instance.runner.run_until_stopped, limiter=anyio.CapacityLimiter(1))
                await anyio.sleep(_SECONDS_FOR_LAST_ANSWERS)
                failure = None
            except Exception as error:
                log.exception("stopping; the next start will recover")
                failure = error
            tasks.cancel_scope.cancel()
        if failure:
            raise SentinelError(f"the daemon had to stop: {failure}")

    async def _serve_confined(self, listener: Listener, binding: Binding) -> None:
        await listener.serve(self._for_claws.respond, self._limits, "confined", binding)

    def _workers(self) -> Workers:
        stopping = self._instance.executor.stopping
        return Workers(self._instance.watch, lambda: STOPPED if stopping.is_set() else None)

    async def _limits(self) -> Limits:
        settings, _ = await anyio.to_thread.run_sync(self._instance.settings.read, limiter=self._settings_thread)
        return settings.limits

    async def _stop_on_signal(self) -> None:
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals, ExitStack() as on_exit:
            # If another task fails, the group waits for the runner's thread, so that must be stopped too.
            on_exit.callback(self._instance.runner.stop)
            async for number in signals:
                log.info("stopping", signal=number.name)
                self._manager.tell("STOPPING=1")
                self._manager.extend_timeout()
                self._instance.runner.stop()
