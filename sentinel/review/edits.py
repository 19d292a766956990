"""Breaking a change of text into edits: the words that differ, and each kind of white space that differs.

A text is a list of words, each with the gap of white space before it. The words of the two sides are aligned. What is
left over is an edit of words, and the gaps before two aligned words are compared. So every character that differs is
in some edit, which is what makes a group exact.

Example: `    f(a,b)` becomes `  g(a, b)` by three edits: the indentation from four spaces to two, `f` to `g`, and
white space.

Indentation is never mere white space. Neither is a line break, a line end, or a space between quotes. Punctuation that
no formatter touches has a role, which keeps `close()` to `close` out of the group that removes spare brackets.
"""

import keyword
import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Literal, NamedTuple

from sentinel.merge.lines import matching_blocks

PUNCTUATION = frozenset("(){},;\\")  # what formatters add and remove
# The roles that punctuation can have
QUOTED, CALL, OPERAND, BETWEEN_ITEMS = "inside quotes", "of a call", "around an operand", "between items"

# An escaped quote opens nothing. So only a line's last quote can fail to close, and the time is linear.
_QUOTED = re.compile(r"""(?<!\\)("(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|`(?:\\.|[^`\\\n])*+`)""")
_WORD = re.compile(r"((?:[ \t\n]|\r\n)*+)(\w+|.|\Z)", re.DOTALL)
_QUOTED_WORD = re.compile(r"\w+|[ \t]+|.", re.DOTALL)
_NAME = re.compile(r"\w")
_CALLED = re.compile(r"\w+|[)\]]")
_KEYWORDS = {*keyword.kwlist, "case", "catch", "default", "of", "switch", "throw", "typeof"}
_BINDS_TIGHTLY = ("*", "-", "!", "not")
_AFTER_LAST_ITEM = ("", ")", "]", "}", ">", "#", "/")  # with the end of the text, and comments


class Edit(NamedTuple):
    kind: Literal["words", "indentation", "white space", "line breaks", "line ends", "ends of comments", "moved"]
    old: str = ""
    new: str = ""
    role: str = ""


SPACE, LINE_BREAKS, LINE_ENDS, MOVED = Edit("white space"), Edit("line breaks"), Edit("line ends"), Edit("moved")
COMMENT_ENDS = Edit("ends of comments")  # a line break has put code into a comment, or taken it out


class Located(NamedTuple):
    edit: Edit
    old_lines: range  # counted from the start of each text
    new_lines: range


class Text:
    """Its last word is empty, and has the white space at the end for its gap."""

    def __init__(self, text: str) -> None:
        self.words: list[str] = []
        self.gaps: list[str] = []
        self.lines: list[int] = []
        self._quoted: set[int] = set()
        line, gap = -1, ""
        for number, part in enumerate(_QUOTED.split(f"\n{text}")):  # the first word starts a line too
            if number % 2:
                words = _QUOTED_WORD.findall(part)
                self._quoted.update(range(len(self.words) + 1, len(self.words) + len(words) - 1))
                self.words += words
                self.gaps += [gap, *[""] * (len(words) - 1)]
                self.lines += [line] * len(words)
                continue
            for gap, word in _WORD.findall(part):
                line += gap.count("\n")
                if not word:
                    break
                self.words.append(word)
                self.gaps.append(gap)
                self.lines.append(line)
        self.words.append("")
        self.gaps.append(gap)
        self.lines.append(max(line - 1, 0) if text.endswith("\n") else line)

    def keys(self) -> list[str]:
        """The two quotation marks align with each other, so that a change between them is an edit of its own."""
        keys = ['"' if word == "'" else word for word in self.words]
        return [CALL if key == "(" and self.role(at) == CALL else key for at, key in enumerate(keys)]

    def role(self, at: int) -> str:
        """Of punctuation or a space. Other words have none."""
        word = self.words[at]
        if at in self._quoted:
            escapes_a_quote = word == "\\" and self.words[at + 1] in ("'", '"')
            return QUOTED if (word in PUNCTUATION or word.isspace()) and not escapes_a_quote else ""
        if word == "(" and "\n" not in self.gaps[at]:
            if (before := self.words[at - 1]) in _BINDS_TIGHTLY:
                return OPERAND
            return CALL if _CALLED.fullmatch(before) and before not in _KEYWORDS else ""
        if word == ")":
            return OPERAND if self.words[at + 1] == "*" else ""
        return BETWEEN_ITEMS if word == "," and self.words[at + 1] not in _AFTER_LAST_ITEM else ""

    def role_of(self, span: range) -> str:
        """Names and operators speak for themselves, so a span that has any needs no role."""
        if all(self.words[at] in PUNCTUATION or self.role(at) for at in span):
            return max(map(self.role, span))
        return ""

    def commented_names(self) -> set[int]:
        """The names that follow a `#` or `//` on their line."""
        found, line = set(), -1
        for at, word in enumerate(self.words):
            if self.lines[at] == line and _NAME.match(word):
                found.add(at)
            elif at not in self._quoted and (word == "#" or (word == "/" and self.words[at + 1] == "/")):
                line = self.lines[at]
        return found

    def spelled(self, span: range) -> str:
        """Without the gap before the first word."""
        return self.words[span.start] + "".join(self.gaps[at] + self.words[at] for at in span[1:])

    def line_of(self, at: int) -> range:
        return self.lines_of(range(at, at + 1))

    def lines_of(self, span: range) -> range:
        return range(self.lines[span.start], self.lines[span[-1]] + 1) if span else range(0)


