"""Replacing passages in a file's text. Every other byte stays, and no refusal quotes the file."""

import codecs
import hashlib
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import islice, pairwise

from sentinel.engine.simulate.lookalikes import as_it_looks
from sentinel.protocol.actions import Passage
from sentinel.protocol.errors import Conflict

_LINE_END = re.compile(r"\r\n|\r|\n")
_ANY_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_WORD, _LONGEST_WORD = re.compile(r"\w*", re.ASCII), 100
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)  # UTF-32-LE's begins as the first
_NAME_THE_ENCODING = 'give its "encoding", such as "utf-16" or "cp1252"'


def replace_passages(data: bytes, passages: Sequence[Passage], encoding: str | None, shown: str) -> tuple[bytes, str]:
    """The new content, and a mark of what was replaced: the passages, with the words that they cut into."""
    codec, replaced = _without_bom_handling(encoding or "utf-8", data), hashlib.sha256()
    try:
        text = data.decode(codec, "surrogateescape")
        if encoding and data.startswith(_WIDE_BOMS) and not text.startswith("\ufeff") and b"\0" in data:
            raise UnicodeError  # its BOM says otherwise, and one letter can match half of a character
    except UnicodeError:
        raise Conflict(f"{shown} is not in the encoding {encoding}") from None
    for number, passage in enumerate(passages):
        old, new = (_canonical(each) for each in (passage["old"], passage["new"]))
        if len(spans := _occurrences(text, old)) != 1:
            what = f"occurs more than once in {shown}" if spans else f"does not occur in {shown}"
            raise Conflict(f'"old" of edit {number} {what}{"" if spans else _why_not(data, text, old, encoding)}')
        if not encoding and _would_mix_encodings(data, old, new):
            raise Conflict(f"{shown} is not UTF-8, so edit {number} would mix two encodings; {_NAME_THE_ENCODING}")
        start, end = spans[0]
        replaced.update(ascii(_words_around(text, start, end)).encode())
        start, end, new = _with_the_files_line_ends(text, start, end, old, new)
        try:
            before, gone, added = (
                part.encode(codec, "surrogateescape") for part in (text[:start], text[start:end], new)
            )
            data, text = data[: len(before)] + added + data[len(before) + len(gone) :], text[:start] + new + text[end:]
            if encoding and data.decode(codec, "surrogateescape") != text:
                raise UnicodeError
        except UnicodeError:
            raise Conflict(f'"new" of edit {number} has text that the encoding {encoding} cannot hold') from None
    return data, replaced.hexdigest()[:32]


def _without_bom_handling(encoding: str, data: bytes) -> str:
    """Returns a codec that treats a BOM as a character. The usual ones would drop it and write their own."""
    name = codecs.lookup(encoding).name
    if name in ("utf-16", "utf-32"):
        return f"{name}-be" if data.startswith("\ufeff".encode(f"{name}-be")) else f"{name}-le"
    return name.removesuffix("-sig")


def _canonical(text: str) -> str:
    """Turn escaped bytes that spell a character into that character."""
    return text.encode(errors="surrogateescape").decode(errors="surrogateescape")


def _occurrences(text: str, old: str) -> list[tuple[int, int]]:
    """Find up to two occurrences. The kind of line end counts only if that tells one occurrence from the others."""
    exact = list(islice(_overlapping(re.escape(old), text), 2)) if "\r" in old or "\r" in text else None
    if exact is None:
        first = text.find(old)
        return [(at, at + len(old)) for at in (first, text.find(old, first + 1)) if at >= 0]
    if len(exact) == 1:
        return exact
    return list(islice(_overlapping(_ANY_LINE_END.join(map(re.escape, _LINE_END.split(old))), text), 2)) or exact


def _overlapping(pattern: str, text: str) -> Iterator[tuple[int, int]]:
    search, at = re.compile(pattern).search, 0
    while found := search(text, at):
        yield found.span()
        at = found.start() + 1


