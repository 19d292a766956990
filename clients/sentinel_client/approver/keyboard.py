"""Asking one question at a time. An answer holds only what was typed after its question appeared."""

import asyncio
import os
import select
import sys
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

from prompt_toolkit import PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.history import DummyHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import get_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from sentinel_client.approver.display import Display, Paragraph

_SECONDS_OF_QUIET = 0.05  # longer than any gap within a paste
_SECONDS_AFTER_A_LINE = 0.2  # the same, with room for a slow line, since it guards an approval
_SECONDS_TO_NOTICE = 4
_CTRL_C = b"\x03"
LEAVING = ("quit", "q", "exit")

_bindings = KeyBindings()


@_bindings.add(Keys.BracketedPaste)
def _paste_one_line(event: KeyPressEvent) -> None:
    lines = event.data.strip("\r\n").splitlines()
    if len(lines) == 1:
        event.current_buffer.insert_text(lines[0])
    else:
        event.app.output.bell()


@_bindings.add(Keys.ControlZ)
def _ring(event: KeyPressEvent) -> None:
    """By default it would be typed into the answer, and so deny."""
    event.app.output.bell()


class Leaving(Exception):
    """The person wants to leave."""


class _Pasted(Exception):
    """More text came right behind the line, faster than a person types."""


class Keyboard:
    def __init__(self, display: Display) -> None:
        self.status: Callable[[], str] = str  # shown at the right of the input row
        self._display = display
        self._question: Sequence[Paragraph] = ()
        self._wary_until = 0.0
        self._empty = asyncio.Event()  # the line being typed

    async def ask(
        self,
        *question: Paragraph,
        unless: Callable[[], Coroutine[Any, Any, object]],
        label: Callable[[], str] = str,
        leaving: Sequence[str] = LEAVING,
    ) -> str | None:
        """The line typed, or None if `unless` ends first."""
        while True:
            with suppress(_Pasted):
                line = await self._read_line(question, unless, label)
                break
            self._display.say("A paste of several lines answers nothing, so it was discarded.", "yellow")
        if line is None:
            return None
        self._wary_until = 0
        self._display.echo(line)
        if line.strip().lower() in leaving:
            raise Leaving
        return line

    async def _read_line(
        self,
        question: Sequence[Paragraph],
        unless: Callable[[], Coroutine[Any, Any, object]],
        label: Callable[[], str],
    ) -> str | None:
        # Each question has its own input and session, so that no half-read key, history or cut text carries over.
        keys = create_input()
        session: PromptSession[str] = PromptSession(
            lambda: f"{label()}> ",
            rprompt=self.status,
            history=DummyHistory(),
            key_bindings=_bindings,
            input=keys,
            refresh_interval=0.2,
            reserve_space_for_menu=0,
            erase_when_done=True,
            interrupt_exception=Leaving,
            eof_exception=Leaving,
        )
        session.default_buffer.on_text_changed += self._note_key
        self._empty.set()
        with keys.raw_mode():
            if any(press.key == Keys.ControlC for press in get_typeahead(keys)):
                raise Leaving
            await _discard_until_quiet()
            self._display.show(question)
            self._question = question
            answer = asyncio.create_task(session.prompt_async(handle_sigint=False, set_exception_handler=False))
            interruption = asyncio.create_task(unless())
            try:
                await asyncio.wait([answer, interruption], return_when=asyncio.FIRST_COMPLETED)
            finally:
                self._question = ()
                answer.cancel()
                interruption.cancel()
                await asyncio.wait([answer, interruption])
            if answer.cancelled():
                if session.default_buffer.text:
                    self.expect_stray_answer()
                return None
            line = answer.result()
            if not _marks_pastes():
                behind = "".join(press.data for press in get_typeahead(keys)).strip("\r\n")
                if await _discard_until_quiet(_SECONDS_AFTER_A_LINE) or behind:
                    raise _Pasted
        return line

    async def line_is_empty(self) -> None:
        await self._empty.wait()

    def expect_stray_answer(self) -> None:
        """A question has gone away, and the person may not have noticed yet."""
        self._wary_until = time.monotonic() + _SECONDS_TO_NOTICE

    async def absorb_stray_answer(self) -> None:
        """Reads an answer to a question that has gone, so that the next question does not get it."""
        if self._is_wary():
            notice = Paragraph("What you type now answers nothing. Going on in a moment, or on Enter.", "dim")
            await self.ask(notice, unless=self._hands_off)
            self._wary_until = 0

    async def interject(self, notice: str) -> None:
        """Say something without disturbing the line being typed."""
        async with in_terminal():
            self._display.show([Paragraph(notice, "yellow"), *self._question])

    def _note_key(self, line: Buffer) -> None:
        self._empty.clear() if line.text else self._empty.set()
        if self._is_wary():
            self.expect_stray_answer()

    def _is_wary(self) -> bool:
        return time.monotonic() < self._wary_until

    async def _hands_off(self) -> None:
        while self._is_wary():
            await asyncio.sleep(self._wary_until - time.monotonic())


def _marks_pastes() -> bool:
    """Whether the terminal has bracketed paste. On one that has not, only the timing tells a paste from typing."""
    kind = os.environ.get("TERM", "").lower()
    return bool(kind) and not kind.startswith(("dumb", "unknown", "ansi", "linux", "eterm", "vt1", "vt2", "vt3", "vt5"))


async def _discard_until_quiet(seconds: float = _SECONDS_OF_QUIET) -> bool:
    """Returns whether there was any text.

    One flush is not enough: a long paste goes on arriving as the terminal's buffer empties.
    """
    had_text = False
    while True:
        await asyncio.sleep(seconds)
        if not select.select([sys.stdin], [], [], 0)[0]:
            return had_text
        typed = os.read(sys.stdin.fileno(), 1 << 16)
        if not typed or _CTRL_C in typed:
            raise Leaving
        had_text = had_text or bool(typed.strip(b"\r\n"))
