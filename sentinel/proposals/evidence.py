"""What goes into the audit trail, and what is kept out of it.

No purge reaches the trail. So it gets names, sizes and hashes, while briefings, command lines and the content of files
stay in the store. The one exception is a permanent delete, whose content is logged first unless it was encrypted.
"""

import base64
import hashlib
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from sentinel.engine.seals import sha256
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.work import Work
from sentinel.policy.gate import refuse_way_into_hidden
from sentinel.policy.settings import Audit
from sentinel.protocol import params
from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.errors import NotPermitted
from sentinel.protocol.text import clip, count, escape, listed, show_path
from sentinel.store.records import Caller, Record
from sentinel.store.store import Store

OTHER_ANSWER = "(another answer)"
_ANSWER_WORDS = re.compile(
    r"(\b(i|confirm|confirmed|cancel|delete|permanently|y|yes|n|no|nope|not|nothing|never|ok|okay|sure|deny|abort|"
    r"stop|approve|do|don't|it|this|please|thanks)\b|[\s.,!?\"])*",
    re.IGNORECASE,
)


def recordable(answer: str | None) -> str | None:
    """An answer as it may be kept. One that is not made of plain answer words may be a password, typed by mistake."""
    return answer if answer is None or _ANSWER_WORDS.fullmatch(answer) else OTHER_ANSWER


def note_submission(store: Store, record: Record, caller: Caller) -> None:
    """Inside the change that adds the proposal."""
    header, body = record.header, record.body
    actions = Counter(effect.verb for effect in body.effects).most_common()
    summary = f"{count(len(body.effects), 'change')} ({listed(actions, 12, _action_count)})"
    if header.get("path"):
        summary += f" at {show_path(header['path'])}"
    fields: dict[str, Any] = {"summary": summary, "briefing_sha256": _hash(body.summary)}
    if body.draft:
        fields["commands"] = [{"program": _program(line), "sha256": _hash(line)} for line in body.draft["commands"]]
    who = {"uid": caller.uid, "pid": caller.pid, "confined": header["confined"]}
    store.note("submission", header, operation_count=len(body.effects), digest=header["digest"], **fields, **who)


def note_network(store: Store, caller: Caller, use: params.AuditNetwork) -> None:
    with store.change(needs_log=False):  # it has happened already
        about = {"claw_id": use.claw_id, "operation_type": "network", "program": use.program}
        store.audit.add("network", **about, **dict(use.network), uid=caller.uid, pid=caller.pid)


def refuse_and_log_if_hidden(store: Store, caller: Caller, path: str, operation_type: str) -> None:
    try:
        refuse_way_into_hidden(path, caller.hidden)
    except NotPermitted as refusal:
        about = {"claw_id": caller.claw_id, "operation_type": operation_type, "uid": caller.uid, "pid": caller.pid}
        with store.change(needs_log=False):
            store.audit.add("refusal", **about, confined=True, message=refusal.message, problems=[])
        raise


def _action_count(counted: tuple[str, int]) -> str:
    return f"{counted[1]:,} {escape(clip(counted[0], 40))}"


def _program(command_line: str) -> str:
    """The name of the program that a command line runs, without any variables set in front of it."""
    words = shlex.shlex(command_line, posix=True)  # lazy, because a long line is clipped and may end inside quotes
    words.whitespace_split = True
    with suppress(ValueError):
        return next((os.path.basename(word)[:200] for word in words if "=" not in word), "")
    return ""


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def evidence(record: Record, requests: Sequence[Request[Any]], work: Work, limits: Audit) -> Iterator[dict[str, Any]]:
    """The trail's records of all that a plan's irreversible operations will destroy."""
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
                passages = [edit["old"] for edit in request.fields["edits"]]
                if is_encrypted(effect.path):
                    yield {**about, "encrypted": True, "sha256": _hash("".join(passages))}
                else:
                    yield {**about, "passages": passages}

    room = limits.plan_bytes
    is_in_encrypted = cache(is_encrypted)
    for index, path, node in work.to_destroy:
        entry = {"index": index, "path": path, "kind": node.kind, "mode": f"{node.permissions:03o}"}
        encrypted = node.kind != "folder" and is_in_encrypted(os.path.dirname(node.origin or path))
        if encrypted:
            entry["encrypted"] = True
        if node.kind == "link" and not encrypted:
            entry["target"] = os.fsdecode(node.link_text())
        elif node.kind == "file":
            entry |= {"size": node.size, "sha256": sha256(node)}
            if not encrypted and node.size <= min(limits.file_bytes, room):
                room -= node.size
                entry |= _as_json(node.content())
        yield entry


def _as_json(content: bytes) -> dict[str, str]:
    try:
        return {"content": content.decode()}
    except UnicodeDecodeError:
        return {"content_base64": base64.b64encode(content).decode()}
