"""The browser's keys, and its life as a full-screen application."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from prompt_toolkit.application import Application, in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import DummyHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, ConditionalContainer, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput

from sentinel.protocol.selection import BadSelection
from sentinel_client.approver.browser.browser import Browser
from sentinel_client.approver.browser.screen import Screen
from sentinel_client.approver.choice import Choice, place_of
from sentinel_client.approver.context import Context

_FAR = 1 << 30
_SECONDS_FOR_A_SEQUENCE = 0.05  # after which Esc is taken for itself


async def browse(context: Context, choice: Choice) -> None:
    """Returns when the person leaves it, or the proposal is no longer pending."""
    with context.display.lent():
        await _Browsing(context, choice).run()


class _Browsing:
    def __init__(self, context: Context, choice: Choice) -> None:
        self._context = context
        self._browser = browser = Browser(context, choice)
        self._screen = screen = Screen(browser)
        self._question = ""
        self._take_answer: Callable[[str], None] = lambda answer: None
        self._line = Buffer(multiline=False, history=DummyHistory())
        self._search: asyncio.Task[None] | None = None
        self._asking = asking = Condition(lambda: bool(self._question))
        self._body = Window(FormattedTextControl(self._draw, focusable=True, show_cursor=False))
        line = Window(BufferControl(self._line, [BeforeInput(lambda: self._question, "bold")]), height=1)
        keys = Window(FormattedTextControl(lambda: [*screen.keys()]), height=1)
        self._app: Application[None] = Application(
            Layout(HSplit([self._body, ConditionalContainer(line, asking), ConditionalContainer(keys, ~asking)])),
            key_bindings=self._bindings(),
            full_screen=True,
            input=create_input(),
        )
        self._app.ttimeoutlen = self._app.timeoutlen = _SECONDS_FOR_A_SEQUENCE

    async def run(self) -> None:
        async def watch() -> None:
            await self._context.moved_on(self._browser.choice.proposal)
            self._leave()

        def begin() -> None:
            self._behind(self._browser.keep_reviewed(self._app.invalidate))
            self._behind(self._browser.keep_diff(self._app.invalidate))
            self._behind(watch())

        await self._app.run_async(begin, set_exception_handler=False, handle_sigint=False)

    def _draw(self) -> list[Any]:
        size = self._app.output.get_size()
        return self._screen.body(size.columns, size.rows - 1)

    def _behind(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        async def guarded() -> None:
            try:
                await work
            except BadSelection as mistake:
                self._browser.message = str(mistake)
            except Exception as error:
                self._leave(error)
            self._app.invalidate()

        task = self._app.create_background_task(guarded())
        task.add_done_callback(lambda _: work.close())  # if it was cancelled before it began
        return task

    def _leave(self, error: Exception | None = None) -> None:
        if self._app.is_done:
            return
        if error:
            self._app.exit(exception=error)
        else:
            self._app.exit()

    def _bindings(self) -> KeyBindings:
        browser, bindings = self._browser, KeyBindings()
        actions: dict[str, Callable[[], object]] = {
            "up k": lambda: browser.move(-1),
            "down j": lambda: browser.move(1),
            "pageup c-b": lambda: browser.move(-max(browser.height - 4, 2)),
            "pagedown c-f": lambda: browser.move(max(browser.height - 4, 2)),
            "home g": lambda: browser.move(-_FAR),
            "end G": lambda: browser.move(_FAR),
            "K c-u": lambda: browser.scroll_diff(-browser.height // 2),
            "J c-d": lambda: browser.scroll_diff(browser.height // 2),
            "[": lambda: browser.next_file(-1),
            "]": lambda: browser.next_file(1),
            "left h": browser.left,
            "right l": browser.right,
            "tab s-tab enter": browser.enter,
            "space": lambda: browser.toggle("skip"),
            "d": lambda: browser.toggle("drop"),
            "m": browser.toggle_mode,
            "s": browser.split,
            "a": browser.toggle_all,
            "e": lambda: self._behind(self._edit()),
            "r": browser.reset,
            "t": self._ask_for_note,
            "/": lambda: self._ask("/", "", self._find_anew),
            "n": lambda: self._find(1),
            "N": lambda: self._find(-1),
            "?": lambda: setattr(self._screen, "shows_keys", True),
            "escape": lambda: browser.left() if browser.in_diff else self._leave(),
            "q c-c": self._leave,
            "<any> <bracketed-paste> c-z": lambda: None,
        }
        for keys, action in actions.items():
            for key in keys.split():
                bindings.add(key, filter=~self._asking, eager=key == "escape")(self._handler(action))
        bindings.add("enter", filter=self._asking)(self._handler(lambda: self._end_question(self._line.text)))
        for key in ("escape", "c-c"):
            bindings.add(key, filter=self._asking, eager=True)(self._handler(lambda: self._end_question(None)))
        return bindings

    def _handler(self, action: Callable[[], object]) -> Callable[[KeyPressEvent], None]:
        def handle(_: KeyPressEvent) -> None:
            self._browser.message = ""
            if self._search:
                self._search.cancel()
            if self._screen.shows_keys:
                self._screen.shows_keys = False
                return
            try:
                action()
            except BadSelection as mistake:
                self._browser.message = str(mistake)

        return handle

    def _ask(self, question: str, text: str, take_answer: Callable[[str], None]) -> None:
        self._question, self._take_answer, self._line.text = question, take_answer, text
        self._line.cursor_position = len(text)
        self._app.layout.focus(self._line)

    def _end_question(self, answer: str | None) -> None:
        self._question = ""
        self._app.layout.focus(self._body)
        if answer is not None:
            self._take_answer(answer.strip())

    def _ask_for_note(self) -> None:
        browser, choice = self._browser, self._browser.choice
        indexes, pane = browser.tree.inside(browser.tree.current), browser.pane
        hunks = pane.change["hunks"] if pane and browser.in_diff else []
        line = place_of(hunks[pane.hunk]) if pane and len(hunks) > 1 else 0
        question = f"Note to the Claw{f', near line {line}' if line else ''}: "
        earlier = choice.notes.get(indexes[0], {}).get(line, "")
        self._ask(question, earlier, lambda text: choice.set_note(indexes, text, line))

    def _find_anew(self, text: str) -> None:
        self._browser.wanted = text.lower()
        self._find(1, from_here=True)

    def _find(self, direction: int, *, from_here: bool = False) -> None:
        if self._browser.wanted:
            self._search = self._behind(self._browser.search(direction, from_here=from_here))

    async def _edit(self) -> None:
        if not isinstance(index := self._browser.tree.current, int):
            raise BadSelection("Go to a file to edit it.")
        async with in_terminal():
            await self._browser.edit(index)
