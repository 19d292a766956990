"""Where git keeps the repository of a folder. This reads two small files, and never runs git."""

import os
from contextlib import suppress
from pathlib import Path


def repository_of(folder: Path) -> list[Path]:
    """The folders that git reads and writes for it, resolved. They may lie above it, or quite elsewhere."""
    for top in (folder, *folder.parents):
        pointer = top / ".git"
        if os.path.isdir(pointer):
            return [pointer.resolve()] if _is_repository(pointer) else []
        if os.path.isfile(pointer):
            return _pointed_to(pointer)
    return []


def _pointed_to(pointer: Path) -> list[Path]:
    """Whoever wrote the folder wrote the pointer, so it counts only if the repository points back."""
    with suppress(OSError, ValueError):
        own = _named_in(pointer, "gitdir: ")
        if os.path.exists(own / "commondir"):  # a linked worktree
            common = _named_in(own / "commondir")
            points_back = _named_in(own / "gitdir") == pointer.resolve() and own.parent == common / "worktrees"
            return [common] if points_back and _is_repository(common) else []
        outer = repository_of(pointer.parent.parent) if pointer.parent.name else []
        is_submodule = any(own.is_relative_to(above) for above in outer)
        return [own] if is_submodule and _is_repository(own) else []
    return []


def _named_in(file: Path, prefix: str = "") -> Path:
    with file.open("rb") as stream:
        return (file.parent / os.fsdecode(stream.readline(4096)).removeprefix(prefix).rstrip("\r\n")).resolve()


def _is_repository(folder: Path) -> bool:
    return os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects")
