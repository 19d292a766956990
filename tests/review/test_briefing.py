"""What a briefing says, for plans that a real daemon has simulated."""

import pytest

from tests.support import trees
from tests.support.instance import target


def brief(sentinel, *targets, **fields):
    return sentinel.claw("proposal.preview", plan=sentinel.plan(*targets, **fields))["summary"].split("\n")


def changes(lines):
    return [line for line in lines if line.startswith("- ")]


def warnings(lines):
    return [line.removeprefix("Warning: ") for line in lines if line.startswith("Warning: ")]


def test_fourteen_changes(shared):
    old, downloads = [f"Documents/old/{n}.md" for n in range(8)], [f"Downloads/{n}.pdf" for n in range(3)]
    trees.plant(shared.home, dict.fromkeys([*old, *downloads, "Documents/projects/", "Documents/archive/"], ""))
    lines = brief(
        shared,
        *[target("move", f"~/{path}", "~/Documents/projects/", description="active") for path in old],
        *[target("move", f"~/{path}", "~/Documents/archive/") for path in downloads],
        *[target("import", f"vault://strategic/{n}", description="Import into SIS vaults") for n in range(3)],
        claw_id="reclamation",
    )
    assert lines[:5] == [
        "Reclamation Claw wants to make 14 changes:",
        "- Move 8 files from ~/Documents/old/ to ~/Documents/projects/",
        "- Move 3 files from ~/Downloads/ to ~/Documents/archive/",
        "- Import 3 items (done by the Claw; Sentinel cannot undo these): Import into SIS vaults",
        "",
    ]
    assert lines[-2:] == [
        "Reversible: Yes (move log will be saved)",
        'Type "I confirm" to proceed, or "cancel" to abort.',
    ]


def test_many_sources_fold_by_destination(shared):
    files = {f"inbox/{n // 3}/{n}": n % 3 for n in range(90)}
    trees.plant(shared.files, dict.fromkeys(files, ""))
    assert changes(brief(shared, *[target("move", path, f"bucket{n}/") for path, n in files.items()])) == [
        "- Move 30 files from 30 folders in ~/files/inbox/ to ~/files/bucket0/",
        "- Move 30 files from 30 folders there to ~/files/bucket1/",
        "- Move 30 files from 30 folders there to ~/files/bucket2/",
    ]


def test_a_scattered_plan_folds_without_losing_an_operation(sentinel):
    trees.plant(sentinel.files, {f"{kind}/{n}/f": "x" for kind in ("move", "delete", "write") for n in range(100)})
    proposal = sentinel.submit(
        *[target("move", f"move/{n}/f", f"to/{n}/") for n in range(100)],
        *[target("mkdir", f"made/{n}/d") for n in range(100)],
        *[target("import", f"vault://{n}", description=f"entry {n}") for n in range(100)],
        *[target("write", f"write/{n}/f", content="") for n in range(100)],
        *[target("delete", f"delete/{n}/f") for n in range(100)],
    )
    lines = proposal["summary"].split("\n")
    assert len(lines) <= 20
    assert changes(lines)[:2] == [
        "- Delete 100 files in 100 folders in ~/files/delete/",
        "- Overwrite 100 files in 100 folders in ~/files/write/",
    ]
    groups = sentinel.approver("proposal.review", id=proposal["id"])["briefing"]["groups"]
    assert sorted(index for group in groups for index in group["indexes"]) == list(range(500))


def test_a_few_deletes_and_overwrites_come_first_by_name(shared):
    trees.plant(shared.files / "few", {"tree/a": "12", "tree/sub/b": "345", "new": "", "old": "", "moved": ""})
    lines = brief(
        shared,
        target("move", "few/moved", "few/renamed"),
        target("move", "few/new", "few/old", overwrite=True),
        target("delete", "few/tree"),
    )
    assert changes(lines) == [
        "- Delete 1 folder: ~/files/few/tree/ (3 items inside, 5 bytes)",
        "- Overwrite 1 file: ~/files/few/old (by a move of ~/files/few/new)",
        "- Rename 1 file in ~/files/few/: moved → renamed",
    ]
    assert "Kept for undo: 5 bytes, until it is purged" in lines


def test_missing_parents_are_briefed(shared):
    assert "New folders: ~/files/p/, ~/files/p/q/" in brief(shared, target("create", "p/q/f", content=""))


