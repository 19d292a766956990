"""A diff in the form that `git apply` takes.

A patch must carry every byte, and yet it may end up on a terminal. So content with control characters goes into a
binary patch, after its escaped diff as a comment. What git cannot apply is only a comment: an empty folder, a change
inside `.git`, and one outside the folder that the paths start from.
"""

import base64
import hashlib
import io
import os
import re
import zlib
from collections.abc import Iterator

from sentinel.merge import diff
from sentinel.merge.diff import FilePair, Side
from sentinel.merge.hunks import Hunk, compare

_LARGEST_CARRIED = 256 << 20  # a larger file is only named, and git then refuses the patch
_BYTES_A_LINE = 52
_LINE_LENGTHS = " ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_CONTROL = re.compile("[\0-\x08\x0b\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\udc80-\udc9f]|\r(?!\n)")
_PLAIN_PATH = re.compile(rb"[!#-\[\]-~]+")


def patch_lines(pair: FilePair, root: str) -> Iterator[str]:
    """Yields the lines for one entry, with paths from `root`. Encode them with `os.fsencode`."""
    old, new = (side if side and _can_apply(side, root) else None for side in (pair.old, pair.new))
    if (old, new) != (pair.old, pair.new):
        yield from _comment(pair)
    if old and new and old.kind == new.kind:
        yield from _entry(pair, root)
        return
    if old:
        yield from _entry(FilePair(old, None), root)
    if new:
        yield from _entry(FilePair(None, new), root)


def _can_apply(side: Side, root: str) -> bool:
    parts = os.path.relpath(side.path, root).lower().split("/")
    return side.kind in ("file", "link") and parts[0] != ".." and ".git" not in parts


def _comment(pair: FilePair) -> Iterator[str]:
    yield f"# diff {pair.shown}"
    yield from (f"# {line}" for line in diff.file_change(pair)["diff"].split("\n")[:-1])


def _entry(pair: FilePair, root: str) -> Iterator[str]:
    first, last = pair.sides[0], pair.sides[-1]
    old_name, new_name = _name(first, root, "a/"), _name(last, root, "b/")
    start = [f"diff --git {old_name} {new_name}", *_mode_lines(pair)]
    if pair.is_move:
        start += [f"rename from {_name(first, root)}", f"rename to {_name(last, root)}"]
    if not pair.same_content and any(side.size > _LARGEST_CARRIED or not side.read for side in pair.sides):
        yield from (*start, f"Binary files {old_name} and {new_name} differ")
        return
    old, new = (b"", b"") if pair.same_content else (diff.content(pair.old), diff.content(pair.new))
    if old == new:
        if len(start) > 1:
            yield from start
        return
    hunks = None if b"\0" in old or b"\0" in new else _hunks(old, new)
    if hunks is None or any(_CONTROL.search(os.fsdecode(b"".join(hunk.lines))) for hunk in hunks):
        yield from (*_comment(pair), *start, f"index {_blob_id(pair.old, old)}..{_blob_id(pair.new, new)}")
        yield from _binary(new)
        return
    yield from start
    yield f"--- {old_name if pair.old else '/dev/null'}"
    yield f"+++ {new_name if pair.new else '/dev/null'}"
    for header, hunk in zip(diff.hunk_headers(hunks), hunks, strict=True):
        yield header
        yield from diff.hunk_lines(hunk.lines)


def _mode_lines(pair: FilePair) -> list[str]:
    """To git, a link is a file with the mode 120000, and every new file needs a mode."""
    side = pair.sides[0]
    if pair.old and pair.new:
        return diff.mode_lines(pair) if side.kind == "file" else []
    if side.kind == "file" and side.mode is not None:
        return diff.mode_lines(pair)
    return [f"{'new' if pair.new else 'deleted'} file mode {120000 if side.kind == 'link' else 100644}"]


def _hunks(old: bytes, new: bytes) -> list[Hunk]:
    """Where the comparison would take long, one hunk replaces every line."""
    if hunks := compare(old, new):
        return hunks
    return [Hunk(0, 0, [mark + line for mark, text in ((b"-", old), (b"+", new)) for line in io.BytesIO(text)])]


def _name(side: Side, root: str, prefix: str = "") -> str:
    """Quoted as git does it: as a C string, with octal escapes."""
    path = os.fsencode(prefix + os.path.relpath(side.path, root))
    if _PLAIN_PATH.fullmatch(path):
        return path.decode()
    return '"' + re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%03o" % byte[0][0], path).decode() + '"'


def _blob_id(side: Side | None, content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest() if side else "0" * 40


def _binary(content: bytes) -> Iterator[str]:
    yield from ("GIT binary patch", f"literal {len(content)}")
    packed = zlib.compress(content)
    for at in range(0, len(packed), _BYTES_A_LINE):
        piece = packed[at : at + _BYTES_A_LINE]
        yield _LINE_LENGTHS[len(piece)] + base64.b85encode(piece, pad=True).decode()
    yield ""
