"""What shows at each place of a sandbox. This only decides: view.py mounts it.

A layout is a table of parts. Each path shows what the nearest part at or above it shows. Under `try`:

    /                    READ_ONLY
    /home/me             DRAFTED
    /home/me/.ssh        CLOSED_FOLDER
    /home/me/.ssh/config READ_ONLY       (from --read)
    /mnt                 CLOSED_FOLDER

`run` has the same table, but it starts from an EMPTY root and has nothing DRAFTED.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from pathlib import Path

from sentinel.git.folders import git_folders, object_folders, read_text
from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import AREA_NAME, Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.mounts import Mount, mount_of, mount_table
from sentinel.protocol.text import show_path
from sentinel_client.sandbox import hiding, programs
from sentinel_client.sandbox.encrypted import encrypted_in
from sentinel_client.sandbox.masks import Mask
from sentinel_client.sandbox.setup import Command

ROOT = Path("/")
PROC, DEV, SYS = KERNEL_FOLDERS = Path("/proc"), Path("/dev"), Path("/sys")  # bubblewrap mounts these
PRIVATE_TMP = Path("/run/sentinel/tmp")
# An overlay would keep a removable disk from being unmounted, and would wait for a server that is away.
_DISK_FOLDERS = ("/mnt", "/media", "/run/media", "/snap", "/boot")
_REMOTE = ("autofs", "nfs", "cifs", "smb", "ceph", "afs", "fuse.")


class Kind(Enum):
    READ_ONLY = auto()  # the real file or folder
    DRAFTED = auto()  # the real folder; writes go to the draft's layer
    COPIED = auto()  # the draft's private copy of the real folder
    CLAWS_OWN = auto()  # the real folder; writes go to the Claw's own layer
    SCRATCH = auto()  # empty and writable, in memory
    TEMPORARY = auto()  # the draft's $TMPDIR
    EMPTY = auto()  # read-only, with nothing but the ways to the parts inside it
    CLOSED_FOLDER = auto()  # can be neither listed nor changed
    CLOSED_FILE = auto()  # can be neither read nor changed
    WRITE_ONLY = auto()  # a history, which a shell may add to in memory
    SOCKET = auto()  # the folder with the Claw's own socket
    SUPPLIED = auto()  # a file or folder of Sentinel's choosing, read-only


OVERLAID = (Kind.DRAFTED, Kind.CLAWS_OWN)
WRITABLE = (*OVERLAID, Kind.COPIED)
REAL = (Kind.READ_ONLY, *WRITABLE)
CLOSED = (Kind.CLOSED_FOLDER, Kind.CLOSED_FILE, Kind.WRITE_ONLY)


def hidden_paths(
    places: Locations, confinement: Confinement, command: Command, folders: Collection[Path] = ()
) -> set[Path]:
    """The resolved paths that are hidden from a command that drafts these folders. Some may not exist yet."""
    return Layout(places, confinement, command, folders).hidden_paths()


class Layout:
    """The parts of one sandbox, and the masks that hide names in its overlays.

    `drafted` has the resolved folders that were asked for, and is None under `run`. `copied` has those that the draft
    keeps as private copies. With `lasting`, /tmp and the home's dot-entries are the Claw's own.
    """

    def __init__(
        self,
        places: Locations,
        confinement: Confinement,
        command: Command,
        drafted: Collection[Path] | None,
        *,
        copied: Collection[Path] = (),
        lasting: bool = False,
    ) -> None:
        self.parts: dict[Path, Kind] = {}
        self.links: dict[Path, str] = {}  # those on the way to a part, with their text
        self.masks: dict[Path, Mask] = {}
        self.chosen = frozenset[Path]()  # what --hide and the settings hide
        self.optional = set[Path]()  # parts that are left out if they cannot be mounted
        self._hidden = set[Path]()
        self._shown_by_name = set[Path]()  # these would be hidden, had they not been named
        self.is_drafting = drafted is not None
        self.table = mount_table()
        self.cwd = _current_folder()
        self.home, self.tmp = self._follow(Path.home()), self._follow(Path("/tmp"))
        self.socket_folder = self._follow(places.private)

        readable = {self._follow(Path(path).absolute()) for path in command.readable}
        self.folders = self._roots(confinement, readable) if drafted is None else set(drafted)
        self.named = readable | self.folders
        own = {path for path in map(Path, confinement["hidden"]) if path.name == AREA_NAME or not path.is_symlink()}
        for path in self.named:
            _refuse_own(path, own)

        if drafted is None:
            self._lay_out_reading()
        else:
            self._lay_out_drafting(copied, lasting)
        self.remote = self._close_disks()
        self._hide(self._private(confinement, command, own), own)
        if self.is_drafting and not is_encrypted(places.drafts.resolve(), self.table):
            self._protect_encrypted()
        self._show_readable(readable)
        self._show_needed(command)
        self._drop_needless_parts()
        self._keep_work_trees()
        if self.kind_at(self.cwd) is Kind.CLOSED_FOLDER:
            raise SentinelError(
                f"nothing was run: the current folder is hidden with {show_path(str(self.part_at(self.cwd)))}"
            )
        self.supplied = {Path(os.path.realpath(place)): file for place, file in command.files.items()}
        self.parts |= dict.fromkeys(self.supplied, Kind.SUPPLIED)
        for place, source in self.supplied.items():
            if not os.path.lexists(place):  # the mask is its mount point, so none is made in the draft
                self.masks[place] = Mask.FOLDER if source.is_dir() else Mask.FILE

    def part_at(self, path: Path) -> Path:
        """The nearest part at or above a resolved path."""
        return next(each for each in _and_parents(path) if each in self.parts)

    def kind_at(self, path: Path) -> Kind:
        part = self.part_at(path)
        kind = self.parts[part]
        if kind is Kind.CLAWS_OWN and part == self.home != path and not path.relative_to(part).parts[0].startswith("."):
            return Kind.DRAFTED  # only the home's dot-entries are the Claw's own
        return kind

    def hidden_paths(self) -> set[Path]:
        """The paths that the Claw's socket must refuse.

        If something is shown inside a hidden folder, the folder's other entries are listed instead of the folder.
        """
        shown = {path for path, kind in self.parts.items() if kind in REAL}
        ways = {folder for path in shown for folder in path.parents}
        queue = [*self._hidden, PROC, *(path for path, kind in self.parts.items() if kind in CLOSED)]
        if self.parts[ROOT] is Kind.READ_ONLY:
            queue += [path for path, kind in self.parts.items() if kind is Kind.EMPTY]
        found = set()
        while queue:
            path = queue.pop()
            if path in shown:
                continue
            if path in ways:
                with suppress(OSError):
                    queue += path.iterdir()
            else:
                found.add(path)
        # A caller may look at each path, and one inside a closed network mount could make it wait for ever.
        closed_mounts = found & self.remote
        return {path for path in found if path in closed_mounts or not within(path, closed_mounts)}

    def _follow(self, path: Path) -> Path:
        """Resolve a path, and note each link on the way so that it leads to the same place inside."""
        for step in reversed(_and_parents(path)):
            if os.path.islink(step):
                link = Path(os.path.realpath(step.parent), step.name)
                if link not in self.links:
                    self.links[link] = os.readlink(link)
                    self._follow(link.parent / self.links[link])
        return Path(os.path.realpath(path))

    def _roots(self, confinement: Confinement, readable: Collection[Path]) -> set[Path]:
        """What `run` shows: the Claw's roots, and the repositories of those that are linked work trees."""
        roots = [str(self.cwd)] if confinement["roots"] is None else confinement["roots"]
        found = {self._follow(Path(root)) for root in roots if os.path.exists(root)}
        linked = [folder for folder in (*found, *readable) if os.path.isfile(folder / ".git")]
        return found.union(*map(git_folders, linked))

    def _lay_out_reading(self) -> None:
        self.parts = {self.tmp: Kind.SCRATCH, self.home: Kind.SCRATCH, ROOT: Kind.EMPTY, PRIVATE_TMP: Kind.SCRATCH}
        if within(self.home, self.named):
            self.parts[self.home] = Kind.READ_ONLY
        self.parts |= dict.fromkeys(self.named, Kind.READ_ONLY)

    def _lay_out_drafting(self, copied: Collection[Path], lasting: bool) -> None:
        self.parts = {ROOT: Kind.READ_ONLY, PRIVATE_TMP: Kind.TEMPORARY}
        for place in (self.home, self.tmp, self._follow(Path("/var/tmp"))):
            if place != ROOT and place.is_dir():
                is_own = lasting and place in (self.home, self.tmp) and not within(place, self.folders)
                self.parts[place] = Kind.CLAWS_OWN if is_own else Kind.DRAFTED
        for folder in sorted(self.folders):
            if folder in copied:
                self.parts[folder] = Kind.COPIED
            elif os.path.isdir(folder):
                self.parts[folder] = Kind.DRAFTED
            elif self.kind_at(folder) not in (Kind.DRAFTED, Kind.COPIED):
                holder = next(filter(os.path.isdir, folder.parents))
                if holder == ROOT:
                    raise SentinelError(f"nothing was run: make {show_path(str(folder))} first, as / is not drafted")
                self.parts[holder] = Kind.DRAFTED

    def _close_disks(self) -> set[Path]:
        """Close /mnt and its like, and each network or FUSE mount that was not asked for.

        Returns those mounts. Nothing may look at one, because its server might never answer.
        """
        for place in (Path("/run"), *KERNEL_FOLDERS):
            self.parts.setdefault(place, Kind.EMPTY)
        for folder in filter(os.path.isdir, _DISK_FOLDERS):
            self.parts.setdefault(self._follow(Path(folder)), Kind.CLOSED_FOLDER)
        folders = self.folders - {ROOT}
        if self.parts[ROOT] is Kind.READ_ONLY:
            folders -= {self.home, self.tmp}
        remote = set()
        for mount in self.table.values():
            place = Path(mount.point)
            is_wanted = mount.kind != "autofs" and within(place, folders)
            if _is_remote(mount) and place not in self.parts and not is_wanted and not within(place, KERNEL_FOLDERS):
                remote.add(place)
        self.parts |= dict.fromkeys(remote, Kind.CLOSED_FOLDER)
        return remote

    def _protect_encrypted(self) -> None:
        """Make encrypted places read-only, because the draft would keep what is written there in the clear."""
        places = {*self.parts, *map(Path, self.table)}
        overlaid = {place for place in places if self.kind_at(place) in OVERLAID and not within(place, self.masks)}
        overlaid.update(place for place, kind in self.parts.items() if kind in OVERLAID)
        found = {place for place in overlaid if is_encrypted(place, self.table)}
        found |= encrypted_in(frozenset(overlaid - found), frozenset({*places, *self.masks}))
        self.parts |= dict.fromkeys(found, Kind.READ_ONLY)

    def _private(self, confinement: Confinement, command: Command, own: set[Path]) -> dict[Path, Kind]:
        """Each path that is to be hidden, and what stands in for it if it is a file."""
        if both := hiding.resolved(command.hide) & self.named:
            raise SentinelError(f"nothing was run: {show_path(str(min(both)))} cannot be both shown and hidden")
        search = hiding.Search(
            hide=tuple(command.hide),
            patterns=tuple(confinement["hide"]),
            agents=(command.claw_id, os.path.basename(command.argv[0])),
            named=frozenset(self.named),
            others=frozenset([self.home] if self.is_drafting else []),
            skip=frozenset([*self.remote, self.socket_folder, *KERNEL_FOLDERS]),
        )
        private = hiding.find(search)
        for path in private.chosen:
            if path == ROOT or within(path, KERNEL_FOLDERS):
                raise SentinelError(f"nothing was run: {show_path(str(path))} cannot be hidden")
        self.chosen = private.chosen
        found = dict.fromkeys(private.histories, Kind.WRITE_ONLY)
        found |= dict.fromkeys(private.stores | private.chosen, Kind.CLOSED_FILE)
        self._shown_by_name = self.named.intersection(found)
        files = [path for path in (*found, *own) if path not in self.named and not self._is_closed_disk(path)]
        links = hiding.hard_links_to(
            (path for path in files if path.name != AREA_NAME), self.named | search.others, search.skip
        )
        found |= dict.fromkeys(links.difference(files), Kind.CLOSED_FILE)
        return {path: kind for path, kind in found.items() if path not in self.named}

    def _hide(self, private: Mapping[Path, Kind], own: Collection[Path]) -> None:
        """Mask each hidden name, which hides whatever is made there later too.

        A private path that exists also gets a closed part, so that using it fails. Sentinel's `own` only look absent.
        """
        for path in (*own, *self._areas()):
            self._hidden.update(self._every_path_of(path))
        self.masks = dict.fromkeys(self._hidden, Mask.ABSENT)
        for path, kind in private.items():
            for each in self._every_path_of(path):
                self._hidden.add(each)
                if self._is_closed_disk(each) or not os.path.exists(each):
                    self.masks[each] = Mask.ABSENT
                elif os.path.isdir(each):
                    self.masks[each], self.parts[each] = Mask.FOLDER, Kind.CLOSED_FOLDER
                else:
                    self.masks[each], self.parts[each] = Mask.FILE, kind
        for place in _desktop_folders():
            # A container may set $XDG_RUNTIME_DIR to /tmp or to the home, where writes must still be proposed.
            is_taken = place in self.parts or place in self.named or place in self.home.parents
            if os.path.isdir(place) and not is_taken and not within(place, KERNEL_FOLDERS):
                self._hidden.add(place)
                self.masks[place], self.parts[place] = Mask.FOLDER, Kind.SCRATCH
        self.masks[self.socket_folder], self.parts[self.socket_folder] = Mask.FOLDER, Kind.SOCKET

    def _areas(self) -> Iterator[Path]:
        """Where the daemon may yet make a `.sentinel-UID` folder: at the top of a mount, or above a target."""
        folders = {Path(mount.point) for mount in self.table.values() if not _is_remote(mount)}
        folders.update(each for path in (*self.folders, self.home) for each in (path, *path.parents))
        for folder in folders:
            if not within(folder, KERNEL_FOLDERS) and not self._is_closed_disk(folder) and os.access(folder, os.W_OK):
                yield folder / AREA_NAME

    def _is_closed_disk(self, path: Path) -> bool:
        return bool(self.remote) and within(path, self.remote) and self.kind_at(path) not in REAL

    def _every_path_of(self, path: Path) -> Iterator[Path]:
        """The path and its other spellings, where its filesystem is mounted at several places."""
        yield path
        holder = mount_of(str(path), self.table)
        for mount in self.table.values():
            if mount.device == holder.device and mount != holder:
                inner = Path(holder.root) / path.relative_to(holder.point)
                if inner.is_relative_to(mount.root):
                    other = Path(mount.point) / inner.relative_to(mount.root)
                    if mount_of(str(other), self.table) == mount and other not in self.named:
                        yield other

    def _show_readable(self, readable: set[Path]) -> None:
        """What would be hidden without --read becomes read-only. Anything else stays as writable as it is."""
        for path in sorted(readable):
            if self.kind_at(path) not in REAL or (path in self._shown_by_name and path not in self.folders):
                self.parts[path] = Kind.READ_ONLY

    def _show_needed(self, command: Command) -> None:
        """Show the programs and repositories that the command needs, even on a closed disk, but not in a store."""
        needed = list(programs.needed_to_run(command.argv[0]))
        self._repositories = {each for folder in (self.cwd, *self.folders) for each in git_folders(folder)}
        for repository in self._repositories:
            if self.kind_at(repository) in REAL:
                needed += [folder for folder in object_folders(repository) if folder.name == "objects"]
        on_path = []
        if self.is_drafting:
            needed.append(self.cwd)
            on_path = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
        hidden = {*self._hidden, PROC}
        for spelling in filter(os.path.exists, dict.fromkeys([*needed, *on_path])):
            path = self._follow(spelling)
            if self.kind_at(path) not in REAL and not within(path, hidden) and path != DEV:
                self.parts[path] = Kind.READ_ONLY
                if spelling not in needed:
                    self.optional.add(path)

    def _drop_needless_parts(self) -> None:
        """Leave out the parts that change nothing. Fewer mounts start sooner, and a rename works only within one."""
        for path, kind in sorted(self.parts.items())[1:]:
            del self.parts[path]
            above = self.kind_at(path)
            if kind is Kind.DRAFTED:
                is_needed = above not in (Kind.DRAFTED, Kind.COPIED)
            elif kind is Kind.READ_ONLY:
                is_needed = above is not Kind.READ_ONLY or within(path, self.masks)  # a mask covers the real one
            elif kind in CLOSED or path in self._hidden:
                is_needed = above in REAL or (self.parts[ROOT] is not Kind.EMPTY and above not in CLOSED)
            else:
                is_needed = kind is not Kind.EMPTY or above is not Kind.EMPTY or path in (PROC, DEV)
            if kind is Kind.WRITE_ONLY and above not in WRITABLE:
                kind = Kind.CLOSED_FILE
            if is_needed or kind is Kind.SOCKET:
                self.parts[path] = kind

    def _keep_work_trees(self) -> None:
        """Give a closed `.git` file to each linked work tree that is not shown.

        `git worktree prune` and `git gc` would otherwise take it for deleted, and unregister it.
        """
        for repository in self._repositories:
            for record in repository.glob("worktrees/*/gitdir"):
                pointer = Path(os.path.normpath(record.parent / read_text(record).strip().replace("\0", "")))
                if pointer.name != ".git":
                    continue
                if not self._is_closed_disk(pointer):
                    if not os.path.lexists(pointer):
                        continue
                    pointer = self._follow(pointer)
                if self.kind_at(pointer) in (Kind.CLOSED_FOLDER, Kind.EMPTY, Kind.SCRATCH):
                    self.parts.setdefault(pointer, Kind.CLOSED_FILE)


