"""The user's systemd manager, and the units that Sentinel gives it."""

import os
import re
import subprocess
from importlib import resources
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape

SOCKET, SERVICE = UNITS = "sentinel.socket", "sentinel.service"
JOURNAL = f"journalctl --user -u {SERVICE}"
_LONGEST_SOCKET_PATH = 107
_NO_MANAGER = (
    "No systemd user manager answers. Run this in a login session of your own (not under su or sudo), "
    "or start the daemon without systemd: `sentinel serve`."
)


def render_units(places: Locations, program: str) -> dict[str, bytes]:
    """The shipped units, with this instance, this program and this umask in place of the default ones."""
    home = str(places.home)
    if not home.isprintable() or len(bytes(places.approver_socket)) > _LONGEST_SOCKET_PATH:
        raise SentinelError(
            f"systemd cannot listen at {escape(str(places.approver_socket))}: the path must be printable and at most "
            f"{_LONGEST_SOCKET_PATH} bytes long. Give --home a short link to the folder, or run `sentinel serve`."
        )
    # systemd refuses quotes and backslashes in a program's path, but not in arguments. ":" keeps "$" literal.
    start = " ".join(map(_word, ["/bin/sh", "-c", 'exec "$@"', "sentinel", program, "serve", "--home", home]))
    shipped = resources.files("sentinel_client.commands").joinpath("units")
    socket, service = (shipped.joinpath(unit).read_text() for unit in UNITS)
    return {
        SOCKET: socket.replace("%h/.starlight", home.replace("%", "%%")).encode(),
        SERVICE: re.sub(r"(?m)^ExecStart=.*", lambda _: f"ExecStart=:{start}\nUMask={umask()}", service).encode(),
    }


def _word(text: str) -> str:
    """One word of a command line, by systemd.syntax(7)."""
    if re.fullmatch(r"[\w/.-]+", text, re.ASCII):
        return text
    escaped = re.sub(rb"[^ -~]|['\\]", lambda found: b"\\x%02x" % found[0][0], os.fsencode(text))
    return f"'{escaped.decode().replace('%', '%%')}'"


def umask() -> str:
    """The umask of this process, in four octal digits as systemd writes it."""
    os.umask(mask := os.umask(0o077))
    return f"{mask:04o}"


def unit_folder() -> Path:
    """Where the manager reads the user's units. It has an environment of its own, so a shell's cannot tell."""
    listed = systemctl("show", "--property=UnitPath", "--value", advice=_NO_MANAGER)
    for quoted, plain in re.findall(r'"((?:\\.|[^"\\])*)"|(\S+)', listed):
        folder = Path(plain or re.sub(r"\\(.)", r"\1", quoted))
        if folder.name == "user.control":  # the first of these lies beside it, as systemd.unit(5) lists them
            return folder.with_name("user")
    raise SentinelError(f"the systemd user manager reads no folder of yours, only {escape(listed)}")


def installed(folder: Path) -> list[str]:
    return [unit for unit in UNITS if (folder / unit).exists()]


def show(unit: str, name: str) -> str:
    return systemctl("show", f"--property={name}", "--value", unit)


def systemctl(*arguments: str, advice: str = "") -> str:
    try:
        ended = subprocess.run(["systemctl", "--user", *arguments], capture_output=True)
    except OSError as error:
        cause = str(error.strerror)
    else:
        if ended.returncode == 0:
            return os.fsdecode(ended.stdout).strip()
        cause = escape(" ".join(os.fsdecode(ended.stderr).split()))
    raise SentinelError(f"`systemctl --user {arguments[0]}` failed: {cause}\n{advice}".rstrip())
