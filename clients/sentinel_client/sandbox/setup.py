"""What a sandbox is asked for, and what it reports when its command has ended."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sentinel.protocol.plan import NetworkReport


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    claw_id: str
    shown: Sequence[str] = ()  # the command as the person gave it, if `argv` has more
    readable: Sequence[str] = ()  # --read
    hide: Sequence[str] = ()  # --hide
    network: bool = False  # --network
    allow: Sequence[str] = ()  # --allow
    ports: Sequence[int] = ()  # --port
    long_lived: bool = False  # a named draft's, which has a proxy even with no host yet, for `draft allow`
    variables: Mapping[str, str | None] = field(default_factory=dict)  # set on top of the usual ones; None unsets
    files: Mapping[Path, Path] = field(default_factory=dict)  # each place shows that file, read-only


@dataclass(frozen=True)
class Storage:
    """Where a drafted command's writes go. All paths are resolved."""

    name: str  # the draft's
    folder: Path  # the draft's. It has `upper`, the layer of every overlay, and `tmp`, the private $TMPDIR.
    overlaid: Sequence[Path]  # drafted behind an overlay, like the home, /tmp and /var/tmp, which always are
    copies: Mapping[Path, Path]  # each drafted folder that has a private copy, and that copy
    lasting: bool  # /tmp and the home's dot-entries are the Claw's own
    folders: Sequence[Path] = ()  # all that were asked for, also those that lie inside another


@dataclass(frozen=True)
class Ending:
    code: int  # as a shell would give it
    still_running: Sequence[str] = ()  # the names of the jobs that outlived the command, and were ended
    half_written: Sequence[str] = ()  # what those had open for writing
    network: NetworkReport = field(default_factory=NetworkReport)
