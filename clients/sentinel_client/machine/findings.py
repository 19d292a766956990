"""What a check of `sentinel doctor` says."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warn", "FAIL"]  # works; works, but promises less; cannot work
    fact: str
    remedy: str = ""
