"""Removing what a confined command has left, which may be too deep or too closed for `shutil.rmtree`."""

import os
import subprocess
from pathlib import Path


def remove_tree(path: Path, *, wait: bool = True) -> None:
    """Remove a file, a link or a tree, whatever its depth and modes. Without `wait`, that goes on in the background."""
    if not os.path.lexists(path):
        return
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    script = 'rm -rf -- "$1" || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }'
    argv = ["/bin/sh", "-c", script if wait else f"({script}) &", "sh", str(path)]
    environment = {"PATH": f"{os.environ.get('PATH', '')}:{os.defpath}"}
    quiet = subprocess.DEVNULL
    subprocess.run(argv, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True, cwd="/", env=environment)
