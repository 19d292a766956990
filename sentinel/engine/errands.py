"""Cancelling long work, and keeping it out of mounts that hang.

An errand is one thread's work among the user's files, such as a simulation or the run of a plan. It can be called off,
and it tells which mount it is waiting for. The functions below act on the current thread's errand, and do nothing if
there is none.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

from sentinel.engine.hangs import Hung, Watch, on_the_way
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.mounts import Mount, mount_table

T = TypeVar("T")

_MOST_WAITING = 64  # for one mount; each is a thread and a plan in memory

_current: ContextVar["Errand | None"] = ContextVar("errand", default=None)
_last_answers: dict[tuple[object, str], Any] = {}


class CalledOff(SentinelError):
    pass


class Errand:
    """At a mount that hangs, a `patient` errand waits. Any other raises Hung before it touches that mount."""

    def __init__(self, watch: Watch, reason_to_stop: Callable[[], str | None], *, patient: bool = False) -> None:
        self.watch = watch
        self.reason_to_stop = reason_to_stop
        self.interruptible = True
        self.on_change: Callable[[], None] = lambda: None  # `held_up_by` may have changed
        self.patient = patient
        self._entered: frozenset[Mount] = frozenset()

    @cached_property
    def table(self) -> Mapping[str, Mount]:
        return mount_table()

    @cached_property
    def ahead(self) -> tuple[str, ...]:
        """The path prefixes of the mounts that may hang, and that it has not entered yet."""
        return tuple(f"{each.point.rstrip('/')}/" for each in {*self.table.values()} - self._entered if each.may_hang)

    @property
    def held_up_by(self) -> Mount | None:
        return next((mount for mount in self.watch.hung if mount in self._entered), None)

    def run(self, function: Callable[..., T], *arguments: object) -> T:
        token = _current.set(self)
        try:
            return function(*arguments)
        finally:
            _current.reset(token)
            self.watch.listeners.discard(self.on_change)
            for mount in self._entered:
                self.watch.leave(mount)

    def enter(self, mount: Mount) -> None:
        if mount in self._entered:
            return
        if self.interruptible:
            try:
                self.watch.probe(mount)
            except Hung:
                if not self.patient:
                    raise
        self.watch.listeners.add(self.on_change)
        self._entered |= {mount}
        vars(self).pop("ahead", None)
        crowded = self.watch.arrive(mount) > _MOST_WAITING
        if mount in self.watch.hung:
            if self.patient and crowded:
                raise Hung(mount)
            self.on_change()
            self.watch.wait_for(mount)


def checkpoint() -> None:
    """Raise CalledOff if the errand is to stop. Long work calls this between its pieces."""
    if (errand := _current.get()) and errand.interruptible and (reason := errand.reason_to_stop()):
        raise CalledOff(reason)


def reach(*paths: str) -> None:
    """Make sure that the mounts of these paths answer. Call this before touching them."""
    if errand := _current.get():
        for path in paths:
            if f"{path}/".startswith(errand.ahead):
                for mount in on_the_way(path, errand.table):
                    errand.enter(mount)


def peek(question: Callable[[str], T], path: str, unknown: T) -> T:
    """Ask about a path without ever waiting for its mount. If that hangs, the last answer is returned, or `unknown`."""
    if not ((errand := _current.get()) and (mounts := on_the_way(path, errand.table))):
        return question(path)
    with suppress(Hung):
        for above in mounts[:-1]:
            errand.watch.probe(above)
        _last_answers[question, path] = errand.watch.ask(mounts[-1], lambda: question(path))
    answer: T = _last_answers.get((question, path), unknown)
    return answer


@contextmanager
def unless_hung() -> Iterator[None]:
    """Leave the block at the first mount that hangs, instead of waiting. This is for work that is optional."""
    if not (errand := _current.get()):
        yield
        return
    patient, errand.patient = errand.patient, False
    try:
        with suppress(Hung):
            yield
    finally:
        errand.patient = patient


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Nothing in this module raises within the block."""
    if not (errand := _current.get()):
        yield
        return
    errand.interruptible = False
    try:
        yield
    finally:
        errand.interruptible = True
