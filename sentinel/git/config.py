"""What git's config says. `git config` follows the includes and runs nothing that it finds."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel.git import running
from sentinel.git.folders import common_folder, own_folder

_VARIABLES = ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_DEEPEST_INCLUDE = 10  # as in git


class Setting(NamedTuple):
    file: Path
    key: str  # in lower case, but for a subsection
    value: str


class Config(NamedTuple):
    settings: list[Setting]

    def last(self, key: str) -> str | None:
        return next((each.value for each in reversed(self.settings) if each.key == key), None)

    def includes(self) -> Iterator[Path]:
        """Also those that do not exist, and those whose condition does not hold today."""
        for file, key, value in self.settings:
            if key.startswith(("include.", "includeif.")) and key.endswith(".path") and value:
                yield file.parent / os.path.expanduser(value)


def of_work_tree(top: Path | None) -> Config:
    """The system's, your own and the repository's. With no work tree, the first two. Raises GitError."""
    own = own_folder(top) if top else None
    variables = {name: os.environ.get(name) for name in _VARIABLES}
    readable = {Path("/etc"), Path.home(), *(Path(value) for value in variables.values() if value and value[0] == "/")}
    if top and own:
        readable |= {top, own, common_folder(own)}
    variables |= {"HOME": str(Path.home()), "GIT_DIR": str(own or "/nonexistent")}
    for _ in range(_DEEPEST_INCLUDE):
        arguments = ("config", "--list", "--includes", "--show-origin", "-z")
        output = running.run(arguments, readable=readable - {Path("/")}, variables=variables, seconds=10)
        found = Config([*_settings(running.split_at_nul(output))])
        files = [Path(os.path.realpath(file)) for file in (*found.includes(), Path.home() / ".gitconfig")]
        if not (
            more := {file for file in files if os.path.isfile(file) and readable.isdisjoint([file, *file.parents])}
        ):
            break
        readable |= more
    return found


def code_paths(top: Path | None) -> set[Path]:
    """The files and folders through which git can be made to run code in this work tree. They need not exist.

    These are its config files with all that they include, and its folder of hooks. Each is given as git spells it, and
    resolved. With no work tree, those of your own config are given.
    """
    paths: list[Path] = []
    if top and (own := own_folder(top)):
        common = common_folder(own)
        paths += [common / "config", common / "hooks", own / "config.worktree"]
    with suppress(running.GitError):
        config = of_work_tree(top)
        paths += [*config.includes(), *(each.file for each in config.settings)]
        for key in ("core.hookspath", "init.templatedir", "core.fsmonitor"):
            value = os.path.expanduser(config.last(key) or "")
            if value and value not in ("true", "false") and (top or os.path.isabs(value)):
                paths.append(Path(top or "/", value))
    return {Path(spell(path)) for path in paths for spell in (os.path.normpath, os.path.realpath)}


def _settings(words: Sequence[str]) -> Iterator[Setting]:
    for origin, setting in zip(words[::2], words[1::2], strict=False):
        key, has_value, value = setting.partition("\n")
        yield Setting(Path(origin.removeprefix("file:")), key, value if has_value else "true")
