"""File names as briefings and diffs show them. A name that could pass for Sentinel's own words is put in quotes."""

import re

from sentinel.protocol.text import clip, quoted, shorten_home

_PLAIN_NAME = re.compile(r"[\w./~+@%=:-]*[\w/~]")


def name(text: str) -> str:
    return quoted(clip(text, 120), _PLAIN_NAME)


def path(resolved: str, *, folder: bool = False) -> str:
    shown = shorten_home(resolved)
    return name(shown.rstrip("/") + "/" if folder else shown)
