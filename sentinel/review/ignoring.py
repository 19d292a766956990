"""What git ignores, by the rules that are on the disk now. So a plan cannot bring its own."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_LARGEST_RULES = 1 << 18

Rules = list[tuple[str, "GitIgnoreSpec"]]  # each with its folder, the nearest first


class Ignored:
    def __init__(self) -> None:
        self._folders: dict[str, tuple[str | None, Rules]] = {"": (None, [])}

    def outermost(self, path: str, *, folder: bool) -> str | None:
        """The ignored folder that holds it, or itself if only it is ignored."""
        holder, rules = self._inside(path.rpartition("/")[0])
        if holder:
            return holder
        for top, spec in rules:
            if (verdict := spec.check_file(path[len(top) + 1 :] + "/" * folder).include) is not None:
                return path if verdict else None
        return None

    def holder(self, path: str) -> str | None:
        """The ignored folder that holds it."""
        return self._inside(path.rpartition("/")[0])[0]

    def _inside(self, folder: str) -> tuple[str | None, Rules]:
        unknown, above = [], folder
        while above not in self._folders:
            unknown.append(above)
            above = above.rpartition("/")[0]
        for each in reversed(unknown):
            if os.path.lexists(f"{each}/.git"):  # the rules from above end at a repository
                holder, rules = None, _read(each, ".git/info/exclude")
            else:
                holder, rules = self.outermost(each, folder=True), self._folders[each.rpartition("/")[0]][1]
            self._folders[each] = holder, [] if holder else _read(each, ".gitignore") + rules
        return self._folders[folder]


def _read(folder: str, name: str) -> Rules:
    with suppress(OSError, ValueError):
        with open(os.open(f"{folder}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            lines = (file.read(_LARGEST_RULES) or b"").decode("utf-8-sig", "surrogateescape").splitlines()
        from pathspec import GitIgnoreSpec

        return [(folder, GitIgnoreSpec.from_lines(lines))]
    return []
