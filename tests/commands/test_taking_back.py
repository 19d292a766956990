"""`undo`, `restore` and `purge`."""

import json
from datetime import date, datetime, timedelta

import click
import pytest

from sentinel_client.commands.arguments import age, moment, term
from tests.support.instance import target
from tests.support.trees import plant, read


@pytest.fixture
def confirmed(sentinel, launch):
    """Run a command, and confirm what it proposes."""

    def run(*arguments, **answer):
        before = read(sentinel.files)
        command = launch(*arguments, "--json")
        assert "waits for an answer in `sentinel-approve`" in command.stderr.readline()
        assert read(sentinel.files) == before
        sentinel.decide(sentinel.next_pending(), **answer)
        return json.loads(command.communicate()[0]), command.returncode

    return run


def test_undo_of_a_part_then_of_the_rest_then_of_the_undo(sentinel, confirmed):
    plant(sentinel.files, dict.fromkeys("abcdef", ""))
    moved = sentinel.apply(*(target("move", name, name.upper()) for name in "abcdef"))["id"][:6]
    assert confirmed("undo", moved, "--only", "1,3-4", "--only", "5")[1] == 0
    assert set(read(sentinel.files)) == set("AbCdef")
    rest, _ = confirmed("undo", moved)
    assert set(read(sentinel.files)) == set("abcdef")
    confirmed("undo", rest["id"])
    assert set(read(sentinel.files)) == set("AbCdef")


def test_undo_is_refused_where_it_cannot_be_done(sentinel):
    written = sentinel.apply(target("create", "a", content="claw"))["id"]
    plant(sentinel.files, {"a": "later work"})
    pending = sentinel.submit(target("mkdir", "d"))["id"]
    for arguments, cause in (
        ([written], "~/files/a"),
        ([pending], "pending"),
        ([written, "--only", f"0-{10**30}"], "0 to 0"),
    ):
        refused = sentinel.run("sentinel", "undo", *arguments)
        assert (refused.returncode, cause in refused.stderr) == (4, True), refused.stderr
    assert read(sentinel.files) == {"a": "later work"}


def test_restore(sentinel, confirmed):
    plant(sentinel.files, {"a": "first", "folder/inner": "deep"})
    earliest = sentinel.apply(target("write", "a", content="second"), target("delete", "folder"))
    sentinel.apply(target("write", "a", content="third"))
    confirmed("restore", "a", "--from", earliest["id"][:6], "--to", "a.old")
    confirmed("restore", "a")
    confirmed("restore", "folder/inner", "--to", "found/")
    assert read(sentinel.files) == {"a": "second", "a.old": "first", "found/inner": "deep"}
    never = sentinel.run("sentinel", "restore", "never")
    assert (never.returncode, "no earlier version" in never.stderr) == (4, True)


def test_purge_goes_through_the_irreversible_gate(sentinel, confirmed):
    plant(sentinel.files, {"a": "1" * 100, "b": "2" * 10})
    first = sentinel.apply(target("delete", "a"))["id"][:6]
    sentinel.apply(target("delete", "b"))

    def kept():
        return sentinel.claw("sentinel.status")["retained_bytes"]

    assert sentinel.run("sentinel", "purge").returncode == 2
    assert sentinel.run("sentinel", "purge", "--older-than", "30d").returncode == 4
    assert (confirmed("purge", first)[1], kept()) == (3, 110)
    assert (confirmed("purge", first, irreversible_phrase="delete permanently")[1], kept()) == (0, 10)
    queued = sentinel.run("sentinel", "purge", "--older-than", "0d", "--no-wait")
    assert (queued.returncode, queued.stdout.strip()) == (0, sentinel.next_pending()["id"])
    sentinel.commit(sentinel.next_pending(), irreversible_phrase="delete permanently")
    assert kept() == 0


@pytest.mark.parametrize(
    ("text", "hours"),
    [("30d", 720), ("30 Days", 720), ("1.5h", 1.5), ("2w", 336), ("90min", 1.5), ("3600s", 1), ("2 hours ago", 2)],
)
def test_ages(text, hours):
    assert age(text) == timedelta(hours=hours)