def _with_the_files_line_ends(text: str, start: int, end: int, old: str, new: str) -> tuple[int, int, str]:
    """Fit the new text's line ends to the file. Returns the span to replace, and the text.

    Each line keeps its own end, and a new line takes its neighbour's. A passage that spells out a CR is left as it is.
    """
    spelled_out = text[start:end] == old and "\r" in old + new
    if spelled_out or "\r" not in text + new:
        return start, end, new
    if text[max(start - 1, 0) : start + 1] == "\r\n":  # the passage begins in the middle of a line end
        start -= 1
    following = _LINE_END.search(text, end)
    if following and following.start() == end and not old.endswith(("\r", "\n")):  # so that the last line is whole
        end, new = following.end(), new + "\n"
    earlier = _LINE_END.findall(text[max(text.rfind("\n", 0, start), text.rfind("\r", 0, start), 1) - 1 : start])
    ends = _LINE_END.findall(text[start:end])
    ends.append(following[0] if following and following.start() >= end and text[end - 1] not in "\r\n" else "")
    ends[-1] = ends[-1] or (["\n", *earlier, *ends[:-1]])[-1]
    *lines, last = after = _LINE_END.split(new)
    taken = _ends_for(after, _LINE_END.split(text[start:end]), ends)
    pieces = [text[max(start - 1, 0) : start], *map(str.__add__, lines, taken), last, text[end : end + 1]]
    joined = _join_keeping_lines(pieces)
    return start, end, joined[len(pieces[0]) : len(joined) - len(pieces[-1])]


def _ends_for(new_lines: list[str], old_lines: list[str], ends: list[str]) -> list[str]:
    if len(set(ends)) == 1:  # matching thousands of lines is slow
        return ends[:1] * len(new_lines)
    return [
        ends[min(first + step, past - 1) if past > first else max(first - 1, 0)]
        for _, first, past, new_first, new_past in SequenceMatcher(None, old_lines, new_lines).get_opcodes()
        for step in range(new_past - new_first)
    ]


def _join_keeping_lines(pieces: list[str]) -> str:
    """Join the pieces, keeping a lone CR and the LF of a following empty line from reading as one line end."""
    joined = []
    for left, right in pairwise(["", *filter(None, pieces)]):
        if left.endswith("\r") and right.startswith("\n"):
            joined.append("\n")
        joined.append(right)
    return "".join(joined)


def _words_around(text: str, start: int, end: int) -> tuple[str, str]:
    """Returns the words that a passage cuts into. So "size = 5" is stale once the file says "size = 50"."""
    before, after = text[max(start - _LONGEST_WORD, 0) : start + 1][::-1], text[end - 1 : end + _LONGEST_WORD]
    return _WORD.findall(before)[0], _WORD.findall(after)[0]


def _is_utf_8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _would_mix_encodings(data: bytes, old: str, new: str) -> bool:
    """Whether the edit would put UTF-8 into a file that has another encoding."""
    brings_utf_8 = any(not (each.isascii() or "\udc80" <= each <= "\udcff") for each in set(new)) and old.isascii()
    return (data.startswith(_WIDE_BOMS) and old.isprintable()) or (brings_utf_8 and not _is_utf_8(data))


def _why_not(data: bytes, text: str, old: str, encoding: str | None) -> str:
    if line := _line_but_for_whitespace(text, old):
        return f", but would at line {line} if not for whitespace, such as tabs or no-break spaces"
    if line := _line_but_for_whitespace(as_it_looks(text), as_it_looks(old)):
        return f", but would at line {line} if not for Unicode normalisation or invisible characters"
    if encoding:
        return f" when it is read as {encoding}"
    return f", which is not UTF-8; {_NAME_THE_ENCODING}" if b"\0" in data or not _is_utf_8(data) else ""


def _line_but_for_whitespace(text: str, old: str) -> int | None:
    wanted = "".join(old.split())
    if wanted and (at := "".join(text.split()).find(wanted)) >= 0:
        for number, line in enumerate(_LINE_END.split(text), 1):
            if (at := at - len("".join(line.split()))) < 0:
                return number
    return None
