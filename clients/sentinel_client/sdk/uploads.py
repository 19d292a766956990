"""`content_file`: the client reads the file and sends its bytes ahead of the plan, so the daemon opens no path."""

import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sentinel.protocol.errors import InvalidParams
from sentinel.protocol.holes import data_ranges
from sentinel.protocol.keys import lower_keys
from sentinel.protocol.text import show_path

_CHUNK = 1 << 20


class Upload(NamedTuple):
    target: int
    path: str
    length: int  # of the file
    mtime_ns: int
    ranges: list[tuple[int, int]]  # the start and end of each part that is not a hole
    size: int  # of those parts together, which is what is sent

    def holes(self) -> list[list[int]]:
        ends, starts = [0, *(end for _, end in self.ranges)], [*(start for start, _ in self.ranges), self.length]
        return [[end, start - end] for end, start in zip(ends, starts, strict=True) if end < start]


def prepare(params: Mapping[str, Any]) -> tuple[Mapping[str, Any], list[Upload]]:
    """Add to a call's plan what only the client knows. Returns the new params, and the files to send first.

    The plan gets this process's umask, and each `content_file` is replaced by the number of its upload. A malformed
    plan is left for the daemon to refuse.
    """
    if not (plan := _in_lower_case(params.get("plan"))):
        return params, []
    plan.setdefault("umask", _own_umask())
    uploads = _take_files(plan) if isinstance(plan.get("targets"), list) else []
    return {**params, "plan": plan}, uploads


def _in_lower_case(table: object) -> dict[str, Any]:
    """Returns a copy, which is empty if the table is malformed."""
    if isinstance(table, dict):
        try:
            return lower_keys(table)
        except (ValueError, AttributeError):
            pass
    return {}


def _own_umask() -> str:
    """os.umask can only tell it by changing it, which another thread would feel."""
    with open("/proc/self/status", "rb") as status:
        return next(line.split()[1].decode() for line in status if line.startswith(b"Umask:"))


def _take_files(plan: dict[str, Any]) -> list[Upload]:
    targets = plan["targets"] = list(plan["targets"])
    names = set().union(*(target for target in targets if isinstance(target, dict)))
    if not any(str(name).lower() == "content_file" for name in names):
        return []
    uploads, problems = list[Upload](), {}
    for index, target in enumerate(map(_in_lower_case, targets)):
        if (file := target.pop("content_file", None)) is None:
            continue
        try:
            upload = _measure(index, file, plan.get("cwd"))
        except ValueError as error:
            problems[index] = f"content_file: {error}"
            continue
        target["content_upload"] = len(uploads)
        if upload.size < upload.length:
            target["holes"] = upload.holes()
        targets[index] = target
        uploads.append(upload)
    if problems:
        raise InvalidParams.about(problems)
    return uploads


def _measure(index: int, given: object, cwd: object) -> Upload:
    if not isinstance(given, str | os.PathLike):
        raise ValueError("must be a path")
    path = os.path.expanduser(given)
    if isinstance(cwd, str) and not path.startswith("/"):
        path = os.path.join(os.path.expanduser(cwd), path)
    try:
        info = os.stat(path)
        ranges = [(0, info.st_size)]
        if stat.S_ISREG(info.st_mode) and info.st_blocks * 512 < info.st_size:
            with open(path, "rb", buffering=0) as file:
                ranges = list(data_ranges(file.fileno(), 0, info.st_size))
    except OSError as error:
        raise ValueError(f"{show_path(path)}: {error.strerror}") from None
    if not stat.S_ISREG(info.st_mode):
        raise ValueError(f"{show_path(path)} is not a regular file")
    return Upload(index, path, info.st_size, info.st_mtime_ns, ranges, sum(end - start for start, end in ranges))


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
    """Yield a file's data. Raises InvalidParams if it changes meanwhile, since half old and half new must not land."""
    try:
        file, left = os.open(upload.path, os.O_RDONLY | os.O_NONBLOCK), upload.size
        try:
            for start, end in upload.ranges:
                while start < end and (chunk := os.pread(file, min(end - start, _CHUNK), start)):
                    start, left = start + len(chunk), left - len(chunk)
                    yield chunk
            grown = os.pread(file, 1, upload.length)  # files in /proc have more than their size says
            info = os.fstat(file)
            if not (left or grown) and (info.st_size, info.st_mtime_ns) == (upload.length, upload.mtime_ns):
                return
        finally:
            os.close(file)
        cause = "It changed while it was being sent"
    except OSError as error:
        cause = str(error.strerror)
    raise InvalidParams.about({upload.target: f"content_file: {show_path(upload.path)}: {cause}"})
