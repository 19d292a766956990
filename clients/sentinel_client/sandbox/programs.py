"""What must be readable for programs to run: the system, Sentinel's commands and the Claw's interpreter."""

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import sentinel
import sentinel_client

_SYSTEM = ("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_NAME_SERVERS = "/etc/resolv.conf"  # often a link into /run


def commands_folder() -> Path:
    return Path(sys.argv[0]).absolute().parent


def needed_to_run(command: str) -> Iterator[Path]:
    yield from map(Path, (*_SYSTEM, _NAME_SERVERS, sys.executable))
    yield from (commands_folder() / name for name in ("sentinel", "sentinel-approve"))
    # Of an editable install only the packages, not the checkout around them.
    yield from (Path(package.__path__[0]) for package in (sentinel, sentinel_client))
    yield from (Path(entry) for entry in sys.path if entry.endswith(("/site-packages", "/dist-packages")))
    for prefix in (sys.prefix, sys.base_prefix):
        yield from _python_at(Path(prefix))

    found = shutil.which(command)
    # A version manager's shim cannot work without the manager, so the next program of that name on PATH runs.
    if found and os.path.isfile(found) and Path(found).parent.name != "shims":
        program = Path(found).absolute()
        yield program
        for spelling in (program, program.resolve()):
            yield from _python_at(spelling.parent.parent)


def _python_at(prefix: Path) -> Iterator[Path]:
    """Never the whole prefix, which may be ~/.local or a project."""
    if os.path.exists(prefix / "pyvenv.cfg") or any(prefix.glob("lib*/python3*/os.py")):
        yield from (prefix / name for name in ("bin", "lib", "lib64", "pyvenv.cfg"))