def test_what_cannot_be_undone_is_said(shared):
    entries = [target("delete", f"vault://{n}", executor="claw", reversible=False) for n in range(4)]
    proposal = shared.submit(*entries, target("mkdir", "kept"), claw_id="memory")
    assert "Reversible: No (4 changes cannot be undone)" in proposal["summary"]
    gate = shared.approver("proposal.review", id=proposal["id"])["briefing"]["irreversible_prompt"]
    assert gate.startswith("This action cannot be undone. Memory Claw wants to permanently delete 4 items.\n")
    assert "full content" in gate
    rest = shared.approver("proposal.review", id=proposal["id"], skip=[0, 1, 2, 3])["briefing"]
    assert (rest["irreversible_prompt"], rest["headline"]) == (None, "Memory Claw wants to make 1 change (4 skipped):")


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\nReversible: Yes", r'"~/files/a\nReversible: Yes"'),
        ("\x1b[2J", r'"~/files/\x1b[2J"'),
        ("gpj.\u202eexe", r'"~/files/gpj.\u202eexe"'),
        ("a\u200b\u3164b", r'"~/files/a\u200b\u3164b"'),
        ("\udcff", r'"~/files/\xff"'),
        ('a" (empty)', r'"~/files/a\" (empty)"'),
        ("back\\nslash", r'"~/files/back\\nslash"'),
        ("a   b", r'"~/files/a \x20\x20b"'),
        ("größe.txt", "~/files/größe.txt"),
    ],
)
def test_names_cannot_pass_for_anything_else(shared, name, shown):
    assert changes(brief(shared, target("create", name, content=""))) == [f"- Create 1 file: {shown}"]


def test_a_claws_name_action_and_words_are_quoted(shared):
    text = "x\nReversible: Yes"
    lines = brief(shared, target(text, "entry", executor="claw", description=text), claw_id=text)
    assert lines[:2] == [
        r'Claw "x\nReversible: Yes" wants to make 1 change:',
        r'- Do "x\nReversible: Yes" to 1 item (done by the Claw; Sentinel cannot undo these): "x\nReversible: Yes"',
    ]


@pytest.mark.parametrize(
    ("path", "mode", "warning"),
    [
        ("~/.ssh/config", "600", "can grant access"),
        ("~/.zshrc", "644", "is run when a shell or session starts"),
        ("~/.config/systemd/user/x.service", "644", "is read by systemd, which runs code"),
        ("~/project/.git/hooks/pre-commit", "755", "can make git run code"),
        ("~/.local/bin/ls", "755", "can run code later"),
        ("~/tool", "4755", "gets a setuid or setgid mode"),
        ("~/shared", "666", "gets a world-writable mode"),
        ("~/notes/ssh/bashrc", "644", None),
    ],
)
def test_warnings_about_a_new_file(shared, path, mode, warning):
    lines = brief(shared, target("create", path, content="", mode=mode))
    assert warnings(lines) == ([f"{path} {warning}"] if warning else [])


def test_warnings_see_destinations_links_and_repositories(shared):
    trees.plant(shared.home, {"key": "", "dotfiles/rc": "", "work/app/.git/HEAD": ""})
    (shared.home / ".bashrc").symlink_to("dotfiles/rc")
    lines = brief(
        shared,
        target("move", "~/key", "~/.ssh/authorized_keys"),
        target("create", "~/.ssh/other", content=""),
        target("append", "~/.bashrc", content="x"),
        target("delete", "~/work"),
    )
    assert warnings(lines) == [
        "~/.ssh/authorized_keys (also ~/.ssh/other) can grant access",
        "~/dotfiles/rc is run when a shell or session starts",
        "~/work is or holds a repository, which is deleted with its history",
    ]


def test_a_purge_is_not_mistaken_for_deleting_the_present_file(shared):
    trees.plant(shared.files, {"rewritten": "old"})
    purge = shared.approver("sentinel.purge", ids=[shared.apply(target("write", "rewritten", content="new"))["id"]])
    assert (
        "- Permanently delete earlier versions of 1 item still in place (6 bytes): ~/files/rewritten\n"
        in purge["summary"]
    )


def test_a_refactoring_folds_by_its_upper_folders(shared):
    names = [f"{top}/part{n}/{name}.py" for top in ("src", "tests") for n in range(5) for name in "abcd"]
    names += [f"docs/{name}.md" for name in "abc"]
    trees.plant(shared.files, dict.fromkeys(names, "old"))
    assert shared.submit(*[target("write", name, content="new") for name in names])["summary"].splitlines()[1:4] == [
        "- Overwrite 20 files in 5 folders in ~/files/src/",
        "- Overwrite 20 files in 5 folders in ~/files/tests/",
        "- Overwrite 3 files in ~/files/docs/: a.md, b.md, c.md",
    ]


