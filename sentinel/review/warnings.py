"""What deserves a second look before a confirmation."""

import re
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from sentinel.engine.simulate.cautions import dangles, links_inside
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.review import quoting

_MOST_ENTRIES_SEARCHED = 2000  # for links, in all the folders that a plan moves: a move must not cost a walk

_ACCESS = "can grant access"
_SHELL = "is run when a shell or session starts"
_UNIT = "is read by systemd, which runs code"
_GIT = "can make git run code"
_LATER = "can run code later"

_FOLDERS = {
    **dict.fromkeys([".ssh", ".gnupg", ".aws", ".kube", "sudoers.d"], _ACCESS),
    **dict.fromkeys([".config/fish", "profile.d", ".bashrc.d", "environment.d", ".config/autostart"], _SHELL),
    **dict.fromkeys([".config/systemd", "share/systemd", "etc/systemd", "lib/systemd"], _UNIT),
    **dict.fromkeys([".git/hooks", ".git/config", ".config/git", ".githooks", ".husky"], _GIT),
    **dict.fromkeys([".local/bin", "share/applications", "cron.d", "spool/cron", ".github/workflows"], _LATER),
}
_NAMES = {
    **dict.fromkeys(["authorized_keys", ".netrc", ".git-credentials", "sudoers", ".ssh", ".gnupg"], _ACCESS),
    **dict.fromkeys([".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile"], _SHELL),
    **dict.fromkeys([".zshrc", ".zshenv", ".zprofile", ".zlogin", ".cshrc", ".tcshrc", ".kshrc"], _SHELL),
    **dict.fromkeys([".xinitrc", ".xprofile", ".xsession", ".xsessionrc", ".pam_environment"], _SHELL),
    **dict.fromkeys([".gitconfig", ".git"], _GIT),
    **dict.fromkeys([".envrc", ".vimrc", "crontab", ".config"], _LATER),
}
_FOLDER_ENDS = {folder.rpartition("/")[2] for folder in _FOLDERS}
_DEEPER_IN_GIT = re.compile(
    r"/\.git/(?:(?:modules|worktrees)/.+/)?(?:hooks/.+|config|config\.worktree|commondir)\Z", re.DOTALL
)
_ANY_FOLDER = re.compile(f"/({'|'.join(map(re.escape, _FOLDERS))})/")


def warnings(requests: Sequence[Request[Any]], effects: Mapping[int, Effect]) -> list[str]:
    found: dict[str, list[str]] = defaultdict(list)
    for index, effect in effects.items():
        if not requests[index].by_claw and effect.verb != "purge":
            for reason, path in dict(_reasons(effect, requests[index].fields["path"])).items():
                found[reason].append(path)
    return [
        f"{quoting.path(paths[0])}{f' (and {len(paths) - 1:,} more)' if len(paths) > 1 else ''} {reason}"
        for reason, paths in found.items()
    ]


def mark_dangling(simulation: Simulation) -> None:
    """At the end of a plan, since what a link points to may be moved along with it."""
    tree, room = simulation.script.tree, _MOST_ENTRIES_SEARCHED
    for index, effect in simulation.effects.items():
        if not (destination := effect.destination):
            continue
        if effect.kind == "link" and dangles(tree, destination):
            simulation.effects[index] = effect._replace(cautions=[*effect.cautions, "dangles"])
        elif effect.kind == "folder" and room > 0 and (node := tree.resolve(destination).node) and node.origin:
            suffixes = list(islice(links_inside(node.origin), room))
            room -= len(suffixes) + 10
            if any(dangles(tree, destination + suffix) for suffix in suffixes if suffix):
                simulation.effects[index] = effect._replace(cautions=[*effect.cautions, "holds dangling"])


def _reasons(effect: Effect, as_sent: str) -> Iterator[tuple[str, str]]:
    # The path as sent counts too: ~/.bashrc is often a link to a file of another name.
    for path in dict.fromkeys((as_sent, effect.path, effect.destination or effect.path)):
        folder, _, name = path.rpartition("/")
        if name.endswith(".sample") and folder.endswith("/hooks"):  # `git init` makes these, and git never runs them
            continue
        in_git = "/.git/" in path and _DEEPER_IN_GIT.search(path) and _GIT
        if reason := _NAMES.get(name) or in_git or _folder_reason(path if name in _FOLDER_ENDS else folder):
            yield reason, effect.path if path == as_sent else path
    if "dangles" in effect.cautions:
        yield "is a link that will dangle: from its new place it leads nowhere", effect.destination or effect.path
    if "holds dangling" in effect.cautions:
        yield "holds a link that will dangle: from its new place it leads nowhere", effect.destination or effect.path
    if effect.repository:
        yield "is or holds a repository, which is deleted with its history", effect.path
    if effect.mode and effect.verb != "move" and not effect.exists:
        if effect.mode & (stat.S_ISUID | stat.S_ISGID):
            yield "gets a setuid or setgid mode", effect.destination or effect.path
        if effect.mode & stat.S_IWOTH:
            yield "gets a world-writable mode", effect.destination or effect.path


@lru_cache(maxsize=1024)
def _folder_reason(folder: str) -> str | None:
    found = _ANY_FOLDER.search(f"{folder}/")
    return _FOLDERS[found[1]] if found else None
