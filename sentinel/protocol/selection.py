"""Which operations a person means: by group, number, range, name of a set, or glob."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence

from wcmatch import glob

from sentinel.protocol.messages import Operation
from sentinel.protocol.text import escape

RANGES = re.compile(r"[0-9]{1,40}(-[0-9]{1,40})?(,[0-9]{1,40}(-[0-9]{1,40})?)*,?")


class BadSelection(Exception):
    """Its message is for the person."""


def select(text: str, operations: Sequence[Operation], named: Mapping[str, Collection[int]]) -> set[int]:
    """A term that matches nothing is a mistake, lest a typo leave in what was to be skipped."""
    try:
        terms = shlex.split(text)
    except ValueError as error:
        raise BadSelection(f"{error}.") from None
    chosen: set[int] = set()
    for term in terms:
        if term in named:
            found = named[term]
        elif RANGES.fullmatch(term):
            found = numbered(term, len(operations))
        else:
            found = matching(term, operations)
        if not found:
            raise BadSelection(f"Nothing matches {escape(term)}.")
        chosen.update(found)
    return chosen


def numbered(ranges: str, total: int) -> set[int]:
    found: set[int] = set()
    for each in ranges.rstrip(",").split(","):
        ends = [int(end) for end in each.split("-")]
        if max(ends) >= total:
            raise BadSelection(f"There is no operation {max(ends)}; they run from 0 to {total - 1}.")
        found.update(range(min(ends), max(ends) + 1))
    return found


def matching(pattern: str, operations: Sequence[Operation]) -> set[int]:
    """As in .gitignore, a pattern may match at any depth unless it is absolute, and a folder takes what is in it.

    Brackets are common in names, so they stand for themselves if that matches something.
    """
    literal = _globbed(pattern.replace("[", "[[]"), operations) if "[" in pattern else None
    return literal or _globbed(pattern, operations)


def _globbed(pattern: str, operations: Sequence[Operation]) -> set[int]:
    if pattern == "~" or pattern.startswith("~/"):
        pattern = glob.escape(os.path.realpath(os.path.expanduser("~"))) + pattern[1:]
    pattern = (pattern if pattern.startswith("/") else f"**/{pattern.removeprefix('./')}").strip("/")
    matcher = glob.compile([pattern, f"{pattern}/**"], flags=glob.GLOBSTAR | glob.DOTGLOB)
    return {
        operation["index"]
        for operation in operations
        if any(matcher.match(path.lstrip("/")) for path in (operation["path"], operation.get("destination")) if path)
    }
