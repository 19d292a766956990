"""An entry's group, ACLs and extended attributes, as lines that a diff can compare.

Example: `group staff`, `ACL user:ada:rw-` and `user.origin = "camera"`.
"""

import grp
import os
import pwd
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sentinel.engine.nodes import Node
from sentinel.engine.simulate.effects import Request
from sentinel.engine.xattrs import acl_entries
from sentinel.protocol.fields import ACCESS_ACL, DEFAULT_ACL
from sentinel.protocol.text import quoted
from sentinel.review import quoting

_ACLS = {ACCESS_ACL: "ACL", DEFAULT_ACL: "default ACL"}
_TAGS = {1: "user", 2: "user", 4: "group", 8: "group", 16: "mask", 32: "other"}
_LOOK_UP: dict[int, Callable[[int], Any]] = {2: pwd.getpwuid, 8: grp.getgrgid}  # the tags that name someone


def attributes(node: Node, request: Request[Any]) -> Iterator[str]:
    """Yields only the kinds that the request sets."""
    if "group" in request.fields and node.wanted_group is not None:
        yield f"group {_name(grp.getgrgid, node.wanted_group)}"
    if "xattrs" not in request.fields:
        return
    for name, value in sorted(node.carried_xattrs().items()):
        if name not in _ACLS:
            yield f"{quoting.name(name)} = {quoted(os.fsdecode(value), None)}"
            continue
        for tag, bits, number in acl_entries(value):
            who = _name(_LOOK_UP[tag], number) if tag in _LOOK_UP else ""
            rights = "".join(letter if bits & bit else "-" for letter, bit in zip("rwx", (4, 2, 1), strict=True))
            yield f"{_ACLS[name]} {_TAGS[tag]}:{who}:{rights}"


@lru_cache(maxsize=256)
def _name(look_up: Callable[[int], Any], number: int) -> str:
    with suppress(KeyError):
        return quoting.name(look_up(number)[0])
    return str(number)
