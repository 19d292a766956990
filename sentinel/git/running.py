"""Running git's plumbing inside bubblewrap.

It has no network and none of your variables. It reads the system and the folders that it is given, and writes only to
one scratch folder. A link that a command plants in its draft therefore leads nowhere.

A hardened daemon may be unable to make a namespace. It never opens a draft, and a scratch repository has no config or
hooks to run, so there git runs without bubblewrap. Git that reads a draft never does.
"""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from sentinel.protocol.text import clip

_SYSTEM = ("/usr", "/bin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store", "/etc/ld.so.cache")
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_COMMITTER_NAME": "Sentinel",
    "GIT_COMMITTER_EMAIL": "sentinel@localhost",
}


class GitError(Exception):
    """Git could not do it. The message may quote a repository, so it is escaped wherever it is shown."""


class NoGit(GitError):
    """Git is not installed, or cannot be confined although it must be."""


def run(
    arguments: Sequence[str],
    *,
    readable: Iterable[Path] = (),
    writable: Path | None = None,
    cwd: Path = Path("/"),
    variables: Mapping[str, str | None] | None = None,
    stdin: bytes = b"",
    codes: Collection[int] = (0,),
    seconds: float = 900,
    reads_a_draft: bool = False,
) -> bytes:
    """Returns git's output, if it exits with one of `codes`. Each folder is seen at its own path."""
    if not (git := shutil.which("git")):
        raise NoGit("git is not installed")
    program = Path(git).resolve()
    environment = {name: value for name, value in {**_VARIABLES, **(variables or {})}.items() if value is not None}
    if _is_apart(program):  # without /proc, the loader cannot find a library relative to its program
        environment["LD_LIBRARY_PATH"] = str(program.parent.parent / "lib")

    def start(*wrapper: str) -> tuple[int, bytes, str]:
        command = [*wrapper, str(program), *arguments]
        try:
            done = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, env=environment, timeout=seconds)
        except subprocess.TimeoutExpired:
            raise GitError("git took too long") from None
        except (OSError, ValueError) as error:
            raise GitError(str(error)) from None
        return done.returncode, done.stdout, os.fsdecode(done.stderr).strip()

    code, output, complaint = 1, b"", "bwrap: it is not installed"
    if bubblewrap := shutil.which("bwrap"):
        code, output, complaint = start(bubblewrap, *_confinement([*_installation(program), *readable], writable, cwd))
    if code and complaint.startswith("bwrap: "):  # a later line may be a name that git quotes
        if reads_a_draft:
            raise NoGit(complaint)
        code, output, complaint = start()
    if code not in codes:
        raise GitError(clip(complaint.rpartition("\n")[2], 200).removeprefix("fatal: ") or f"git exited with {code}")
    return output


def _confinement(readable: Iterable[Path], writable: Path | None, cwd: Path) -> Iterator[str]:
    yield from ("--unshare-all", "--die-with-parent", "--new-session")
    for device in ("/dev/null", "/dev/urandom"):
        yield from ("--dev-bind", device, device)
    for path in dict.fromkeys(map(str, (*_SYSTEM, *sorted(readable)))):
        yield from ("--ro-bind-try", path, path)
    if writable:
        yield from ("--bind", str(writable), str(writable))
    yield from ("--chdir", str(cwd), "--")


def nul_ended(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\0" for word in words))


def split_at_nul(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _is_apart(program: Path) -> bool:
    return not any(program.is_relative_to(folder) for folder in _SYSTEM)


def _installation(program: Path) -> Iterator[Path]:
    """A git from conda or Homebrew has its libraries beside it."""
    if _is_apart(program):
        yield program
        yield program.parent.parent / "lib"
        if "Cellar" in program.parts:
            yield Path(*program.parts[: program.parts.index("Cellar")])
