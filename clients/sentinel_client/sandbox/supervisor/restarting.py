"""Keeping a signal from making an intercepted call fail with EINTR.

Until the supervisor has received a call, a signal interrupts it, and the kernel starts it again only if the handler has
SA_RESTART. No program expects that of a rename. So a thread that sets a handler without that flag is traced until its
next exec, and when a signal meets it in such a call, the call is marked as one to restart. This needs x86-64.
"""

import ctypes
import os
import signal
import struct
import threading
from contextlib import suppress
from queue import SimpleQueue

from . import kernel
from .calls import SIGNATURES, Call

_PEEK, _POKE, _CONTINUE, _DETACH, _SEIZE, _LISTEN = 3, 6, 7, 17, 0x4206, 0x4208
_TRACE_EXEC, _EXEC_EVENT, _STOP_EVENT = 0x10, 4, 128
_RESULT, _CALL_NUMBER = 80, 120  # the offsets of rax and orig_rax
_RESTART_IF_WANTED, _RESTART = -512, -513  # ERESTARTSYS and ERESTARTNOINTR
_SA_RESTART = 0x1000_0000
_PTRACE = 101


class Restarter:
    """The kernel takes requests about a traced thread only from the thread that traces it: here, the main one."""

    def __init__(self) -> None:
        self._traced: set[int] = set()
        self._waiting: SimpleQueue[tuple[int, threading.Event]] = SimpleQueue()
        self._main_thread = threading.get_ident()
        self.may_block: set[int] = set()  # the threads that are opening a FIFO, which a signal should interrupt

    def before_sigaction(self, call: Call) -> None:
        handler, flags = call.read("h", "QQ")
        if handler > signal.SIG_IGN and not flags & _SA_RESTART and call.pid not in self._traced:
            call.require_valid()
            self._waiting.put((call.pid, done := threading.Event()))
            signal.pthread_kill(self._main_thread, signal.SIGCHLD)
            done.wait()

    def trace_waiting(self) -> None:
        while not self._waiting.empty():
            thread, done = self._waiting.get()
            with suppress(OSError):  # a debugger traces it already
                _ptrace(_SEIZE, thread, 0, _TRACE_EXEC)
                self._traced.add(thread)
            done.set()

    def on_event(self, thread: int, status: int) -> bool:
        """Takes each result of waitpid. Returns whether it is one that a parent would also see without tracing."""
        if thread not in self._traced:
            return True
        if not os.WIFSTOPPED(status):
            self._traced.remove(thread)
            return True
        event, number = status >> 16, os.WSTOPSIG(status)
        with suppress(ProcessLookupError):
            if event == _EXEC_EVENT:
                self._traced.remove(thread)
                _ptrace(_DETACH, thread, 0, 0)
            elif event == _STOP_EVENT and number != signal.SIGTRAP:  # job control has stopped it
                _ptrace(_LISTEN, thread, 0, 0)
                return True
            elif event:
                _ptrace(_CONTINUE, thread, 0, 0)
            else:
                self._restart_call(thread)
                _ptrace(_CONTINUE, thread, 0, number)
        return False

    def _restart_call(self, thread: int) -> None:
        signature = SIGNATURES.get(_register(thread, _CALL_NUMBER))
        if not signature or _register(thread, _RESULT) != _RESTART_IF_WANTED:
            return
        if signature.kind == "open" and thread in self.may_block:
            self.may_block.remove(thread)
        else:
            _ptrace(_POKE, thread, _RESULT, _RESTART)


def _ptrace(request: int, thread: int, address: int, data: object) -> None:
    kernel.system_call(_PTRACE, request, thread, address, data)


def _register(thread: int, offset: int) -> int:
    value = ctypes.create_string_buffer(8)
    _ptrace(_PEEK, thread, offset, value)
    return int(struct.unpack("q", value.raw)[0])
