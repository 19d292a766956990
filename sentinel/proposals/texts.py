"""Which of the texts that a plan writes are kept. A later diff or merge needs them once the files have changed."""

import os
from collections.abc import Sequence
from typing import Any

from sentinel.engine.execute.steps import Exchange, Place, Rewrite, Truncate
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.work import Build, Work
from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.messages import LARGEST_TEXT, MOST_TEXT_A_PLAN
from sentinel.review.folds import CACHE
from sentinel.store.content import Text
from sentinel.store.packs import Pack


def written_texts(work: Work, requests: Sequence[Request[Any]], pack: Pack) -> list[Text]:
    """Returns the texts to keep, once they are staged. Those that the pack lacks are durably added to it."""
    builds, room = list[Build](), MOST_TEXT_A_PLAN
    encrypted = {stage.root for stage in work.stages if is_encrypted(stage.root)}
    if encrypted and is_encrypted(os.path.dirname(pack.path)):
        encrypted.clear()
    for build in sorted(work.builds, key=lambda build: isinstance(build.step, Place)):  # new files matter least
        node, step = build.node, build.step
        written = node.kind == "file" and not node.length and not isinstance(step, Truncate | Rewrite)
        if build.volume.root in encrypted:  # its text must not outlast the plan in a store that is not encrypted
            continue
        if isinstance(step, Place) and CACHE.search(step.path):  # nobody reads or merges a package that was installed
            continue
        if written and 0 < node.size <= min(LARGEST_TEXT, room) and not requests[step.op].irreversible:
            builds.append(build)
            room -= node.size

    held = [each if (each := build.node.tail.extent) and each.sha256 else None for build in builds]
    lacking = [build.node for build, extent in zip(builds, held, strict=True) if not extent]
    added = iter(pack.add(node.content() for node in lacking) if lacking else ())
    pack.make_durable()
    return [
        Text(pack.owner, step.op, step.path, volume.root, inode, extent or next(added))
        for (step, _, volume, *_), extent in zip(builds, held, strict=True)
        for inode in [step.inode if isinstance(step, Exchange | Place) else 0]
    ]
