"""Telling the person, before a command runs, of a git folder that it will not be able to write to."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from sentinel.git.folders import common_folder, object_folders, own_folder, work_tree
from sentinel.merge.entries import is_within
from sentinel.protocol.text import show_path


def out_of_reach(tops: Collection[str], *, lasting: bool) -> Iterator[str]:
    """`tops` are the drafted folders. With `lasting`, /tmp and the home's dot-entries are the Claw's own.

    A separate git folder or linked objects are not drafted unasked: whoever wrote the work tree chose where they lead.
    """
    home = os.path.realpath(Path.home())
    drafted = [*tops, home] if lasting else [*tops, home, *map(os.path.realpath, ("/tmp", "/var/tmp"))]
    for top in filter(None, map(work_tree, map(Path, tops))):
        folder = common_folder(own_folder(top) or top)
        for place in map(str, (folder, object_folders(folder)[0])):
            is_claws = lasting and place.startswith(f"{home}/.") and not any(is_within(place, each) for each in tops)
            if is_claws or not any(is_within(place, each) for each in drafted):
                shown = show_path(place)
                yield f"No commit can land, as git keeps its files in {shown}, which is not drafted. Add --in {shown}"
                break
