"""Bringing what you did in your repositories into the draft's."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sentinel.git import objects, snapshots, wording
from sentinel.git.carrying import Carrier
from sentinel.git.folders import is_repository, object_folders
from sentinel.git.running import GitError
from sentinel.git.scratch import checkouts
from sentinel.git.sides import Base, Side, is_unchanged
from sentinel.protocol.repositories import RepositoryReport
from sentinel.protocol.text import show_path
from sentinel_client.drafts.repositories.bases import Bases
from sentinel_client.drafts.repositories.layers import Layers
from sentinel_client.drafts.repositories.outcome import Outcome


@dataclass
class Synced(Outcome):
    steps: list[Callable[[], None]] = field(default_factory=list)

    def apply(self) -> None:
        """Write git's files into the draft, and advance the bases."""
        for step in self.steps:
            step()


def sync(bases: Bases, layers: Layers, *, is_running: bool) -> Synced:
    synced = Synced()
    for folder in bases.folders():
        if not (base := bases.load(folder)):
            continue
        try:
            if not layers.has_folder(folder):
                _keep_removed(synced, bases, folder)
            elif is_running and not layers.in_copy(folder):
                _require_unchanged(synced, layers, folder, base)
            elif not is_repository(folder):
                _remove(synced, bases, layers, folder, base)
            elif not (base.state or layers.has_written(folder)):  # yours shows through
                synced.own_gits_files(folder)
                synced.steps.append(
                    partial(bases.save, folder, replace(base, snapshot=snapshots.take(folder, logs=False)))
                )
            else:
                _merge(synced, bases, layers, folder, base, is_running)
        except (GitError, OSError) as error:
            synced.own_all(folder)
            synced.stay_out.add(str(folder))
            report = RepositoryReport(folder=str(folder), left_out=str(error))
            synced.remark(report, wording.not_synced(report))
    return synced


def _keep_removed(synced: Synced, bases: Bases, folder: Path) -> None:
    """The draft has deleted or moved it. Your new objects and refs must not appear there on their own."""
    if is_repository(folder):
        synced.own_all(folder)
        synced.stay_out.add(str(folder))
    else:
        synced.steps.append(partial(bases.forget, folder))


def _require_unchanged(synced: Synced, layers: Layers, folder: Path, base: Base) -> None:
    """A git folder behind a mounted overlay cannot be changed. Its work trees wait too, or they would be a mix."""
    tops = [base.top_of(folder, prefix) for prefix in checkouts(base.snapshot)]
    copied = [str(top) for top in tops if top and layers.in_copy(top)]
    if copied and not snapshots.take(folder, logs=False).is_like(base.snapshot):
        synced.stay_out.update(copied)
        raise GitError(f"it and its work tree wait until no command runs, unless you add --in {show_path(str(folder))}")


def _remove(synced: Synced, bases: Bases, layers: Layers, folder: Path, base: Base) -> None:
    draft = Side(layers.snapshot(folder, base.snapshot), [layers.objects(folder / "objects")])
    if not is_unchanged(base, draft):
        raise GitError("yours is gone, and the draft's may hold work")
    synced.take.add(str(folder))
    synced.steps.append(partial(bases.forget, folder))


def _merge(synced: Synced, bases: Bases, layers: Layers, folder: Path, base: Base, is_running: bool) -> None:
    yours, real_objects = Side.on_disk(folder), object_folders(folder)[0]
    own = layers.objects(real_objects)
    borrowed = yours.objects[1:] if layers.in_copy(real_objects) else yours.objects
    draft = Side(layers.snapshot(folder, base.snapshot, yours.snapshot), [own, *borrowed])
    why = synced.why_it_stays(base.top_of(folder, ""))
    if is_running and layers.has_lock(folder):
        why = "git is at work in the draft"
    room = tempfile.TemporaryDirectory(dir=bases.store)
    carrier = Carrier(folder, base, yours, draft, "sync", "yours", Path(room.name, "objects"), (), why)
    try:
        if carrier.has_work():
            objects.listing(own)  # git would wait for ever on a FIFO
        carried = carrier.carry()
    except BaseException:
        room.cleanup()
        raise
    synced.follow(folder, carried, layers.locate)
    synced.remark(carried.report, wording.not_synced(carried.report))
    if carried.next_base is base:
        room.cleanup()
        return

    def apply() -> None:
        with room:
            layers.add_objects(real_objects, carried.objects)
            layers.write(folder, draft.snapshot, carried.files, yours.snapshot)
        bases.save(folder, carried.next_base)

    synced.steps.append(apply)