def within(path: Path, folders: Collection[Path]) -> bool:
    """Whether the path is one of the folders, or lies in one."""
    return any(each in folders for each in _and_parents(path))


@cache  # pathlib is slow, and a layout asks about the same paths many times
def _and_parents(path: Path) -> tuple[Path, ...]:
    return path, *path.parents


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise SentinelError("nothing was run: the current folder no longer exists") from None


def _is_remote(mount: Mount) -> bool:
    return f"{mount.kind}.".startswith(_REMOTE)


def _desktop_folders() -> list[Path]:
    """Folders in which a desktop keeps its sockets. The command gets empty ones, for servers of its own."""
    tmux = f"{os.environ.get('TMUX_TMPDIR', '/tmp')}/tmux-{os.getuid()}"
    places = ["/tmp/.X11-unix", "/tmp/.ICE-unix", tmux, os.environ.get("XDG_RUNTIME_DIR")]
    return [Path(os.path.realpath(place)) for place in places if place and os.path.isabs(place)]


def _refuse_own(path: Path, own: Collection[Path]) -> None:
    is_special = os.path.exists(path) and not (path.is_dir() or path.is_file())
    if AREA_NAME in path.parts or within(path, {*own, PROC}) or path == DEV or is_special:
        raise SentinelError(f"{show_path(str(path))} cannot be exposed to a confined Claw")
