"""`content_file`: the client reads the file and sends its bytes ahead of the plan, so the daemon opens no path."""

import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sentinel.protocol.errors import InvalidParams
from sentinel.protocol.text import show_path

_CHUNK = 1 << 20


class Upload(NamedTuple):
    target: int
    path: str
    size: int
    mtime_ns: int


def take_files(params: Mapping[str, Any]) -> tuple[Mapping[str, Any], list[Upload]]:
    """The params with an upload's number in place of each `content_file`, and the files to send."""
    plan = params.get("plan")
    names = {name.lower(): name for name in plan} if isinstance(plan, dict) else {}
    if not (plan and isinstance(targets := plan.get(names.get("targets")), list)):
        return params, []
    fields = set().union(*(target for target in targets if isinstance(target, dict)))
    if not (spellings := [name for name in fields if str(name).lower() == "content_file"]):
        return params, []

    targets, uploads, problems = list(targets), list[Upload](), {}
    for index, target in enumerate(targets):
        for name in spellings:
            if isinstance(target, dict) and target.get(name) is not None:
                try:
                    uploads.append(_measure(index, target[name], plan.get(names.get("cwd"))))
                except ValueError as error:
                    problems[index] = f"content_file: {error}"
                targets[index] = {**target, "content_upload": len(uploads) - 1}
                del targets[index][name]
    if problems:
        raise InvalidParams.about(problems)
    return {**params, "plan": {**plan, names["targets"]: targets}}, uploads


def _measure(index: int, given: object, cwd: object) -> Upload:
    if not isinstance(given, str | os.PathLike):
        raise ValueError("must be a path")
    folder = os.path.expanduser(cwd) if isinstance(cwd, str) else ""
    path = os.path.join(folder, os.path.expanduser(given))
    try:
        info = os.stat(path)
    except OSError as error:
        raise ValueError(f"{show_path(path)}: {error.strerror}") from None
    if not stat.S_ISREG(info.st_mode):
        raise ValueError(f"{show_path(path)} is not a regular file")
    return Upload(index, path, info.st_size, info.st_mtime_ns)


def chunks(uploads: list[Upload]) -> Iterator[bytes]:
    """All the files end to end, small ones gathered."""
    gathered = bytearray()
    for upload in uploads:
        for chunk in _read(upload):
            gathered += chunk
            if len(gathered) >= _CHUNK:
                yield bytes(gathered)
                gathered.clear()
    if gathered:
        yield bytes(gathered)


def _read(upload: Upload) -> Iterator[bytes]:
    """A file that is half old and half new must not become the plan's content."""
    try:
        file, left = os.open(upload.path, os.O_RDONLY | os.O_NONBLOCK), upload.size
        try:
            while 0 < len(chunk := os.read(file, min(left + 1, _CHUNK))) <= left:
                left -= len(chunk)
                yield chunk
            if not (left or chunk) and os.fstat(file).st_mtime_ns == upload.mtime_ns:
                return
        finally:
            os.close(file)
        cause = "It changed while it was being sent"
    except OSError as error:
        cause = str(error.strerror)
    raise InvalidParams.about({upload.target: f"content_file: {show_path(upload.path)}: {cause}"})
