"""`content_file`: the client reads the file and sends its bytes ahead of the plan, so the daemon opens no path."""

import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sentinel.protocol.errors import InvalidParams
from sentinel.protocol.holes import data_ranges
from sentinel.protocol.text import show_path

_CHUNK = 1 << 20


class Upload(NamedTuple):
    target: int
    path: str
    length: int  # of the file
    mtime_ns: int
    ranges: list[tuple[int, int]]  # the start and end of each part that is not a hole

    @property
    def size(self) -> int:
        """Of what is sent."""
        return sum(end - start for start, end in self.ranges)

    def holes(self) -> list[list[int]]:
        ends, starts = [0, *(end for _, end in self.ranges)], [*(start for start, _ in self.ranges), self.length]
        return [[end, start - end] for end, start in zip(ends, starts, strict=True) if end < start]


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
                    continue
                targets[index] = {**target, "content_upload": len(uploads) - 1}
                del targets[index][name]
                if holes := uploads[-1].holes():
                    targets[index]["holes"] = holes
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
        ranges = [(0, info.st_size)]
        if stat.S_ISREG(info.st_mode) and info.st_blocks * 512 < info.st_size:
            with open(path, "rb", buffering=0) as file:
                ranges = list(data_ranges(file.fileno(), 0, info.st_size))
    except OSError as error:
        raise ValueError(f"{show_path(path)}: {error.strerror}") from None
    if not stat.S_ISREG(info.st_mode):
        raise ValueError(f"{show_path(path)} is not a regular file")
    return Upload(index, path, info.st_size, info.st_mtime_ns, ranges)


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