@pytest.mark.parametrize("text", ["", "30", "6m", "500ms", "-1d", "1,5d", "9" * 20 + "w"])
def test_an_unclear_age_is_not_guessed(text):
    with pytest.raises(click.BadParameter):
        age(text)


@pytest.mark.parametrize(
    ("text", "days", "clock"), [("9:05", 0, "09:05"), ("today", 0, "00:00"), ("Yesterday 14:00", 1, "14:00")]
)
def test_times_of_the_last_days(text, days, clock):
    local = datetime.fromisoformat(moment(text)).astimezone()
    assert (local.date(), f"{local:%H:%M}") == (date.today() - timedelta(days=days), clock)


def test_your_own_undo_from_a_folder_with_brackets_is_listed_as_yours(sentinel):
    done = sentinel.apply(*(target("create", name) for name in ("[a]/f.md", "[a]/g", "f.md")))
    sentinel.run("sentinel", "undo", done["id"], "--only", "./*.md", "--no-wait", cwd=sentinel.files / "[a]")
    undo = sentinel.commit(sentinel.next_pending())
    assert set(read(sentinel.files)) == {"[a]/g", "f.md"}
    for arguments in (["log", "-n", "1"], ["versions", "."], ["show", undo["id"]]):
        told = sentinel.run("sentinel", *arguments).stdout
        assert "you" in told and "tidy" not in told


@pytest.mark.parametrize("text", ["", "1,", "5-3", "-1", "1 2"])
def test_bad_numbers(text):
    with pytest.raises(click.BadParameter):
        term(text)


def test_looking_before_going_back(sentinel, confirmed):
    def told(*arguments):
        return sentinel.run("sentinel", *arguments).stdout

    plant(sentinel.files, {"f": "one\n", "g.md": "1\n"})
    first = sentinel.submit(target("write", "f", content="two\n"), target("write", "g.md", content="2\n"))
    pending = told("diff", first["id"])
    sentinel.commit(first)
    assert "-one\n+two\n" in pending and told("diff", first["id"][:6]) == pending
    assert told("diff", first["id"], "f", "--stat").split() == ["+1", "-1", "write", "~/files/f"]
    second = sentinel.apply(target("write", "f", content="three\n"), claw_id="other")["id"][:8]
    rows = [row.split()[2:] for row in told("versions", "f").splitlines()[1:]]
    assert rows == [[second, "other", "4", "bytes", "~/files/f"], [first["id"][:8], "tidy", "4", "bytes", "~/files/f"]]

    rewind = confirmed("undo", "--since", "1h", "--except", "*.md")[0]["id"][:8]
    assert read(sentinel.files) == {"f": "one\n", "g.md": "2\n"}
    marks = [row.split(maxsplit=8)[8:] for row in told("log", "--ran-since", "1h").splitlines()[1:]]
    assert marks == [[], [f"undone by {rewind}"], [f"partly undone by {rewind}"]]
    assert "~/files/f (undone)" in told("show", first["id"])


def test_a_second_undo_of_one_plan_is_one_error(shared):
    done = shared.apply(*(target("create", f"f{number}") for number in range(30)))
    shared.undo(done)
    refused = shared.run("sentinel", "undo", done["id"])
    assert (refused.returncode, len(refused.stderr.splitlines())) == (4, 1) and "undone" in refused.stderr


def test_without_an_id_diff_and_show_mean_the_last_proposal(shared):
    shared.apply(target("create", "earlier", content="1\n"))
    shared.apply(target("create", "latest", content="2\n"))
    for command in ("diff", "show"):
        shown = shared.run("sentinel", command).stdout
        assert "latest" in shown and "earlier" not in shown


def test_a_refused_undo_numbers_operations_as_show_does(sentinel):
    sentinel.apply(target("write", "a", content="1"))
    plant(sentinel.files, {"a": "yours"})
    assert "Error: operation 0: ~/files/a holds" in sentinel.run("sentinel", "undo", "--no-wait").stderr
