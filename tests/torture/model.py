"""What a plan means, said naively: one target at a time, straight on a real tree."""

import os
import shutil
import subprocess
from base64 import b64decode
from pathlib import Path


class Refused(Exception):
    pass


def perform(target):
    action = target["action"]
    path = locate(target["path"], follow=action in ("write", "append", "edit", "chmod"))
    if action in ("move", "copy"):
        wanted = target["destination"]
        relocate(action, path, locate(wanted + path.name if wanted.endswith("/") else wanted), target["overwrite"])
    elif action == "delete":
        require(os.path.lexists(path))
        shutil.rmtree(path) if is_folder(path) else path.unlink()
    elif action == "chmod":
        require(path.exists())
        path.chmod(int(target["mode"], 8))
        set_xattrs(path, target.get("xattrs"))
    elif action == "touch":
        require(os.path.lexists(path))
        os.utime(path, follow_symlinks=False)
    elif action == "link":
        link(locate(target["source"]), path, target["overwrite"])
    elif action == "edit":
        require(path.is_file() and path.read_text().count(target["edits"][0]["old"]) == 1)
        rewrite(path, path.read_text().replace(*target["edits"][0].values()))
    elif action == "write" and path.is_file():
        rewrite(path, target["content"])
        set_xattrs(path, target.get("xattrs"))
    elif action == "append" and path.is_file():
        with path.open("a") as file:
            file.write(target["content"])
    elif not (action == "mkdir" and path.is_dir()):
        require(not os.path.lexists(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        if action == "symlink":
            path.symlink_to(target["target"])
        else:
            path.mkdir() if action == "mkdir" else path.write_text(target["content"])
            set_xattrs(path, target.get("xattrs"))


def locate(path, follow=False):
    folder, name = os.path.split(path)
    path = Path(os.path.realpath(path)) if follow else Path(os.path.realpath(folder), name)
    require(all(is_folder(parent) or not os.path.lexists(parent) for parent in path.parents))
    require(not (follow and path.is_symlink()))
    return path


def relocate(action, source, destination, overwrite):
    require(os.path.lexists(source) and not destination.is_relative_to(source))
    if os.path.lexists(destination):
        require(overwrite and not is_folder(destination))
        destination.unlink()
    destination.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["mv" if action == "move" else "cp", "-T", *["-a"] * (action == "copy"), source, destination], check=True
    )


def link(source, path, overwrite):
    require(source.is_file() and not source.is_symlink() and source != path)
    require(source.stat().st_dev == next(parent for parent in path.parents if parent.exists()).stat().st_dev)
    if os.path.lexists(path):
        require(overwrite and not is_folder(path))
        path.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    os.link(source, path)


def rewrite(path, text):
    mode, xattrs = path.stat().st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}
    path.unlink()
    path.write_text(text)
    path.chmod(mode)
    for name, value in xattrs.items():
        os.setxattr(path, name, value)


def set_xattrs(path, xattrs):
    if xattrs is not None:
        for name in os.listxattr(path):
            os.removexattr(path, name)
        for name, value in xattrs.items():
            os.setxattr(path, name, b64decode(value))


def is_folder(path):
    return path.is_dir() and not path.is_symlink()


def require(condition):
    if not condition:
        raise Refused
