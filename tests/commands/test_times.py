"""Times as people type them, and as they read them."""

import time
from datetime import date, datetime, timedelta, timezone

import click
import pytest

from sentinel.protocol.text import in_local_time, show_time
from sentinel_client.commands.arguments import moment
from tests.support.instance import target


@pytest.fixture
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield move_to
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-12-27 9:00", "2026-12-27T07:00"),
        ("2026-1-2 9:05:07", "2026-01-02T07:05:07"),
        ("2026/01/02 9pm", "2026-01-02T19:00"),
        ("27.12.2026", "2026-12-26T22:00"),
        ("2 Jan 2026 9:00", "2026-01-02T07:00"),
        ("2026-01-02T03:04+01:00", "2026-01-02T02:04"),
        ("20260102T0304Z", "2026-01-02T03:04"),
    ],
)
def test_a_date(zone, typed, meant):
    zone("XXX-2")
    assert datetime.fromisoformat(moment(typed)) == datetime.fromisoformat(f"{meant}Z")


def test_a_time_of_today_or_yesterday():
    today, yesterday = (datetime.fromisoformat(moment(each)).astimezone() for each in ("9:30", "Yesterday 9:30"))
    assert (today.hour, today.minute, yesterday.hour, (today.date() - yesterday.date()).days) == (9, 30, 9, 1)
    assert (date.today() - today.date()).days in (0, 1)  # midnight may pass


@pytest.mark.parametrize(
    "typed", ["01/02/2026", "6m", "14", "2026-01", "2026-13-01", "monday 9:00", "9:00 UTC+3", "9:00 XYZT", "", "9" * 99]
)
def test_what_would_be_a_guess_is_refused(typed):
    with pytest.raises(click.BadParameter):
        moment(typed)


def test_the_daemons_times_are_read_in_the_readers_zone_but_names_stay(zone):
    zone("XXX+5")
    stamp = show_time("2026-01-02T03:04:05+00:00")
    zone("XXX-2")
    assert in_local_time(f'"a \\" {stamp}" changed at {stamp}.') == f'"a \\" {stamp}" changed at 2026-01-02 05:04:05.'


def test_commands_show_the_readers_zone_not_the_daemons(idle):
    idle.env["TZ"] = "XXX+5"
    idle.start()
    first = idle.apply(target("create", "f", content="1"))
    second = idle.apply(target("write", "f", content="2"))
    ran = datetime.fromisoformat(second["ran_at"]).astimezone(timezone(timedelta(hours=9)))
    for words in (["undo", first["id"]], ["show"], ["log", "--ran-since", "1h"]):
        done = idle.run("sentinel", *words, env={**idle.env, "TZ": "XXX-9"})
        assert f"{ran:%Y-%m-%d %H:%M}" in done.stdout + done.stderr, words
