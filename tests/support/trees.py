"""Making trees of files, and comparing them whole."""

import os
import stat
from pathlib import Path

from sentinel.protocol.locations import AREA_NAME


def plant(root, tree):
    """Make `{name: text or bytes}` under root. A name ending in "/" is a folder."""
    for name, content in tree.items():
        path = Path(root, name)
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def entries(root):
    for path in sorted(Path(root).iterdir()):
        if path.name != AREA_NAME:
            yield path
            if path.is_dir() and not path.is_symlink():
                yield from entries(path)


def read(root):
    """What `plant` would take to make this tree. A link reads as "-> target"."""
    tree = {}
    for path in entries(root):
        name = str(path.relative_to(root))
        if path.is_symlink():
            tree[name] = f"-> {os.readlink(path)}"
        elif not path.is_dir():
            tree[name] = path.read_bytes().decode(errors="surrogateescape")
        elif not any(path.iterdir()):
            tree[name + "/"] = None
    return tree


def portrait(root):
    """All that a rollback or an undo must bring back, hard links included."""
    found, first_names = {}, {}
    for path in entries(root):
        name, info = str(path.relative_to(root)), path.lstat()
        facts = found[name] = {"mode": oct(info.st_mode), "owner": (info.st_uid, info.st_gid)}
        if stat.S_ISLNK(info.st_mode):
            facts["target"] = os.readlink(path)
            continue
        facts["xattrs"] = {key: os.getxattr(path, key) for key in os.listxattr(path)}
        if stat.S_ISREG(info.st_mode):
            same_as = first_names.setdefault((info.st_dev, info.st_ino), name)
            facts.update(content=path.read_bytes(), mtime=info.st_mtime_ns, same_as=same_as)
    return found


def timeless(picture):
    """A portrait without its mtimes. An undo gives the present time to content that replaces other content."""
    return {name: {**facts, "mtime": None} for name, facts in picture.items()}
