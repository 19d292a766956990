"""The key that takes the terminal back from a running command."""

import os
import re
from typing import NamedTuple

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import quoted

_VARIABLE, _DEFAULT = "SENTINEL_KEY", "ctrl-]"
_SPELLING = re.compile(r"(?:(?:ctrl|control|c)[-+]|\^)([a-z\\\]^_])")
_NEEDED = "chijm"  # Ctrl-C, and those that are Backspace, Tab and Enter
_CONTROL, _LOCKS = 4, 64 | 128  # bits of the modifiers, which a terminal sends with 1 added
_RELEASE = b"3"
# How kitty's protocol and xterm's modifyOtherKeys send a key. `base` is the key at that place of a US keyboard.
_ENCODED = (
    re.compile(
        rb"\x1b\[(?P<code>\d{1,7})(?::\d*(?::(?P<base>\d{1,7}))?)?;(?P<modifiers>\d{1,3})(?::(?P<event>\d))?(?:;[\d:]*)?u"
    ),
    re.compile(rb"\x1b\[27;(?P<modifiers>\d{1,3});(?P<code>\d{1,7})~"),
)


class Key(NamedTuple):
    character: str  # pressed with Ctrl

    def __str__(self) -> str:
        return f"Ctrl-{self.character.upper()}"

    def find(self, typed: bytes) -> int | None:
        """Return the offset of its first press in these bytes, under any keyboard protocol."""
        places = [typed.find(ord(self.character) & 0x1F)]
        for pattern in _ENCODED:
            places += [found.start() for found in pattern.finditer(typed) if self._is(found.groupdict())]
        return min((place for place in places if place >= 0), default=None)

    def _is(self, fields: dict[str, bytes]) -> bool:
        code = int(fields["code"])
        if code > 127 and fields.get("base"):
            code = int(fields["base"])
        modifiers = (int(fields["modifiers"]) - 1) & ~_LOCKS
        return code == ord(self.character) and modifiers == _CONTROL and fields.get("event") != _RELEASE


def parse_key(text: str | None = None) -> Key | None:
    """Read a key's name, such as "ctrl-g". Returns None for "off". Without a text, $SENTINEL_KEY names it."""
    text = text or os.environ.get(_VARIABLE) or _DEFAULT
    if text.strip().lower() in ("off", "none"):
        return None
    found = _SPELLING.fullmatch(text.strip().lower())
    if not found or found[1] in _NEEDED:
        raise SentinelError(
            f"{quoted(text)} cannot be the review key. Give ctrl- with a letter (not c, h, i, j or m) or one of "
            f"\\ ] ^ _, such as {_DEFAULT} or ctrl-g, or give off."
        )
    return Key(found[1])
