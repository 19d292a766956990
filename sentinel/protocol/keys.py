"""The one way in which the letter case of a key is ignored: in plans, params and settings."""

from collections.abc import Mapping
from typing import TypeVar

from sentinel.protocol.text import clip, escape

T = TypeVar("T")


def lower_keys(table: Mapping[str, T]) -> dict[str, T]:
    """The same table with its keys in lower case. Raises ValueError if two keys differ only in that."""
    spellings: dict[str, str] = {}
    for key in table:
        first = spellings.setdefault(key.lower(), key)
        if first != key:
            both = " and ".join(escape(clip(each, 60)) for each in sorted([first, key]))
            raise ValueError(f"{both} differ only in letter case, so one key is given twice")
    return {lowered: table[key] for lowered, key in spellings.items()}
