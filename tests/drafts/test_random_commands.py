"""Random shell commands under `try` give the tree that they give natively, and undo gives the first one back.
Beside random commands of your own, they lose no text that you have written.

`--seed` picks other commands, and `--torture` many more.
"""

import random
import shlex
import subprocess

import pytest

from tests.drafts.support import same_as_native, trying
from tests.sandbox.support import USER, needs_sandbox, started
from tests.support.trees import entries

pytestmark = [needs_sandbox, pytest.mark.seeds(4, torture=200)]

NAMES = ["a", "b", "c", "d e", "é"]
MAKING = [
    "mkdir -p {new}",
    "mkdir -p {new}; echo {word} >{new}/a; echo same >{new}/b",
    "echo {word} >{new}",
    "echo same >{new}",
    ": >{new}",
    "ln -s {word} {new}",
]
CHANGING = [
    *["mv -T {old} {new}", "mv -T {old} {other}", "mv {old} {other}/"] * 2,
    "mv -T {old} swap && mv -T {other} {old}; mv -T swap {other}",
    "mv -T {old} aside && mkdir {old} && mv aside {old}/",
    "mv -T {old} {new}; echo {word} >{old}",
    "rm -rf {old}",
    "rm -rf {old}; mkdir {old}",
    "echo {word} >>{old}",
    "echo {word} >{old}",
    "sed -i s/a/{word}/ {old}",
    # Not into itself, where the result depends on the order of the inodes.
    'case "$(realpath -m {new})/" in "$(realpath {old})"/*) ;; *) cp -RT {old} {new} ;; esac',
    "chmod {mode} {old}",
    "chmod u+w {old}; echo {word} >{old}/c; chmod u-w {old}",
    "test -f {old} && echo dated >>{old} && touch -d 2001-02-0{digit} {old}",
]


def commands(chance, folder, templates, count):
    """Each is run in the folder as it is chosen, so that the next one fits the tree. Some fail, as they may."""
    for _ in range(count):
        found = [path for path in entries(folder) if not path.is_symlink() or chance.random() < 0.5] or [folder / "a"]
        parent = chance.choice([folder, *(path for path in found if path.is_dir())])
        paths = {"old": chance.choice(found), "other": chance.choice(found), "new": parent / chance.choice(NAMES)}
        line = chance.choice(templates).format(
            **{key: shlex.quote(str(path.relative_to(folder))) for key, path in paths.items()},
            word=chance.choice(["a", "b", "alpha", "beta"]),
            mode=chance.choice(["755", "700", "555", "750"]),
            digit=chance.randint(1, 9),
        )
        line = f"({line}) 2>/dev/null || :"
        subprocess.run([*USER, "sh", "-c", line], cwd=folder, check=True)
        yield line


@pytest.fixture
def chance(seed):
    return random.Random(seed)


@pytest.fixture
def script(project, scratch, chance):
    """For a project that has been filled at random."""
    list(commands(chance, project.files, MAKING, 15))
    subprocess.run(["cp", "-a", project.files, scratch / "rehearsal"], check=True)
    script = "\n".join(commands(chance, scratch / "rehearsal", MAKING + CHANGING * 2, chance.randint(3, 25)))
    print(script)
    return script


def files(folder):
    found = (path for path in entries(folder) if path.is_file() and not path.is_symlink())
    return {path: (path.stat().st_ino, path.read_text()) for path in found}


@pytest.mark.timeout(120)
def test_random_commands_beside_yours(project, script, chance):
    before = files(project.files)
    with started(project, trying(f"{script}\necho ready; read go", "--no-wait")) as process:
        process.stdout.readline()
        print("Yours:", *commands(chance, project.files, MAKING + CHANGING, chance.randint(1, 8)), sep="\n")
        # Neither a move nor a rewrite with the same bytes is an edit.
        old = {*before.values(), *((path, text) for path, (_, text) in before.items())}
        yours = {file for path, file in files(project.files).items() if old.isdisjoint([file, (path, file[1])])}
        proposal_id = process.communicate("go\n")[0].strip()
    assert process.returncode in (0, 4)
    if proposal_id:
        project.commit(project.claw("proposal.get", id=proposal_id))
    assert yours <= set(files(project.files).values())


@pytest.mark.timeout(120)
def test_random_commands(project, script):
    same_as_native(project, script)
