"""A store that has been lost is not taken for a new one."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.instance import target
from tests.support.trees import plant, portrait, read


def begin_database(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")


def test_it_is_refused_untouched_and_the_advice_works(sentinel):
    places = sentinel.places
    plant(sentinel.files, {"a": "only copy"})
    sentinel.apply(target("delete", "a"))
    sentinel.submit(target("create", "b", content="waiting"))
    sentinel.kill()

    def leave_only_the_content():
        for folder in (places.area, places.audit_log.parent):
            shutil.rmtree(folder)

    for flaw, damage in [
        ("empty", lambda: places.store.write_bytes(b"")),  # its write-ahead log is still there
        ("no longer a database", lambda: places.store.write_bytes(bytes(8192))),
        ("missing", places.store.unlink),
        ("empty", lambda: begin_database(places.store)),
        ("empty", leave_only_the_content),
    ]:
        damage()
        before = portrait(places.home)
        refusal = sentinel.run("sentinel", "serve")
        assert refusal.returncode == 1 and f"store.db is {flaw}" in refusal.stderr and "backup" in refusal.stderr
        assert portrait(places.home) == before

    places.private.rename(places.home / "sentinel.lost")
    sentinel.start()
    sentinel.apply(target("mkdir", "d"))


@pytest.mark.parametrize("flaw", ["is older than", "is damaged"])
def test_a_store_that_has_lost_its_end_is_refused(sentinel, flaw):
    def stop():
        sentinel.daemon.terminate()
        sentinel.daemon.wait()

    plant(sentinel.files, {"a": "only copy"})
    proposal = sentinel.submit(target("delete", "a"))
    stop()
    backup = sentinel.places.store.read_bytes()
    sentinel.start()
    sentinel.commit(proposal)
    stop()
    sentinel.places.store.write_bytes(backup[:8192] if flaw == "is damaged" else backup)
    trail = sentinel.trail()
    refusal = sentinel.run("sentinel", "serve")
    assert refusal.returncode == 1 and f"store.db {flaw}" in refusal.stderr and "backup" in refusal.stderr
    assert (sentinel.trail(), list(read(sentinel.places.area).values())) == (trail, ["only copy"])


@pytest.mark.parametrize("got_as_far_as", [lambda path: path.touch(), begin_database])
def test_a_first_start_that_was_killed_is_no_loss(idle, got_as_far_as):
    for folder in (idle.places.area, idle.places.content):
        folder.mkdir(parents=True)
    got_as_far_as(idle.places.store)
    idle.start()
    idle.apply(target("mkdir", "d"))
