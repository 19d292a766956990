"""What the audit trail keeps of everything that an irreversible operation destroys."""

import base64
import os
from collections.abc import Iterator, Sequence
from typing import Any

from sentinel.engine.seals import sha256
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.work import Work
from sentinel.policy.settings import Audit
from sentinel.store.records import Record


def evidence(record: Record, requests: Sequence[Request[Any]], work: Work, limits: Audit) -> Iterator[dict[str, Any]]:
    effects = record.approved_effects
    for index in record.outcome.having("pending"):
        request, effect = requests[index], effects[index]
        if request.irreversible:
            about = {"index": index, "path": effect.path}
            if request.by_claw:
                yield about | {
                    name: text for name, text in request.fields.items() if name.startswith(("content", "edits"))
                }
            elif effect.verb == "purge":
                yield {**about, "size": effect.displaced_bytes}
            elif effect.verb == "edit":
                yield {**about, "passages": [edit["old"] for edit in request.fields["edits"]]}

    room = limits.plan_bytes
    for index, path, node in work.doomed:
        entry = {"index": index, "path": path, "kind": node.kind, "mode": f"{node.permissions:03o}"}
        if node.kind == "link":
            entry["target"] = os.fsdecode(node.link_text())
        elif node.kind == "file":
            entry |= {"size": node.size, "sha256": sha256(node)}
            if node.size <= min(limits.file_bytes, room):
                room -= node.size
                entry |= as_json(node.content())
        yield entry


def as_json(content: bytes) -> dict[str, str]:
    try:
        return {"content": content.decode()}
    except UnicodeDecodeError:
        return {"content_base64": base64.b64encode(content).decode()}
