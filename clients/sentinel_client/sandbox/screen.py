"""What a command may send to the real terminal, and the state that it has put the terminal in.

The command may draw, but not make the terminal act outside its window. Its modes are followed, so that they can be
switched off when the terminal is given back, and on again when the command gets it once more.
"""

import os
import re

_LONGEST_SEQUENCE, _MOST_REDRAWN = 1 << 16, 1 << 20
_MOST_MODES = 100

# Inside tmux, a program wraps a code that is meant for the terminal outside, and doubles each escape in it.
_WRAPPED = r"\x1bPtmux;((?:[^\x1b]|\x1b\x1b)*)"
_SEQUENCE = re.compile(
    rf"{_WRAPPED}\x1b\\|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[]PX^_k][^\x07\x18\x1a\x1b]*(?:\x07|\x1b\\)"
    r"|\x1b(?![]\[PX^_k])[ -/]*[0-~]|[\x05\x1b\x80-\x9f]"
)
_UNFINISHED = re.compile(rf"(?:{_WRAPPED}\x1b?|\x1b(?:\[[0-?]*[ -/]*|[]PX^_k][^\x07\x18\x1a\x1b]*\x1b?|[ -/]*))\Z")
_TEXT, _END = r"[^\x00-\x1f\x80-\x9f]*", r"(?:\x07|\x1b\\)"
# Notifications and progress. With the other numbered commands of OSC 9, some terminals run programs. With the other
# keys of OSC 99, kitty answers.
_NOTIFICATION = re.compile(
    r"\x1b\](?:9;4;|9;(?!\s*\d+(?:;|\x07|\x1b))|777;notify;"
    rf"|99;(?:(?:i=[\w-]*|d=[01]|p=title|p=body|a=focus)(?::|(?=;)))*;){_TEXT}{_END}"
)
# Also drawing, modes, titles, links, and questions whose answers are only numbers. So not the clipboard, the palette,
# the printer, or a question whose answer the command could have written.
_HARMLESS = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-hj-su-x]|\[(?:1[468]|2[23](?:;\d)*)t|[ -/]*[0-OQ-WY`-jn-~]"
    rf"|\](?:[0128];{_TEXT}|1[01];\?){_END})|{_NOTIFICATION.pattern}"
)
_WINDOW_NAME = re.compile(r"\x1bk[^\x00-\x1f\x80-\x9f]*\x1b\\")  # of tmux and screen
_MODE = re.compile(r"\x1b\[\?([\d;]+)([hl])")
_KITTY_KEYS = re.compile(r"\x1b\[([<=>])(\d{0,4})[\d;]*u")
# Other settings of which the last one holds: what sets each, and what takes it back.
_SETTINGS = {
    re.compile(r"\x1b\[>4(?:;\d*)?m"): "\x1b[>4m",  # xterm's key protocol
    re.compile(r"\x1b\[\d* q"): "\x1b[0 q",  # the cursor's shape
    re.compile(r"\x1b[=>]"): "\x1b>",  # the keypad
    re.compile(r"\x1b\]9;4;.*"): "\x1b]9;4;0\x07",  # a progress bar
}
_OTHER_SCREEN = {"47", "1047", "1049"}
_USUALLY_ON = {"2", "7", "8", "25"}
_NO_STATE = {"3", "6", "1048", "2026"}  # setting these again would clear the screen or move the cursor
# Plain visible text over the whole screen, and keys and the mouse as a shell expects them.
_RESET = "\x1b<\x1b7\x1b[r\x1b[?6;69l\x1b8\x1b[0m\x1b(B\x0f\x1b[4l\x1b[?7;25h"
_RESET += "\x1b>\x1b[?1;9;1000;1002;1003;1004;1006;2004;2026l"
_CLEAR = re.compile(r"\x1b\[H\x1b\[0?J|\x1b\[2J")
# What must not happen twice: questions, changes of mode, titles, notifications and the bell.
_NOT_DRAWING = re.compile(
    rf"{_WRAPPED}\x1b\\|\x1b\[[0-?]*[ -/]*[cnptux]|\x1b\[[?>][0-?]*[hlmq]|\x1b[]k][^\x07\x1b]*{_END}|\x07"
)


class Screen:
    def __init__(self) -> None:
        self.styled = False  # whether anything but plain text was sent
        self.alternate = False  # whether the command is on the screen that full-screen programs use
        self._in_multiplexer = os.environ.get("TERM", "").startswith(("screen", "tmux"))
        self._unfinished = ""
        self._modes: dict[str, str] = {}
        self._settings: dict[str, str] = {}
        self._kitty_keys: dict[bool, list[str]] = {False: [], True: []}  # each screen has a stack of its own
        self._drawn: str | None = ""  # the alternate screen since it was cleared, or else the last line

    def filter(self, text: str) -> str:
        """Returns what may be shown. A sequence that is cut off is kept for the next call."""
        text, self._unfinished = self._unfinished + text, ""
        if unfinished := _UNFINISHED.search(text, max(0, len(text) - _LONGEST_SEQUENCE)):
            text, self._unfinished = text[: unfinished.start()], unfinished[0]
        self.styled |= "\x0e" in text
        was_alternate = self.alternate
        text = _SEQUENCE.sub(self._checked, text)
        self._remember(text, was_alternate)
        return text

    def leave(self) -> str:
        """Return the codes that switch off all that the command has switched on."""
        if not self.styled:
            return ""
        parts = []
        if self.alternate:
            parts += [self._pop_kitty_keys(True), "\x1b[?1049l"]
        parts += [self._pop_kitty_keys(False), *self._settings]
        for mode, value in self._modes.items():
            usual = "h" if mode in _USUALLY_ON else "l"
            if value != usual:
                parts.append(f"\x1b[?{mode}{usual}")
        return "".join(parts) + _RESET

    def come_back(self) -> str:
        """Return the codes that switch it all on again, and that redraw what the command may not redraw itself."""
        parts = [*self._kitty_keys[False]]
        if self.alternate:
            parts += ["\x1b[?1049h\x1b[H\x1b[2J", *self._kitty_keys[True]]
        parts.append(_NOT_DRAWING.sub("", self._drawn or ""))
        parts += [f"\x1b[?{mode}{value}" for mode, value in self._modes.items()]
        return "".join([*parts, *self._settings.values()])

    def _pop_kitty_keys(self, alternate: bool) -> str:
        return "\x1b[<99u\x1b[=0u" if self._kitty_keys[alternate] else ""

    def _checked(self, found: re.Match[str]) -> str:
        sequence, wrapped = found[0], found[1]
        if wrapped is not None:
            is_harmless = self._in_multiplexer and _NOTIFICATION.fullmatch(wrapped.replace("\x1b\x1b", "\x1b"))
            return sequence if is_harmless else ""
        if not (_HARMLESS.fullmatch(sequence) or (self._in_multiplexer and _WINDOW_NAME.fullmatch(sequence))):
            return ""
        self.styled = True
        if sequence[-1] not in "mHK" or ">" in sequence:  # not the commonest drawing
            self._follow(sequence)
        return sequence

    def _follow(self, sequence: str) -> None:
        if change := _MODE.fullmatch(sequence):
            for mode in (each.lstrip("0") for each in change[1].split(";")):
                if mode in _OTHER_SCREEN:
                    self.alternate = change[2] == "h"
                elif mode not in _NO_STATE and (mode in self._modes or len(self._modes) < _MOST_MODES):
                    self._modes[mode] = change[2]
        elif keys := _KITTY_KEYS.fullmatch(sequence):
            stack = self._kitty_keys[self.alternate]
            if keys[1] != "<":
                stack[:] = [*stack[-_MOST_MODES:], sequence]
            else:
                for _ in range(int(keys[2] or 1)):
                    while stack and "=" in stack.pop():  # a change of the top entry goes with that entry
                        pass
        else:
            for pattern, undoing in _SETTINGS.items():
                if pattern.fullmatch(sequence):
                    self._settings[undoing] = sequence

    def _remember(self, text: str, was_alternate: bool) -> None:
        if not self.alternate:
            start = text.rfind("\n") + 1
        else:
            start = max((found.end() for found in _CLEAR.finditer(text)), default=0)
        if start or was_alternate != self.alternate:
            self._drawn = text[start:]
        elif self._drawn is not None:
            self._drawn = self._drawn + text if len(self._drawn) < _MOST_REDRAWN else None
