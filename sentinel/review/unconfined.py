"""Which files are later run outside any sandbox, or grant access.

`TABLE` names them. A file also counts if a link at one of those names leads to it, if a shell's start-up file sources
it, if an agent's settings name it as a script, if git says that it takes settings or hooks from there, or if it lies
in a folder on PATH. For example, where `~/.bashrc` is a link to `~/dotfiles/rc`, a change to `~/dotfiles/rc` has the
warning of `~/.bashrc`.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sentinel.engine.errands import reach, unless_hung
from sentinel.engine.simulate.tree import Tree
from sentinel.git.config import code_paths
from sentinel.git.folders import common_folder, own_folder, read_text
from sentinel.merge.entries import ancestors

SHELL = "is run when a shell or session starts"
AGENT = "can make an agent run code"
GIT = "can make git run code"
COMMAND = "is a command on your PATH"
PYTHON = "is run when Python starts"

# Each name counts at any depth, and so does all that is inside a folder of that name.
TABLE = {
    "can grant access": """
        .ssh .gnupg .aws .kube sudoers sudoers.d authorized_keys .netrc .git-credentials
    """,
    SHELL: """
        .profile .bashrc .bashrc.d .bash_profile .bash_login .bash_logout .bash_aliases .bash_completion .zshrc .zshenv
        .zprofile .zlogin .zlogout .oh-my-zsh .cshrc .tcshrc .kshrc .config/fish .config/nushell share/bash-completion
        profile.d environment.d .pam_environment .config/autostart .xinitrc .xprofile .xsession .xsessionrc .tmux.conf
        .config/tmux .config/sway .config/i3 .config/hypr .config/plasma-workspace share/dbus-1 share/gnome-shell
    """,
    "is read by systemd, which runs code": """
        .config/systemd share/systemd etc/systemd lib/systemd
    """,
    GIT: """
        .git/hooks .git/config .git/config.worktree .git/commondir .gitconfig .config/git .githooks .husky
        .pre-commit-config.yaml lefthook.yml .lefthook.yml
    """,
    AGENT: """
        .mcp.json .claude.json .claude/settings.json .claude/settings.local.json .claude/hooks .claude/commands
        .claude/agents .claude/skills .claude/plugins .codex/config.toml .codex/hooks.json .codex/hooks .codex/rules
        .gemini/settings.json .gemini/.env .gemini/commands .gemini/extensions .gemini/hooks .gemini/policies
        .codex/.env .cursor/mcp.json .cursor/hooks.json
    """,
    "can make an editor run code": """
        .vscode/tasks.json .vscode/settings.json .vscode/launch.json .vscode/mcp.json .vscode/extensions
        .config/Code/User/settings.json .config/Code/User/tasks.json .devcontainer .devcontainer.json .zed/tasks.json
        .zed/settings.json .idea/workspace.xml .idea/runConfigurations .vimrc .exrc .vim .nvim.lua .config/nvim .emacs
        .emacs.d .config/emacs .dir-locals.el .config/Code/User/mcp.json .vscode-server .config/zed .config/helix
    """,
    "can make a package manager run code": """
        .npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs pip.conf .config/uv .cargo/config .cargo/config.toml .gradle/init.d
        .gradle/init.gradle .m2/settings.xml .mise.toml mise.toml .config/mise
    """,
    PYTHON: """
        sitecustomize.py usercustomize.py .pythonrc .pythonrc.py .pdbrc profile_default/startup
    """,
    "can run code later": """
        .local/bin .envrc .config/direnv .gdbinit share/applications crontab cron.d spool/cron .github/workflows
        .Rprofile .irbrc .psqlrc .sqliterc .lldbinit .mailcap .lessfilter .docker/config.json .docker/cli-plugins
    """,
}
_REASONS = {name: reason for reason, names in TABLE.items() for name in names.split()}
_LAST_PARTS = {name.rpartition("/")[2] for name in _REASONS}
_MOST_PARTS = max(name.count("/") for name in _REASONS) + 1
# The folders that hold such names. What is moved, copied or linked to one of them can bring those along.
_HOLDERS = {name.partition("/")[0]: reason for name, reason in _REASONS.items() if name[0] == "." and "/" in name}
_HOLDERS |= dict.fromkeys((".config", ".local"), "can run code later")
_IN_GIT_FOLDERS = ("config", "hooks")
_NESTED_GIT_FOLDER = re.compile(
    r"/\.git/(?:modules|worktrees)/.+/(?=hooks/|config\Z|config\.worktree\Z|commondir\Z)", re.DOTALL
)
_NAMES_OTHER_FILES = re.compile("hookspath|include|fsmonitor|templatedir", re.IGNORECASE)  # in a config of git's
_MOST_LINKS_SOUGHT = 500  # entries, inside each folder of the table
# How a file of the table names another that it runs. The path starts at the home, or else where that file counts.
_START = r"""(?P<home>(?:~|\$HOME|\$\{HOME\})"?/)?"""
_PROJECT = r"""(?:\$\{?\w+\}?\\?"?/)?"""  # such as $CLAUDE_PROJECT_DIR
_NAMED = {
    SHELL: re.compile(rf"""(?:^|[\s;&\\])(?:\.|source)\s+["']?{_START}(?P<path>[\w./+@-]+)"""),
    AGENT: re.compile(rf"""(?<![\w./-]){_START}{_PROJECT}(?P<path>[\w./-]{{1,200}}\.(?:sh|py|[cm]?js|ts|rb))\b"""),
}
_MOST_NAMED = 100  # files that are followed from one
_MOST_READ = 100_000  # bytes of each


class Unconfined:
    """Answers for one plan, by the links and settings that are on the disk now."""

    def __init__(self, paths: Collection[str], search_path: Iterable[str] = ()) -> None:
        """`paths` are all that the plan acts on. `search_path` adds folders to the daemon's own PATH."""
        self._planned = paths
        self._places: dict[str, str] = {}  # resolved paths that count, with all that is inside them
        self._command_folders: set[str] = set()
        self._folder_reasons: dict[str, str | None] = {"": None}
        self._tree: Tree | None = None
        home = os.path.expanduser("~")
        for folder in {*search_path, *os.get_exec_path(), f"{home}/bin"}:
            with unless_hung():
                self._add_command_folder(folder, home)
        self._add_link_targets(home)
        tops = _work_trees(paths)
        for top in tops:
            self._add_link_targets(top)
            with unless_hung():
                self._add_what_git_names(Path(top), home)
        if not tops:
            self._add_what_git_names(None, home)
        # A folder that is moved, copied or linked to one of these can bring such a file along.
        self._above_places = {above: reason for place, reason in self._places.items() for above in ancestors(place)}
        places = (*self._places, *self._above_places, *self._command_folders)
        self._last_parts = {".git", *_LAST_PARTS, *_HOLDERS, "site-packages", *map(os.path.basename, places)}
        self._plain_folders: dict[str, bool] = {}

    def is_plain(self, path: str) -> bool:
        """A quick test, which most paths pass. For those, `reason` is None."""
        folder, _, name = path.rpartition("/")
        if folder not in self._plain_folders:
            special = "/.git/" in path or folder in self._command_folders or folder.endswith("-packages")
            self._plain_folders[folder] = not (special or self._folder_reason(folder))
        return self._plain_folders[folder] and name not in self._last_parts

    def reason(self, path: str, *, brings_contents: bool = False) -> str | None:
        """Returns why a change at this path deserves a warning, if it does."""
        folder, _, name = path.rpartition("/")
        if name.endswith(".sample") and folder.endswith("/hooks"):  # `git init` makes these, and git never runs them
            return None
        if reason := self._folder_reason(folder) or self._own_reason(path):
            return reason
        if folder in self._command_folders:
            return COMMAND
        if name.endswith(".pth") and folder.endswith(("/site-packages", "/dist-packages")):
            return PYTHON
        if name == ".git" or ("/.git/" in path and _NESTED_GIT_FOLDER.search(path)):
            return GIT
        return self._holder_reason(path) if brings_contents else None

    def _own_reason(self, path: str) -> str | None:
        if reason := self._places.get(path):
            return reason
        if path.rpartition("/")[2] not in _LAST_PARTS:
            return None
        parts = path.rsplit("/", _MOST_PARTS)[1:]
        for start in range(len(parts)):
            if reason := _REASONS.get("/".join(parts[start:])):
                return reason
        if parts[-1] in _IN_GIT_FOLDERS and self._is_git_folder(path.rpartition("/")[0]):
            return GIT
        return None

    def _folder_reason(self, folder: str) -> str | None:
        unknown = []
        while folder not in self._folder_reasons:
            unknown.append(folder)
            folder = folder.rpartition("/")[0]
        reason = self._folder_reasons[folder]
        for folder in reversed(unknown):
            reason = self._folder_reasons[folder] = reason or self._own_reason(folder)
        return reason

    def _holder_reason(self, path: str) -> str | None:
        if path in self._command_folders:
            return "holds commands on your PATH"
        if reason := self._above_places.get(path):
            return reason
        return _HOLDERS.get(path.rpartition("/")[2]) or (PYTHON if path.endswith("/site-packages") else None)

    def _is_git_folder(self, folder: str) -> bool:
        """Under any name, as a bare repository has, and also if this plan makes it."""
        return f"{folder}/HEAD" in self._planned or _exists(f"{folder}/HEAD")

    def _add_command_folder(self, folder: str, home: str) -> None:
        if os.path.isabs(folder):
            reach(folder)
            self._command_folders.add(self._resolve(folder))
            if folder.startswith(f"{home}/"):
                self._add_links_inside(folder, COMMAND, deep=False)

    def _add_link_targets(self, base: str) -> None:
        """Adds where the table's names in the home, or at the top of a work tree, lead."""
        for name, reason in _REASONS.items():
            path = f"{base}/.local/{name}" if name.startswith("share/") else f"{base}/{name}"
            with unless_hung():
                self._add_place(path, reason)
                if reason in _NAMED and name != ".claude.json":  # which lists every file that was ever mentioned
                    self._add_what_it_runs(path, reason, base)

    def _add_what_it_runs(self, first: str, reason: str, base: str) -> None:
        found = [first]
        for file in islice(found, _MOST_NAMED if reason == SHELL else 1):
            for named in _NAMED[reason].finditer(_start_of(self._resolve(file))):
                start = os.path.expanduser("~") if named["home"] else base
                if (path := self._resolve(os.path.join(start, named["path"]))) not in found and not os.path.isdir(path):
                    self._places.setdefault(path, reason)
                    found.append(path)

    def _add_what_git_names(self, top: Path | None, home: str) -> None:
        """Git is slow to start, so it is asked only if one of its configs may name other files."""
        settings = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
        configs = [Path("/etc/gitconfig"), Path(home, ".gitconfig"), Path(settings, "git/config")]
        moved = [os.environ[name] for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM") if name in os.environ]
        if top and (own := own_folder(top)):
            configs += [common_folder(own) / "config", own / "config.worktree"]
        if moved or any(_NAMES_OTHER_FILES.search(read_text(config)) for config in configs):
            for path in map(str, code_paths(top)):
                self._places.setdefault(path, GIT)
                self._add_place(path, GIT)

    def _add_place(self, path: str, reason: str) -> None:
        resolved = self._resolve(path)
        if resolved != path:
            self._places[resolved] = reason
        self._add_links_inside(resolved, reason, deep=True)

    def _add_links_inside(self, folder: str, reason: str, *, deep: bool) -> None:
        for entry in islice(_entries(folder, deep), _MOST_LINKS_SOUGHT):
            if entry.is_symlink():
                self._places.setdefault(self._resolve(entry.path), reason)

    def _resolve(self, path: str) -> str:
        """The simulator's tree is used since it stops at a mount that hangs."""
        self._tree = self._tree or Tree()
        return self._tree.resolve(path, follow=True).path


def _entries(top: str, deep: bool) -> Iterator[os.DirEntry[str]]:
    folders = [top]
    for folder in folders:
        reach(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if deep and entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                yield entry


def _start_of(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(_MOST_READ))
    return ""


def _exists(path: str) -> bool:
    with unless_hung():
        reach(path)
        return os.path.lexists(path)
    return False


def _work_trees(paths: Iterable[str]) -> list[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return sorted(folder for folder in folders if _exists(f"{folder}/.git"))
