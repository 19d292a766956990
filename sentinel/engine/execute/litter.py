"""Removing what a finished transaction no longer needs. This is the only code that destroys anything."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import structlog

from sentinel.engine.execute.areas import remove_if_empty, remove_if_unused
from sentinel.engine.execute.journal import BUILD_FOLDER, CURSOR, SLOT, Journal
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.steps import Append, SlotStep
from sentinel.engine.simulate.work import Work
from sentinel.engine.volumes import is_reachable

log = structlog.get_logger()


class Litter(NamedTuple):
    root: str  # of its volume
    folder: str  # a stage, which goes too if that leaves it empty
    names: list[str] | None  # None: every slot in it. Its cursor and build folders go in any case.
    seeds: list[str]  # empty folders that a crash may have left among the user's files


def of_staging(work: Work) -> list[Litter]:
    """Returns all that staging will make, which is litter unless the plan commits."""
    return [Litter(stage.root, stage.folder, None, _seeds(work, volume)) for volume, stage in enumerate(work.stages)]


def _seeds(work: Work, volume: int) -> list[str]:
    return [os.path.join(folder, work.detour_name) for folder, (on, _) in work.build_folders.items() if on == volume]


def after_rollback(journal: Journal) -> list[Litter]:
    return [Litter(stage.root, stage.folder, None, []) for stage in journal.stages]


def after_commit(
    journal: Journal, done: Collection[int], irreversible: Collection[int], stuck: Collection[int]
) -> list[Litter]:
    """The slots that undo has no use for, in this transaction's stages and in those that it drew on.

    The slots of an operation that is `stuck` halfway are spared: they may hold what someone else has written.
    """
    names: dict[tuple[str, str], list[str]] = {(stage.root, stage.folder): [] for stage in journal.stages}
    for step in journal.steps:
        if not isinstance(step, SlotStep) or (step.op in stuck and not isinstance(step, Append)):
            continue
        stage = journal.stages[step.volume]
        for slot in {step.slot, step.keeps or step.slot}:
            folder, _, name = slot.rpartition("/")
            listed = names.setdefault((stage.root, folder), [])
            if folder != stage.folder:  # an earlier transaction's, which only an append leaves spent
                spent = step.op in done and isinstance(step, Append)
            else:
                holds_displaced_data = step.op in done and slot == step.keeps
                spent = not holds_displaced_data or step.op in irreversible
            if spent:
                listed.append(name)
    return [Litter(root, folder, listed, []) for (root, folder), listed in names.items()]


def sweep(litter: Litter, kernel: Kernel, *, tidy_area: bool) -> bool:
    """Remove litter. Returns False if its disk is away. Only the thread that makes stages may pass `tidy_area`."""
    kernel.forget_folders()
    if not (kernel.lstat(litter.folder) or os.path.isdir(os.path.dirname(litter.folder)) or is_reachable(litter.root)):
        return False
    for seed in litter.seeds:
        remove_if_empty(seed, kernel)
    if kernel.lstat(litter.folder):
        listed = set(litter.names or ())
        for name in kernel.listdir(litter.folder):
            path = f"{litter.folder}/{name}"
            if CURSOR.fullmatch(name) or (SLOT.fullmatch(name) and (litter.names is None or name in listed)):
                _remove(path, kernel)
            elif not SLOT.fullmatch(name):
                if BUILD_FOLDER.fullmatch(name):  # it stood among the user's files for an instant
                    _remove(f"{path}/new", kernel)
                    remove_if_empty(path, kernel)
                if kernel.lstat(path):
                    log.warning("left someone's file where it is", path=path)
        remove_if_empty(litter.folder, kernel)
    if tidy_area:
        remove_if_unused(os.path.dirname(litter.folder), kernel)
    return True


def free_space(litter: Litter, kernel: Kernel) -> None:
    """Empty the slots of a stage that is wholly rolled back. Its cursor stays, to say so after a crash."""
    with suppress(OSError):
        for name in kernel.listdir(litter.folder):
            if SLOT.fullmatch(name):
                _remove(f"{litter.folder}/{name}", kernel)


def sync_sweep(litter: Litter, kernel: Kernel) -> None:
    """Make a sweep durable. Until then, a power cut may bring the litter back."""
    folder = os.path.dirname(litter.folder)
    kernel.forget_folders()
    kernel.syncfs(folder if kernel.lstat(folder) else os.path.dirname(folder))


def _remove(top: str, kernel: Kernel) -> None:
    found, folders = [top], []
    for path in found:
        if not (info := kernel.lstat(path)):
            continue
        if not stat.S_ISDIR(info.st_mode):
            kernel.unlink(path)
            continue
        if info.st_mode & 0o700 != 0o700:
            with suppress(PermissionError):
                kernel.chmod(path, 0o700)
        folders.append(path)
        found += [f"{path}/{name}" for name in kernel.listdir(path)]
    for folder in reversed(folders):
        kernel.rmdir(folder)
