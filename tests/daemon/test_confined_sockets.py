"""What a confined socket refuses, and how long it lasts."""

import sys
from functools import partial
from pathlib import Path

import pytest

from sentinel.protocol.errors import NotPermitted, SentinelError
from sentinel_client.sdk import blocking
from tests.support.instance import eventually, target
from tests.support.trees import plant

ASK = """
import pathlib, sys
from sentinel_client.sdk.blocking import call
call(pathlib.Path(sys.argv[1]), "claw.confine", claw_id=sys.argv[2])
"""


def confined(sentinel, **sight):
    paths = {name: [str(sentinel.files / each) for each in names] for name, names in sight.items()}
    folder = sentinel.approver("claw.confine", claw_id="tidy", **paths)["socket_folder"]
    return partial(blocking.call, Path(folder, "claw.sock"))


def edit(path, old="key"):
    return target("edit", path, edits=[{"old": old, "new": "x"}])


PROBES = [
    [edit("app/vault/id")],
    [target("move", "app/vault/id", "out")],
    [target("symlink", "way") | {"target": "app/vault"}, edit("way/id")],
    [target("copy", "app", "twin"), edit("twin/vault/id")],
    [target("move", "app", "moved"), edit("moved/vault/id")],
    [target("link", "twin", source="app/vault/id"), edit("twin")],
    [edit("app/vault/link")],
    [edit("app/vault/sub/../../open")],
]


def test_the_answer_is_the_same_whatever_a_hidden_folder_holds(shared):
    plant(shared.files, {"app/open": "key", "app/vault/": None})
    call = confined(shared, hidden=["app/vault"])

    def answers():
        for targets in PROBES:
            with pytest.raises(SentinelError, match="hidden") as refusal:
                call("proposal.preview", plan=shared.plan(*targets))
            yield refusal.value.to_wire()

    while_empty = list(answers())
    plant(shared.files, {"app/vault/id": "key", "app/vault/sub/": None})
    (shared.files / "app/vault/link").symlink_to("../open")
    assert list(answers()) == while_empty
    assert call("proposal.preview", plan=shared.plan(edit("app/open")))


def test_a_refusal_is_logged_also_after_a_restart(sentinel):
    plant(sentinel.files, {"vault/id": "key"})
    call = confined(sentinel, hidden=["vault"])
    sentinel.restart()
    calls = {
        "proposal.preview": {"plan": sentinel.plan(edit("vault/id"))},
        "sentinel.versions": {"path": "~/files/vault/id"},
        "proposal.undo": {"since": "2020-01-01", "path": "~/files/vault"},
    }
    for method, params in calls.items():
        with pytest.raises(NotPermitted, match="~/files/vault is hidden"):
            call(method, **params)
    assert [(each["event"], each["confined"]) for each in sentinel.trail()] == [("refusal", True)] * 3


def test_a_sandbox_that_shows_little_learns_no_other_content(shared):
    plant(shared.files, {"shown/f": "key", "other": "key"})
    preview = partial(confined(shared, readable=["shown"]), "proposal.preview")
    for targets in (
        [edit("other")],
        [edit("other", "not there")],
        [target("write", "other", content="key")],
        [target("delete", "other", expect_sha256="0" * 64)],
        [target("move", "other", "shown/g"), edit("shown/g")],
    ):
        with pytest.raises(NotPermitted, match="hidden"):
            preview(plan=shared.plan(*targets))
    assert preview(plan=shared.plan(edit("shown/f"), target("create", "new"), target("move", "other", "elsewhere")))


def test_sockets_go_with_the_processes_that_asked_for_them(sentinel):
    mine = confined(sentinel)
    for name in ("a", "b", "c"):
        sentinel.run(sys.executable, "-c", ASK, sentinel.places.approver_socket, name, check=True)
        assert len(list(sentinel.places.confined.iterdir())) == 2
        # The table is read in pieces, and other programs' sockets shift its rows meanwhile.
        eventually(lambda: Path("/proc/net/unix").read_text().count(str(sentinel.places.confined)) == 2)
    sentinel.restart()
    assert len(list(sentinel.places.confined.iterdir())) == 1 and mine("sentinel.status")


def test_the_settings_give_a_sandbox_its_hosts_and_globs(shared):
    shared.configure('hide = ["*.{pem,key}"]\n[claws.Tidy]\nHosts = ["*.example.org"]\nhide = [".env"]')
    tidy, other = (shared.approver("claw.confine", claw_id=name) for name in ("tidy", "other"))
    assert (tidy["hosts"], tidy["hide"]) == (["*.example.org"], ["*.pem", "*.key", ".env"])
    assert (other["hosts"], other["hide"]) == ([], ["*.pem", "*.key"])
    for settings, complaint in [('hosts = []\nroots = ["~"]', "not listed"), ('hosts = ["a b"]', "claws.tidy.hosts")]:
        shared.configure(f"[claws.tidy]\n{settings}")
        with pytest.raises(NotPermitted, match=complaint):
            shared.approver("claw.confine", claw_id="other")
