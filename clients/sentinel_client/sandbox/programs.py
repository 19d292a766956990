"""What must be readable for programs to run: the system, Sentinel's commands and the Claw's interpreter."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import sentinel
import sentinel_client

_SYSTEM = ("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_NAME_SERVERS = "/etc/resolv.conf"  # often a link into /run
_MOST_INTERPRETERS = 4
_INCLUDE = re.compile(r"^[ \t]*include[ \t=]+(.+)", re.IGNORECASE | re.MULTILINE)


def commands_folder() -> Path:
    return Path(sys.argv[0]).absolute().parent


def needed_to_run(command: str) -> Iterator[Path]:
    """The files and folders without which the command could not start. Not all of them exist."""
    yield from map(Path, (*_SYSTEM, _NAME_SERVERS, sys.executable))
    yield from (commands_folder() / name for name in ("sentinel", "sentinel-approve"))
    # Of an editable install only the packages, not the checkout around them.
    yield from (Path(package.__path__[0]) for package in (sentinel, sentinel_client))
    yield from (Path(entry) for entry in sys.path if entry.endswith(("/site-packages", "/dist-packages")))
    for prefix in (sys.prefix, sys.base_prefix):
        yield from _python_at(Path(prefix))
    yield from _installation_of(command)


def _installation_of(command: str, depth: int = 0) -> Iterator[Path]:
    found = shutil.which(command)
    # A version manager's shim cannot work without the manager, so the next program of that name on PATH runs.
    if not (found and os.path.isfile(found)) or Path(found).parent.name == "shims":
        return
    program = Path(found).absolute()
    yield program
    for spelling in (program, program.resolve()):
        yield from _python_at(spelling.parent.parent)
    yield from _node_packages_of(program.resolve())
    if depth < _MOST_INTERPRETERS and (interpreter := _interpreter_of(program)):
        yield from _installation_of(interpreter, depth + 1)


def _interpreter_of(program: Path) -> str | None:
    with suppress(OSError), program.open("rb") as file:
        if (line := file.readline(256)).startswith(b"#!"):
            words = (word for word in os.fsdecode(line[2:]).split() if not re.search("/env$|^-|=|\0", word))
            return next(words, None)
    return None


def _node_packages_of(program: Path) -> Iterator[Path]:
    """The `node_modules` folders above a program, where it finds its dependencies. For Node itself, that of npm."""
    yield from (folder for folder in program.parents if folder.name == "node_modules")
    if program.name == "node" and os.path.isdir(packages := program.parent.parent / "lib/node_modules"):
        yield from (program.parent, packages)


def _python_at(prefix: Path) -> Iterator[Path]:
    """The folders of a Python that is installed at `prefix`, which itself may be ~/.local or a whole project."""
    if os.path.exists(prefix / "pyvenv.cfg") or any(prefix.glob("lib*/python3*/os.py")):
        yield from (prefix / name for name in ("bin", "lib", "lib64", "pyvenv.cfg", "ssl"))  # conda's certificates


def ssh_settings() -> set[Path]:
    """The files of root's that ssh's settings include, resolved.

    In a user namespace they look like nobody's, and ssh refuses them with "Bad owner". The sandbox shows copies.
    """
    found = set[Path]()
    queue = [Path("/etc/ssh/ssh_config"), Path.home() / ".ssh/config"]
    while queue:
        with suppress(OSError):
            file = queue.pop()
            if file.is_file() and (resolved := file.resolve()) not in found:
                lines = _INCLUDE.findall(file.read_text(errors="replace"))
                found.add(resolved)
                for word in " ".join(lines).replace('"', "").split():
                    queue += map(Path, glob.glob(os.path.join(file.parent, os.path.expanduser(word))))
    return {file for file in found if file.stat().st_uid == 0 != os.geteuid()}
