import json
import sys
from datetime import UTC, datetime
from pathlib import Path

from tests.sandbox.support import confined, needs_sandbox, started
from tests.support.trees import plant, read

EXAMPLES = Path(__file__).parents[2] / "clients" / "examples"


def example(name, *arguments):
    return [sys.executable, EXAMPLES / f"{name}.py", *arguments]


def test_reclamation_sorts_and_removes_duplicates(sentinel):
    loose = {"a.pdf": "A", "a (1).pdf": "A", "b.png": "B", "c.txt": "new", "again.txt": "C", "d": "", "e": ""}
    plant(sentinel.files, {**loose, "Documents/c.txt": "C", ".hidden": "A"})
    with started(sentinel, example("reclamation", ".")) as claw:
        sentinel.commit(sentinel.next_pending())
        assert claw.wait() == 0
    assert read(sentinel.files) == {
        "Documents/a.pdf": "A",
        "Documents/c.txt": "C",
        "Documents/c-2.txt": "new",
        "Pictures/b.png": "B",
        "Other/d": "",
        "Other/e": "",
        ".hidden": "A",
    }
    assert sentinel.run(*example("reclamation", ".")).stdout == "Nothing to sort.\n"


@needs_sandbox
def test_bootstrap_makes_what_is_missing_confined_and_unasked(sentinel):
    sentinel.configure('[claws.bootstrap]\nroots = ["~/.starlight"]\nmutation_default = true')
    plant(sentinel.places.home, {"README.md": "mine"})
    argv = confined(*example("bootstrap"), claw="bootstrap", options=["--read", EXAMPLES])
    assert sentinel.run(*argv).stdout == "committed\n"
    assert (sentinel.places.home / "README.md").read_text() == "mine"
    assert sentinel.run(*argv).stdout == "Nothing is missing.\n"


def test_bootstrap_makes_the_tree(sentinel):
    with started(sentinel, example("bootstrap")) as claw:
        sentinel.commit(sentinel.next_pending())
        assert claw.wait() == 0
    assert read(sentinel.places.home / "vaults") == {"memory.jsonl": ""}
    assert (sentinel.places.home / "archive").stat().st_mode & 0o777 == 0o700


def test_memory_archives_once_and_then_deletes_for_good(sentinel):
    old, new = (
        json.dumps({"id": name, "timestamp": moment}) + "\n"
        for name, moment in [("forgotten-entry", "2020-01-01"), ("recent", datetime.now(UTC).isoformat())]
    )
    plant(sentinel.files, {"vault": old + "undated\n" + new})
    with started(sentinel, example("memory", "vault", "archive")) as claw:
        sentinel.commit(sentinel.next_pending())
        sentinel.decide(sentinel.next_pending(), "cancel")
        assert claw.wait() == 1
    assert read(sentinel.files) == {"vault": old + "undated\n" + new, "archive": old}

    with started(sentinel, example("memory", "vault", "archive")) as claw:
        proposal = sentinel.next_pending()
        assert not proposal["reversible"]
        sentinel.commit(proposal, irreversible_phrase="delete permanently")
        assert claw.wait() == 0
    assert read(sentinel.files) == {"vault": "undated\n" + new, "archive": old}
    assert "forgotten-entry" in sentinel.places.audit_log.read_text()


def test_architect_scaffolds_a_project_whose_tests_pass(sentinel):
    with started(sentinel, example("architect", "my-tool")) as claw:
        sentinel.commit(sentinel.next_pending())
        assert claw.wait() == 0
    assert "1 passed" in sentinel.run(sys.executable, "-m", "pytest", cwd=sentinel.files / "my-tool").stdout
    again = sentinel.run(*example("architect", "my-tool"))
    assert again.returncode == 1 and "exists" in again.stderr and "Traceback" not in again.stderr


@needs_sandbox
def test_the_command_runs_one_confined_with_no_checkout_exposed(sentinel):
    sentinel.configure('[claws.reclamation]\nroots = ["~/files"]')
    plant(sentinel.files, {"a.pdf": "A"})
    with started(sentinel, confined("sentinel", "example", "reclamation", sentinel.files, claw="reclamation")) as claw:
        sentinel.commit(sentinel.next_pending())
        assert (claw.wait(), read(sentinel.files)) == (0, {"Documents/a.pdf": "A"})


def test_the_command_passes_on_the_instance_the_options_and_the_exit_code(idle):
    assert "--days" in idle.run("sentinel", "example", "memory", "--help").stdout
    ended = idle.run("sentinel", "example", "--home", "elsewhere", "bootstrap")
    assert ended.returncode == 1 and "elsewhere/sentinel/claw.sock" in ended.stderr
