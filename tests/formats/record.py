"""`python -m tests.formats.record` keeps a small instance of the current format, for every later release to open.

Run it once when FORMAT goes up. Never record an old format again.
"""

import os
import shutil
import tarfile
import tempfile
from base64 import b64encode
from pathlib import Path

from sentinel.store.database import FORMAT
from tests.drafts.support import attempt, draft, queued
from tests.support.instance import Instance, target
from tests.support.trees import plant

# A store holds absolute paths. The test swaps this one for another of the same length.
PREFIX, RECORDED_AT = "format-", Path("/tmp/format-recorded")
FIRST_TREE = {"moved": "1", "deleted/inner": "2", "written": "3", "log": "4", "script": "5", "handed": "6"}


def fresh_home():
    return Path(tempfile.mkdtemp(prefix=PREFIX, dir=RECORDED_AT.parent))


def record(instance):
    plant(instance.files, FIRST_TREE)
    instance.start()
    instance.apply(
        target("move", "moved", "new/"),
        target("delete", "deleted"),
        target("write", "written", content="three"),
        target("append", "log", content="four"),
        target("chmod", "script", mode="755"),
        target("create", "not utf-8 \udcff"),
        operation_type="committed",
    )
    instance.undo(instance.apply(target("append", "diary", content="a"), target("append", "diary", content="b")))
    instance.settle(instance.submit(target("mkdir", "x"), operation_type="denied"), "no", reason="not now")
    handed = [target("write", "handed", content="six"), target("import", "vault://a")]
    instance.settle(instance.submit(*handed, operation_type="awaiting_claw"))
    instance.claw(
        "proposal.submit", plan=instance.plan(target("import", "vault://b"), operation_type="pending"), key="k"
    )
    edits = [target("edit", "lines", edits=[{"old": old, "new": old.upper()}]) for old in "ace"]
    instance.apply(target("create", "lines", content="a\nb\nc\nd\ne\n"), *edits, operation_type="folded")
    instance.run("sentinel", "audit", "close", check=True)
    instance.submit(target("create", "packed", content="waiting"), operation_type="packed")
    instance.approver("audit.network", claw_id="tidy", program="curl", network={"reached": ["example.org:443"]})

    instance.env["PATH"] = os.defpath  # a draft's report holds it
    (project := instance.home / "project").mkdir()
    plant(project, {"edited": "a\nb\nc\nd\ne\n", "deleted": "1"})
    script = "sed -i s/a/A/ edited; rm deleted; echo new >new"
    assert attempt(instance, script, "--draft", "kept", cwd=project).returncode == 0
    denied = queued(instance, draft(instance, "propose", "kept", "--no-wait"))
    index = next(each["index"] for each in denied["operations"] if each["path"].endswith("/new"))
    basis = instance.approver("proposal.diff", id=denied["id"], index=index)["basis"]
    amend = [{"index": index, "basis": basis, "content_base64": b64encode(b"amended").decode()}]
    instance.settle(denied, "cancel", amend=amend)
    instance.daemon.terminate()
    instance.daemon.wait()


if __name__ == "__main__":
    RECORDED_AT.mkdir()
    try:
        record(Instance(RECORDED_AT))
        with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.gz"), "x:gz") as archive:
            archive.add(RECORDED_AT, ".")
    finally:
        shutil.rmtree(RECORDED_AT)
