"""Abstract Unix sockets belong to the network, not to a folder, so `--network` would open the desktop's to a command.

Landlock closes them from its ABI 6 (Linux 6.12). On an older kernel, `--network` is refused while one of them listens.
"""

import os
import re
import struct
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import escape
from sentinel_client.sandbox.namespaces import system_call

LANDLOCK_NEEDED = 6
_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_ASK_VERSION = _SCOPE_ABSTRACT_SOCKETS = 1
# A line of /proc/net/unix. The flag 0x10000 means that the socket listens.
_DESKTOP = re.compile(r"^\S+ \S+ \S+ 00010000 \S+ \S+ +\S+ (@\S*(?:\.X11-unix/|\.ICE-unix/|/dbus-)\S*)$", re.MULTILINE)


def landlock_version() -> int:
    try:
        return system_call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def close() -> None:
    """Keep this process and its children from those that were made outside. They stay free to mount."""
    if landlock_version() >= LANDLOCK_NEEDED:
        handled = struct.pack("=QQQ", 0, 0, _SCOPE_ABSTRACT_SOCKETS)
        ruleset = system_call(_CREATE_RULESET, handled, len(handled), 0)
        system_call(_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)


def refuse_open_desktop(landlock: int, sockets: Path = Path("/proc/net/unix")) -> None:
    if landlock < LANDLOCK_NEEDED and (found := _DESKTOP.search(sockets.read_text(errors="replace"))):
        raise SentinelError(
            f"nothing was run: on this kernel, --network would open your desktop's socket {escape(found[1])} to the "
            "command, which could then read your screen and type for you. Name the hosts that it needs with --allow "
            "instead, or use Linux 6.12 or later with Landlock."
        )
