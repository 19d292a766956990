"""What people type on a command line: ids, paths, numbers, ages and times."""

import glob
import os
import re
import warnings
from datetime import UTC, date, datetime, time, timedelta

import click

from sentinel.protocol.errors import UnknownProposal
from sentinel.protocol.messages import Header
from sentinel.protocol.text import escape, first_few
from sentinel_client.commands.common import locations
from sentinel_client.sdk.blocking import call

# There is no "m": taking months for minutes would purge nearly everything.
_UNITS = {
    "s": "seconds", "second": "seconds", "min": "minutes", "minute": "minutes", "h": "hours", "hour": "hours",
    "d": "days", "day": "days", "w": "weeks", "week": "weeks",
}  # fmt: skip
_CANDIDATES_SHOWN = 5
_PROBES = datetime(2000, 1, 3), datetime(2004, 3, 5)  # they differ in every part, the weekday included
_CLOCK = re.compile(r"[0-9]:[0-9]|[0-9] ?[ap]m", re.IGNORECASE)


def find_proposal(abbreviation: str | None, *, committed: bool = False) -> Header:
    """The one proposal whose id starts so. Without an id it is the last plan: with `committed`, the last that ran."""
    if abbreviation is None:
        return _last_committed() if committed else _last_proposed()
    if not (prefix := abbreviation.strip().lower()):
        raise click.UsageError("an id must not be empty")
    found: list[Header] = call(
        locations().approver_socket, "proposal.list", id_prefix=prefix, limit=_CANDIDATES_SHOWN + 1
    )["proposals"]
    if not found:
        raise UnknownProposal(f'no proposal\'s id starts with "{escape(prefix)}"; `sentinel log` lists them')
    if len(found) > 1:
        ids = first_few(found, _CANDIDATES_SHOWN, lambda header: header["id"], more="...")
        raise UnknownProposal("\n  ".join([f'"{escape(prefix)}" is ambiguous; it starts these ids:', *ids]))
    return found[0]


def _last_proposed() -> Header:
    found: list[Header] = call(locations().approver_socket, "proposal.list", limit=1)["proposals"]
    if not found:
        raise UnknownProposal("there is no proposal yet")
    return found[0]


def _last_committed() -> Header:
    """Plans run in the order of their approval, so one that waited long may have run after newer ones."""
    socket = locations().approver_socket
    newest = _without_purges(call(socket, "proposal.list", state="committed")["proposals"])
    if not newest:
        raise UnknownProposal("no plan has run yet")
    since = max(map(ran_at, newest))
    later = _without_purges(call(socket, "proposal.list", state="committed", ran_since=since)["proposals"])
    return max([*newest, *later], key=ran_at)


def _without_purges(headers: list[Header]) -> list[Header]:
    return [each for each in headers if not ("by_person" in each and each["operation_type"] == "purge")]


def ran_at(header: Header) -> str:
    return header.get("ran_at") or header["decided_at"] or header["created_at"]


def absolute(path: str) -> str:
    """Not normalised: `..` after a link, and a trailing slash, both mean something to the daemon."""
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def term(text: str) -> str:
    """One of the approver's terms. One that starts with "." or ".." as a folder is meant from here."""
    if text.split("/")[0] in (".", ".."):
        return os.path.normpath(os.path.join(glob.escape(os.getcwd()), text))
    if not re.fullmatch(r"[0-9,\s-]*", text):
        return text
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]+)\s*(?:-\s*([0-9]+)\s*)?", part)
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise click.BadParameter(f'"{escape(part)}" is not a number, or a rising range such as 3-5')
    return "".join(text.split())


def age(text: str) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([a-z]+?)s?(?: ago)?", text.strip().lower())
    if not found or found[2] not in _UNITS:
        raise click.BadParameter(f'"{escape(text)}" is not an age such as 90s, 15min, 12h, 30d or 2w')
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


def moment(text: str) -> str:
    """An age, or a time that is local unless it says otherwise, as ISO 8601."""
    try:
        try:
            return (datetime.now(UTC) - age(text)).isoformat()
        except click.BadParameter:
            return _date_and_time(text.strip()).astimezone(UTC).isoformat()
    except (ValueError, OverflowError, Warning):
        raise click.BadParameter(
            f'"{escape(text)}" is not a time such as 14:00, yesterday or "2025-01-31 14:00", '
            "or an age such as 15min or 7d"
        ) from None


def _date_and_time(text: str) -> datetime:
    """dateutil guesses where a text is unclear. A wrong guess would undo the wrong plans, so those are refused."""
    from dateutil import parser  # slow to import

    today = datetime.combine(date.today(), time())
    for word, day in (("today", today), ("yesterday", today - timedelta(days=1))):
        text = re.sub(rf"\b{word} ?", f"{day:%Y-%m-%d} ", text, flags=re.IGNORECASE)
    if re.search(r"(?i)(utc|gmt) ?[+-]", text):
        raise ValueError("POSIX and people read this sign in opposite ways")

    with warnings.catch_warnings(action="error"):  # of a zone that it does not know, and would ignore
        found = parser.parse(text, default=today)
        day_first = parser.parse(text, default=today, dayfirst=True)
        # Read against two defaults, the parts that the text gives come out the same.
        first, second = (parser.parse(text, default=default) for default in _PROBES)
    has_date = (first.month, first.day) == (second.month, second.day)
    has_only_time = (first.date(), second.date()) == tuple(map(datetime.date, _PROBES)) and _CLOCK.search(text)
    if not (has_date or has_only_time):
        raise ValueError("it names neither a day nor a time of day")
    if found != day_first and not re.search(r"\b[0-9]{4}[-/.]?[0-9]", text):
        raise click.BadParameter(f'"{escape(text)}" may be {found:%Y-%m-%d} or {day_first:%Y-%m-%d}; write it so')
    return found
