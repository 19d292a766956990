"""Whatever is skipped, split or amended in a random plan, the diffs that an approver is shown add up to what lands."""

import base64
import random
import re
from contextlib import suppress

import pytest

from sentinel.protocol.errors import Conflict
from tests.support import trees
from tests.support.instance import target

NAMES = "abc"


def varied(chance, text):
    """Its lines are all different, so that each can be an edit's passage."""
    lines = text.splitlines(keepends=True)
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(lines) + 1)
        lines[at : at + chance.randrange(2)] = [f"<{chance.getrandbits(40)}>\n"] * chance.randrange(2)
    return "".join(lines)


def random_plan(chance, files):
    files = dict(files)
    for _ in range(6):
        name, other = chance.choice([*files]), chance.choice(NAMES)
        match chance.choice(["write", "write", "edit", "edit", "append", "copy"]):
            case "edit":
                passages = chance.sample(files[name].splitlines(), 3)
                edits = [{"old": old, "new": f"<{chance.getrandbits(40)}>"} for old in passages]
                for edit in edits:
                    files[name] = files[name].replace(edit["old"], edit["new"])
                yield target("edit", name, edits=edits)
            case "append":
                files[name] += (more := f"<{chance.getrandbits(40)}>\n")
                yield target("append", name, content=more)
            case "copy" if other != name:
                files[other] = files[name]
                yield target("copy", name, other, overwrite=True)
            case _:
                files[name] = varied(chance, files[name])
                yield target("write", name, content=files[name])


def patched(text, hunks):
    lines = text.splitlines()
    for hunk in reversed([hunk for hunk in hunks if not hunk["skipped"]]):
        old, new = ([line[1:] for line in hunk["lines"] if line[0] != mark] for mark in "+-")
        at = int(re.match(r"@@ -(\d+)", hunk["header"])[1]) - bool(old)
        assert lines[at : at + len(old)] == old
        lines[at : at + len(old)] = new
    return "".join(f"{line}\n" for line in lines)


@pytest.mark.parametrize("seed", range(20))
def test_the_diffs_shown_add_up_to_what_lands(shared, seed):
    chance = random.Random(seed)
    files = {name: "".join(f"<{name}{n}>\n" for n in range(40)) for name in NAMES}
    trees.plant(shared.files, files)
    proposal = shared.submit(*(plan := list(random_plan(chance, files))))
    choice = {"skip": [], "amend": []}

    def ask(method, **params):
        return shared.approver(f"proposal.{method}", id=proposal["id"], **choice, **params)

    for index in range(len(plan)):
        if index in ask("review")["dependent"] or (index and chance.random() < 0.15):
            choice["skip"].append(index)
        elif (basis := ask("diff", index=index)["basis"]) and chance.random() < 0.7:
            choice["amend"].append(amendment := {"index": index, "basis": basis, "split": chance.random() < 0.5})
            if chance.random() < 0.4:
                offered = base64.b64decode(ask("content", index=index)["content_base64"]).decode()
                amendment["content_base64"] = base64.b64encode(varied(chance, offered).encode()).decode()
            if hunks := len(ask("diffs", indexes=[index])["diffs"][0]["hunks"]):
                amendment["skip_hunks"] = chance.sample(range(hunks), chance.randrange(hunks))

    expected = dict(files)
    for each, change in zip(plan, ask("diffs", indexes=[*range(len(plan))])["diffs"], strict=True):
        name = each.get("destination", each["path"])
        expected[name] = patched(expected[name], change["hunks"])
    outcome = shared.commit(proposal, **choice)
    assert trees.read(shared.files) == expected
    shared.undo(outcome)
    assert trees.read(shared.files) == files


def test_a_split_hunk_is_bound_to_the_content_that_was_split(shared):
    trees.plant(shared.files, {"f": "a\nb\nc\n"})
    proposal = shared.submit(target("edit", "f", edits=[{"old": "a", "new": "A"}, {"old": "c", "new": "C"}]))
    basis = shared.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    amend = [{"index": 0, "basis": basis, "split": True, "skip_hunks": [0]}]
    trees.plant(shared.files, {"f": "c\nb\na\n"})
    with pytest.raises(Conflict, match="no longer as it was"):
        shared.decide(proposal, amend=amend)
    trees.plant(shared.files, {"f": "a\nb\nc\n"})
    shared.commit(proposal, amend=amend)
    assert trees.read(shared.files) == {"f": "a\nb\nC\n"}
    assert next(each for each in reversed(shared.trail()) if each["event"] == "amendment")["split"] is True


def test_a_diff_follows_a_file_that_is_changed_around_waiting_edits(shared):
    trees.plant(shared.files, {"f": "one\ntheirs\ntwo\n" + "padding\n" * 200})
    edits = [target("edit", "f", edits=[{"old": word, "new": word.upper()}]) for word in ("one", "two")]
    proposal = shared.submit(*edits)
    assert " theirs\n" in shared.approver("proposal.diff", id=proposal["id"], index=1)["diff"]
    trees.plant(shared.files, {"f": "one\nmine\ntwo\n"})
    assert " ONE\n mine\n-two\n+TWO\n" in shared.approver("proposal.diff", id=proposal["id"], index=1)["diff"]


def test_the_trail_keeps_all_that_an_amended_irreversible_edit_destroys(shared):
    trees.plant(shared.files, {"f": "a\nthe rest\n"})
    proposal = shared.submit(target("edit", "f", edits=[{"old": "a", "new": "A"}], reversible=False))
    basis = shared.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    amend = [{"index": 0, "basis": basis, "content_base64": ""}]
    shared.commit(proposal, amend=amend, irreversible_phrase="delete permanently")
    destroyed = [each for each in shared.trail() if each["event"] == "destroying"]
    assert "a\nthe rest\n" in [each.get("content") for each in destroyed]


@pytest.mark.parametrize("seed", range(10))
def test_a_diff_that_needs_no_new_simulation_is_the_one_that_a_simulation_gives(shared, seed):
    chance, top = random.Random(seed), shared.files / f"overlaps{seed}"
    trees.plant(top, {name: f"<{name}>\n" for name in ("a", "b", "c", "d/e", "d/f", "g")})
    (top / "twin").hardlink_to(top / "g")
    candidates = [
        *[target("append", top / name, content="more\n") for name in ("a", "b", "g", "twin", "d/e", "moved/e")],
        *[target("write", top / name, content="new\n") for name in ("a", "c", "new/x", "link/f")],
        target("move", top / "a", top / "b", overwrite=True),
        target("move", top / "d", top / "moved"),
        target("mkdir", top / "new"),
        target("symlink", top / "link", target="d"),
        target("chmod", top / "c", mode="700"),
    ]
    plan = []
    for each in chance.sample(candidates, len(candidates)):
        with suppress(Conflict):
            shared.claw("proposal.preview", plan=shared.plan(*plan, each))
            plan.append(each)
    proposal = shared.submit(*plan)
    for index in range(1, len(plan)):
        asked = {"id": proposal["id"], "skip": chance.sample(range(index), chance.randint(1, index))}
        shared.approver("proposal.review", id=proposal["id"])
        quick = shared.approver("proposal.diff", index=index, **asked)
        shared.approver("proposal.review", **asked)
        assert quick == shared.approver("proposal.diff", index=index, **asked)
