"""The backup that the manual describes."""

import re
import subprocess
from pathlib import Path

from tests.drafts.support import TREE, attempt, draft, queued
from tests.sandbox.support import USER, needs_sandbox
from tests.support.instance import target
from tests.support.trees import plant, read

MANUAL = Path(__file__).parents[2] / "docs/operating.md"


@needs_sandbox
def test_history_and_kept_drafts_come_back(sentinel):
    pack, unpack = re.findall(r"(?m)^tar .*", MANUAL.read_text())
    plant(sentinel.files, {**TREE, "old": "only copy", "binary": "\0"})
    plant(sentinel.home / "other", {"deleted": "1", "remade/old": "2", "renamed/inner": "3", "same": "4"})
    deleted = sentinel.apply(target("delete", "old"))
    # The current folder has a private copy. The rest of the home is an overlay, with whiteouts and opaque folders.
    in_the_copy = "echo more >>a.txt; rm b.txt; mv src lib; echo login >~/.login"
    in_the_layer = "cd ~/other; rm -r deleted remade; mkdir remade; echo new >remade/new; mv renamed named"
    ran = attempt(sentinel, f"{in_the_copy}; {in_the_layer}", "--draft", "work", "--claw", "tool")
    assert ran.returncode == 0, ran.stderr
    diff = draft(sentinel, "diff", "work").stdout
    sentinel.daemon.terminate()
    sentinel.daemon.wait()

    for line in (pack, "mv ~/.starlight ~/.lost", unpack):
        done = sentinel.run(*USER, "sh", "-c", line, cwd=sentinel.home.parent, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr

    sentinel.start()
    assert sentinel.run("sentinel", "audit", "verify").returncode == 0
    assert draft(sentinel, "diff", "work").stdout == diff
    ran = attempt(sentinel, "cat ~/.login; ls ~/other/remade", "--draft", "work")
    assert ran.stdout == "login\nnew\n", ran.stderr
    sentinel.commit(queued(sentinel, draft(sentinel, "propose", "work", "--no-wait")))
    sentinel.undo(deleted)
    moved = {name.replace("src", "lib"): text for name, text in TREE.items() if name != "b.txt"}
    assert read(sentinel.files) == {**moved, "a.txt": "alpha\nmore\n", "old": "only copy", "binary": "\0"}
    assert read(sentinel.home / "other") == {"remade/new": "new\n", "named/inner": "3", "same": "4"}