def edits_between(old_text: str, new_text: str) -> list[Located] | None:
    """Both are whole lines. None if they are too different to align quickly."""
    old, new = Text(old_text), Text(new_text)
    if (blocks := matching_blocks(old.keys()[:-1], new.keys()[:-1])) is None:
        return None
    found: list[Located] = []
    old_at = new_at = 0
    for old_start, new_start, size in blocks:
        gone, come = range(old_at, old_start), range(new_at, new_start)
        old_at, new_at = old_start + size, new_start + size
        gone, come = _slid(old, new, gone, come, size)
        for offset in range(gone.start - (old_start - len(gone))):  # the words that it slid past
            found += _aligned(old, new, old_start - len(gone) + offset, new_start - len(come) + offset)
        settled = _differing(old, new, gone, come, found)
        for offset in range(settled, old_at - gone.stop if size else 1):
            found += _aligned(old, new, gone.stop + offset, come.stop + offset)
    if any(each.edit == LINE_BREAKS for each in found):
        found += _comment_ends(old, new, blocks)
    return found


def _comment_ends(old: Text, new: Text, blocks: Iterable[tuple[int, int, int]]) -> Iterator[Located]:
    """Yields the first aligned name that is in a comment on one side only."""
    before, after = old.commented_names(), new.commented_names()
    for old_start, new_start, size in blocks:
        for old_at, new_at in zip(range(old_start, old_start + size), count(new_start)):
            if (old_at in before) != (new_at in after):
                yield Located(COMMENT_ENDS, old.line_of(old_at), new.line_of(new_at))
                return


def _slid(old: Text, new: Text, gone: range, come: range, room: int) -> tuple[range, range]:
    """Words that are only added or only removed may fit in several places. They get the last, within their line."""
    if bool(gone) == bool(come):
        return gone, come
    text, span = (old, gone) if gone else (new, come)
    by = 0
    if len(text.lines_of(range(span.start, span.stop + 1))) == 1:
        while by < room - 1 and text.words[span.start + by] == text.words[span.stop + by]:
            by += 1
    return range(gone.start + by, gone.stop + by), range(come.start + by, come.stop + by)


def _aligned(old: Text, new: Text, old_at: int, new_at: int, *, gaps: bool = True) -> list[Located]:
    old_word, new_word = old.words[old_at], new.words[new_at]
    edits = [] if old_word == new_word else [Edit("words", old_word, new_word)]
    if gaps and old.gaps[old_at] != new.gaps[new_at]:
        edits += _gap_edits(old.gaps[old_at], new.gaps[new_at], at_the_end=not old_word)
    return [Located(edit, old.line_of(old_at), new.line_of(new_at)) for edit in edits]


def _differing(old: Text, new: Text, gone: range, come: range, found: list[Located]) -> int:
    """Adds the edits of words that are not aligned. Returns 1 if that settles the aligned word after them too."""
    if not (gone or come):
        return 0
    settled = 0
    if not (gone and come) and _is_prefix(old if gone else new, gone or come):
        gone, come, settled = range(gone.start, gone.stop + 1), range(come.start, come.stop + 1), 1
    if gone and come:
        edits = [Edit("words", old.spelled(gone), new.spelled(come), old.role_of(gone) or new.role_of(come))]
        edits += _gap_edits(old.gaps[gone.start], new.gaps[come.start])
    else:
        edits, settled = list(_one_sided(old, new, gone, come)), 1
        found += _aligned(old, new, gone.stop, come.stop, gaps=False)
    found += (Located(edit, old.lines_of(gone), new.lines_of(come)) for edit in edits)
    return settled


def _is_prefix(text: Text, span: range) -> bool:
    """As `core.` is of `utils`. The change then reads `utils → core.utils`."""
    is_attached = not text.gaps[span.stop] and _NAME.match(text.words[span.stop])
    return bool(is_attached and any(_NAME.match(text.words[at]) for at in span))


def _one_sided(old: Text, new: Text, gone: range, come: range) -> Iterator[Edit]:
    """Words that are only removed or only added have two gaps where the other side has one.

    The more similar of the two is compared with that one, and the other is a part of the words.
    """
    text, span, other = (old, gone, new.gaps[come.start]) if gone else (new, come, old.gaps[gone.start])
    before, after = text.gaps[span.start], text.gaps[span.stop]

    def likeness(gap: str) -> tuple[bool, bool]:
        return ("\n" in gap) == ("\n" in other), "\n" in other or gap == other

    if likeness(after) >= likeness(before):
        kept, spelled, at_the_end = after, before + text.spelled(span), not text.words[span.stop]
    else:
        kept, spelled, at_the_end = before, text.spelled(span) + after, False
    yield from _gap_edits(*((kept, other) if gone else (other, kept)), at_the_end=at_the_end)
    pieces = [(spelled, text.role_of(span))]
    if all(text.words[at] in PUNCTUATION for at in span):  # each is an edit, however it is laid out
        pieces = [(text.words[at], text.role(at)) for at in span]
        if "\n" in spelled:
            yield LINE_BREAKS
        elif len(spelled) > len(span):
            yield SPACE
    for piece, role in pieces:
        yield Edit("words", piece, "", role) if gone else Edit("words", "", piece, role)


def _gap_edits(old: str, new: str, *, at_the_end: bool = False) -> Iterator[Edit]:
    """At the end of a text there is no word left to indent, or to put on another line."""
    if "\n" in old and "\n" in new:
        if ("\r" in old) != ("\r" in new):
            yield LINE_ENDS
            old, new = old.replace("\r", ""), new.replace("\r", "")
        if not at_the_end:
            (old, _, old_indentation), (new, _, new_indentation) = old.rpartition("\n"), new.rpartition("\n")
            if old_indentation != new_indentation:
                yield Edit("indentation", old_indentation, new_indentation)
    elif ("\n" in old or "\n" in new) and not at_the_end:
        yield LINE_BREAKS
        return
    if old != new:
        yield SPACE
