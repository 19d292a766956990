"""Choosing which folders a command drafts, and where the draft of each is kept.

One command gets an overlay, which starts at once. A named draft gets a private copy, which can be synced while it
runs. Each stands in for the other where that cannot serve, as an overlay cannot hide what a pattern matches later.
"""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from sentinel.git import git_folders, work_tree
from sentinel.merge.entries import is_within
from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import show_path
from sentinel_client.drafts import files
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.copies import NotCopied, make_copy
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox import hiding, namespaces
from sentinel_client.sandbox.overlays import can_overlay


def folders_for(cwd: str, named: Collection[str]) -> list[str]:
    """Return the folders to draft: the current folder or its work tree, and those of --in. All are resolved."""
    if "/" in named or (cwd == "/" and not named):
        raise SentinelError("nothing was run: / cannot be drafted. Name with --in the folders that are to change.")
    folders = [str(work_tree(Path(cwd)) or cwd), *named]
    return [folder for folder in dict.fromkeys(folders) if folder != "/"]


def with_repositories(folders: Collection[str]) -> list[str]:
    """Add the git folders that lie outside the drafted folders, so that a commit can land."""
    found = [*folders, *(str(each) for folder in folders for each in git_folders(Path(folder)))]
    return [each for each in dict.fromkeys(found) if not any(is_within(each, other) for other in set(found) - {each})]


def add(draft: Draft, tops: Collection[str], *, wants_copy: bool) -> tuple[list[str], list[str]]:
    """Give a copy or an overlay to each folder that has neither.

    Returns the `.git` entries in the new copies, and remarks for the person.
    """
    record, git_entries, remarks = draft.record, list[str](), list[str]()
    _require_xattrs(draft)
    for top in tops:
        if any(is_within(top, other) for other in (*record.copies, *record.overlaid)):
            continue
        if is_encrypted(top) and not is_encrypted(draft.folder):
            raise SentinelError(
                f"nothing was run: {show_path(top)} is encrypted, and its draft would not be. "
                "Set STARLIGHT_HOME to an encrypted folder."
            )
        is_shared = any(is_within(place, top) for place in _shared_places(draft))
        has_overlay = is_shared or can_overlay(Path(top))
        needs_copy = not has_overlay or hiding.may_match_in(record.hide_patterns, top)
        if (wants_copy or needs_copy) and not is_shared and _may_be_copied(draft, top):
            try:
                git_entries += _copy(draft, top)
                continue
            except NotCopied as why:
                if not has_overlay:
                    raise SentinelError(
                        f"nothing was run: no overlay can be laid over {show_path(top)}, and it {why}. Name with "
                        "--in the folders that are to change, from a folder that has no mount inside it."
                    ) from None
                if wants_copy:
                    remarks.append(f"{show_path(top)} {why}, so it is not synced while a command runs.")
                if needs_copy:
                    remarks.append(f"{show_path(top)} {why}, so patterns hide only what matches there now.")
        record.overlaid.append(top)
    return git_entries, remarks


def _shared_places(draft: Draft) -> Iterator[str]:
    """Yield the places that stay behind an overlay. A folder that is or holds one is never copied."""
    yield from (os.path.realpath(place) for place in (Path.home(), "/tmp", "/var/tmp"))
    yield str(draft.folder)


def _may_be_copied(draft: Draft, top: str) -> bool:
    """Whether a folder exists, and the draft has nothing in it yet."""
    is_used = any(is_within(other, top) for other in (*draft.record.copies, *draft.record.overlaid))
    return os.path.isdir(top) and not is_used and not files.look_at(draft.upper + top)


def _copy(draft: Draft, top: str) -> list[str]:
    base = Base(draft)
    git_entries = make_copy(draft, base, top, set(draft.record.hidden))
    # A crash must not leave a copy that lacks files, which would pass for the draft's deletions.
    namespaces.sync_filesystem(draft.folder)
    base.save_with_record()
    return git_entries


def _require_xattrs(draft: Draft) -> None:
    """Refuse a filesystem without xattrs. An overlay would mount there, and not record that a folder was remade."""
    try:
        os.setxattr(draft.folder, "user.sentinel", b"")
    except OSError:
        raise SentinelError(f"nothing was run. {namespaces.overlay_problem(draft.folder)}") from None
