"""Finding out whether a mount hangs, without hanging too.

A system call on a hung mount cannot be interrupted. So each question is asked in a thread of its own, and a mount
counts as hung while an answer is overdue. A mount that no errand uses is not asked.
"""

import os
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

import structlog

from sentinel.engine.volumes import self_and_parents
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.messages import timestamp
from sentinel.protocol.mounts import Mount, mount_table
from sentinel.protocol.text import show_path

log = structlog.get_logger()

T = TypeVar("T")

_SECONDS_TO_ANSWER, _SECONDS_BETWEEN_QUESTIONS = 2, 1


class Hung(SentinelError):
    def __init__(self, mount: Mount) -> None:
        super().__init__(f"the disk at {show_path(mount.point)} does not answer")
        self.mount = mount


def on_the_way(path: str, table: Mapping[str, Mount]) -> list[Mount]:
    """The mounts that may hang a look at this path, outermost first."""
    return [mount for above in self_and_parents(path) if (mount := table.get(above)) and mount.may_hang][::-1]


class Watch:
    def __init__(self) -> None:
        self.hung: Mapping[Mount, str] = {}  # since when. It is replaced, never changed, so reading needs no lock.
        self.used: frozenset[Mount] = frozenset()
        self.listeners: set[Callable[[], None]] = set()  # each is called when `hung` changes
        self._visitors: dict[Mount, int] = {}  # a thread keeps asking each of these
        self._changed = threading.Condition()

    def ask(self, mount: Mount, question: Callable[[], T]) -> T:
        """Returns the answer, or raises Hung if it is overdue or the mount is known to hang."""
        answer, asked_at = Future[T](), timestamp()

        def put() -> None:
            try:
                answer.set_result(question())
            except Exception as error:
                answer.set_exception(error)

        if mount not in self.hung:
            self.used |= {mount}
            threading.Thread(target=put, daemon=True).start()
            if wait([answer], _SECONDS_TO_ANSWER).done:
                return answer.result()
            if self._note(mount, asked_at):
                answer.add_done_callback(lambda _: self._note(mount, None))
        raise Hung(mount)

    def probe(self, mount: Mount) -> None:
        """Raise Hung unless the mount answers a statfs, which is never cached. An error counts as an answer."""
        with suppress(OSError):
            self.ask(mount, lambda: os.statvfs(mount.point))

    def check(self, mount: Mount) -> None:
        """Bring `hung` up to date."""
        if _is_attached(mount):
            with suppress(Hung):
                self.probe(mount)
        elif mount in self.used:
            self.used -= {mount}
            self._tell()

    def is_in_the_way(self, mount: Mount | None) -> bool:
        """Whether new work must wait for this mount. One that was detached holds up only the threads already in it."""
        return mount is not None and mount in self.hung and _is_attached(mount)

    def wait_for(self, mount: Mount) -> None:
        with self._changed:
            self._changed.wait_for(lambda: mount not in self.hung)

    def arrive(self, mount: Mount) -> int:
        """Keep probing the mount until `leave` is called. Returns how many errands use it now."""
        with self._changed:
            if mount not in self._visitors:
                threading.Thread(target=self._keep_asking, args=[mount], daemon=True).start()
            self._visitors[mount] = self._visitors.get(mount, 0) + 1
            return self._visitors[mount]

    def leave(self, mount: Mount) -> None:
        with self._changed:
            self._visitors[mount] -= 1

    def _keep_asking(self, mount: Mount) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_QUESTIONS)
            with self._changed:
                if not self._visitors[mount]:
                    del self._visitors[mount]
                    return
            self.check(mount)
            self.wait_for(mount)

    def _note(self, mount: Mount, hung_since: str | None) -> bool:
        """Record that a mount hangs, or has ceased to. Returns whether that is a change."""
        with self._changed:
            if (mount in self.hung) == bool(hung_since):
                return False
            others = {each: since for each, since in self.hung.items() if each != mount}
            self.hung = {**others, mount: hung_since} if hung_since else others
            self._changed.notify_all()
        log.warning("a disk does not answer" if hung_since else "a disk no longer hangs", mount=mount.point)
        self._tell()
        return True

    def _tell(self) -> None:
        for listener in list(self.listeners):
            listener()


def _is_attached(mount: Mount) -> bool:
    return mount_table().get(mount.point) == mount