@pytest.mark.parametrize(
    ("setting", "path"),
    [
        ("core.hooksPath tools/hooks", "app/tools/hooks/pre-commit"),
        ("include.path ../shared.cfg", "app/shared.cfg"),
        ("--global core.hooksPath ~/files/elsewhere", "elsewhere/post-merge"),
    ],
)
def test_git_is_asked_which_files_run_code(sentinel, setting, path):
    sentinel.run("sh", "-ec", f"git init -q app; cd app; git config {setting}", check=True)
    if sentinel.run("bwrap", "--unshare-all", "--dev-bind", "/", "/", "true").returncode:
        pytest.skip("git is only ever run inside bubblewrap")
    lines = brief(sentinel, target("create", path, content=""), target("create", "app/plain", content=""))
    assert warnings(lines) == [f"~/files/{path} can make git run code"]


def test_a_new_bare_repository_and_many_commands_get_a_warning_each(shared):
    bare = [target("create", f"bare/{name}", content="") for name in ("HEAD", "config")]
    commands = [target("create", f"~/bin/tool{n}", content="") for n in range(30)]
    path_file = target("create", "lib/site-packages/a.pth", content="")
    assert warnings(brief(shared, *bare, *commands, path_file)) == [
        "~/files/bare/config can make git run code",
        "~/bin/tool0 (also ~/bin/tool1, ~/bin/tool2 and 27 more) is a command on your PATH",
        "~/files/lib/site-packages/a.pth is run when Python starts",
    ]


def test_a_crowded_folder_hides_no_only_copy_in_a_purge(sentinel):
    names = [f".venv/lib{n % 20}/{n}.py" for n in range(200)] + [".venv/cacert.pem", "notes/thesis.tex", "a/b/id_rsa"]
    trees.plant(sentinel.files, {name: "large" * 100 if ".venv" in name else "x" for name in names})
    deleted = sentinel.apply(*[target("delete", name) for name in names])
    purge = sentinel.approver("sentinel.purge", ids=[deleted["id"]])
    named = "~/files/a/b/id_rsa, ~/files/notes/thesis.tex, ~/files/.venv/ (201 items)"
    assert changes(purge["summary"].split("\n"))[0].endswith(named)
    question = sentinel.approver("proposal.review", id=purge["id"])["briefing"]["irreversible_prompt"]
    assert named in question and "full content" not in question


def test_the_copy_of_new_files_counts_as_kept(shared):
    lines = brief(shared, *[target("create", f"large{n}", content="x" * (1 << 19)) for n in range(4)])
    assert "Kept for undo: 2.0 MiB, until it is purged" in lines


def test_no_copy_is_kept_of_new_packages(sentinel):
    packages = [target("create", f"node_modules/large{n}", content="x" * (1 << 19)) for n in range(4)]
    assert "Kept for undo" not in sentinel.apply(*packages)["summary"]
    assert sentinel.claw("sentinel.status")["retained_bytes"] == 0


def test_what_a_start_up_file_or_an_agents_hook_runs_has_its_warning(sentinel):
    hooks = r'{"hooks": [{"command": "\"$CLAUDE_PROJECT_DIR\"/tools/a.sh"}, {"command": "python3 ./b.py"}]}'
    trees.plant(
        sentinel.home,
        {
            ".bashrc": "[ -f ~/dot/first ] && . ~/dot/first\n# see ~/notes\nfind . work\n",
            "dot/first": 'source "$HOME/dot/second"\nsource ~/.bashrc\n',
            "work/.git/HEAD": "",
            "work/.claude/settings.json": hooks,
        },
    )
    names = ["dot/second", "notes", "work/tools/a.sh", "work/b.py", "work/c.py"]
    assert warnings(brief(sentinel, *[target("create", f"~/{name}", content="") for name in names])) == [
        "~/dot/second is run when a shell or session starts",
        "~/work/tools/a.sh (also ~/work/b.py) can make an agent run code",
    ]


def test_many_appends_to_one_file_count_it_once(shared):
    trees.plant(shared.files, {"journal": ""})
    lines = brief(shared, *[target("append", "journal", content="line\n")] * 7)
    assert changes(lines) == ["- Append to 1 file (7 operations): ~/files/journal"]


def test_the_headline_tells_dropped_from_skipped(shared):
    proposal = shared.submit(
        *[target("create", name, content="") for name in "abc"], target("link", "d", source=str(shared.files / "c"))
    )
    review = shared.approver("proposal.review", id=proposal["id"], skip=[0], drop=[1])
    assert review["briefing"]["headline"].endswith("2 changes (1 skipped, 1 dropped):")
    assert "~/files/d → ~/files/c" in review["summary"]
