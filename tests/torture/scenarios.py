"""A plan with every action, and the situations in which a fault can strike it.

Each scenario runs with the given faults, checks all or nothing, and then checks that no byte was lost.
"""

import os
from base64 import b64encode

from sentinel.protocol.fields import ACCESS_ACL
from tests.support.acls import acl
from tests.support.instance import target
from tests.support.trees import plant, timeless
from tests.torture.faults import Faults
from tests.torture.workshop import PERSON

ACL = b64encode(acl(0o640, users={1234: 4})).decode()


def populate(here, there):
    names = ("a", "b", "c", "loser", "notes", "code", "log", "old/one", "album/photo", "locked/file", "script", "stamp")
    plant(here, {name: f"{name} as it was\n" for name in names} | {"large": b"0123456789" * 30_000, "shared/": None})
    plant(there, {"taken": "taken as it was\n"})
    os.link(here / "a", here / "a-again")
    os.link(here / "album/photo", here / "album/twin")
    (here / "album/link").symlink_to("photo")
    os.setxattr(here / "stamp", "user.old", b"0")
    (here / "locked").chmod(0o555)
    (here / "shared").chmod(0o2775)


def released_actions(there):
    """Every action that the earlier releases have too."""
    return [
        *(target("move", *names) for names in (("a", "x"), ("b", "y"), ("c", "b"), ("b", "a"), ("a", "c"))),
        target("move", "y", "loser", overwrite=True),
        target("move", "album", f"{there}/deep/er/"),
        target("copy", "large", there / "taken", overwrite=True),
        target("copy", "locked", "shared/locked"),
        target("create", "new/file", content="created"),
        target("append", "new/file", content=" and appended"),
        target("write", "notes", content="written"),
        target("edit", "code", edits=[{"old": "as it was", "new": "edited"}]),
        target("append", "code", content="more\n"),
        target("chmod", "code", mode="600"),
        target("write", "code", content="code, written again\n"),
        target("append", "log", content="first\n"),
        target("append", "large", content="second\n"),
        target("append", "log", content="third\n"),
        target("move", "log", "old/log"),
        target("delete", "old"),
        target("delete", "locked"),
        target("mkdir", "old", mode="700"),
        target("chmod", "script", mode="755"),
        target("symlink", "link", target="script"),
    ]


def every_action(shop):
    targets = [
        *released_actions(shop.there),
        target("link", "script-again", source="script"),
        target("link", "notes", source="x", overwrite=True),
        target("touch", "stamp", written_ns=2),
        target("chmod", "stamp", mode="640", xattrs={"user.new": "MQ==", ACCESS_ACL: ACL}),
        target("create", "shared/tagged", mode="440", xattrs={"user.new": "MQ=="}, written_ns=1),
    ]
    return [each for each in targets if shop.hard_links or each["action"] != "link"]


class Scenarios:
    def __init__(self, shop, populate=populate, plan=every_action):
        self.shop, self.populate, self.targets = shop, populate, plan(shop)
        shop.reset(populate)
        shop.commit(shop.submit(self.targets))
        self.after = timeless(shop.picture())

    def _begin(self, extra=(), **fields):
        self.shop.reset(self.populate)
        self.before = self.shop.picture()
        return self.shop.approve(self.shop.submit([*self.targets, *extra], **fields))

    def _check(self, proposal_id, faults):
        shop = self.shop
        if (state := shop.outcome(proposal_id, faults)) == "committed":
            assert timeless(shop.picture()) == self.after
            self._undo(proposal_id, self.before)
        else:
            assert shop.kept() == []
            assert shop.picture() == self.before
        return state

    def _undo(self, proposal_id, wanted):
        replaced = self.shop.picture()
        self.shop.commit(self.shop.propose_undo(proposal_id))
        self._check_undone(replaced, wanted)

    def _check_undone(self, replaced, wanted):
        """All but the times is as wanted, and no content is older than the other content that it has replaced."""
        found = self.shop.picture()
        assert timeless(found) == timeless(wanted)
        for name, facts in found.items():
            if "content" in facts and replaced.get(name, {}).get("content") not in (None, facts["content"]):
                assert facts["mtime"] >= replaced[name]["mtime"], name

    def execution(self, faults):
        proposal_id = self._begin()
        self.shop.run(faults)
        self._check(proposal_id, faults)

    def rollback(self, faults):
        proposal_id = self._begin([target("import", "vault://x")])
        self.shop.run()
        self.shop.instance.decisions.report(PERSON, proposal_id, [{"index": len(self.targets), "status": "failed"}])
        self.shop.run(faults)
        assert self._check(proposal_id, faults) == "rolled_back"

    def recovery(self, faults, first):
        proposal_id = self._begin()
        self.shop.run(first)
        self.shop.start(faults)
        self._check(proposal_id, faults)

    def undo(self, faults, depth=1):
        """At depth 2 the fault strikes the undo of the undo."""
        shop, latest = self.shop, self._begin()
        shop.run()
        pictures = [self.before, shop.picture()]
        if depth == 2:
            latest = shop.commit(shop.propose_undo(latest))
        replaced, wanted = shop.picture(), pictures[(depth + 1) % 2]
        undo = shop.approve(shop.propose_undo(latest))
        shop.run(faults)
        if shop.outcome(undo, faults) == "rolled_back":
            assert shop.picture() == replaced
            shop.commit(shop.propose_undo(latest))
        self._check_undone(replaced, wanted)

    def redo(self, faults):
        self.undo(faults, depth=2)

    def irreversible(self, faults):
        proposal_id = self._begin(reversible=False)
        self.shop.run(faults)
        if self.shop.outcome(proposal_id, faults) == "committed":
            assert timeless(self.shop.picture()) == self.after
            assert b"old/one as it was" in self.shop.places.audit_log.read_bytes()
        else:
            assert self.shop.picture() == self.before
        assert self.shop.kept() == []

    def purge(self, faults):
        shop, proposal_id = self.shop, self._begin()
        shop.run()
        purge = shop.approve(shop.propose_purge(proposal_id))
        shop.run(faults)
        if shop.outcome(purge, faults) == "committed":
            assert (shop.kept(), shop.instance.store.database.retained_bytes) == ([], 0)
            assert timeless(shop.picture()) == self.after
        else:
            self._check(proposal_id, faults)


def count_calls(scenario, *arguments):
    scenario(faults := Faults(), *arguments)
    return faults.calls
