"""What is printed into a pipe is a patch that `git apply` takes."""

import os
import random
import stat
import subprocess

from sentinel.merge.diff import FilePair, Side
from sentinel.merge.git_patch import patch_lines

NAMES = ["a", "b c", 'q"\\', "é", "new\nline", "sub/deep/f", os.fsdecode(b"\xff"), "tab\t"]
PIECES = [b"a\n", b"b\r\n", b"\n", b"\xe9\n", b"\x1b[2J", b"\0", b"end", b"-- x\n", b"same\n" * 8, b"diff --git\n"]


def side(path, kind, mode, content):
    return Side(str(path), kind, mode, len(content), lambda: content)


def random_side(chance, path):
    if chance.random() < 0.15:
        return side(path, "link", 0o777, chance.choice([b"there", b"../else where"]))
    return side(path, "file", chance.choice([0o644, 0o755]), b"".join(chance.choices(PIECES, k=chance.randrange(4))))


def make(entry):
    os.makedirs(os.path.dirname(entry.path), exist_ok=True)
    if entry.kind == "link":
        os.symlink(entry.read(), entry.path)
    else:
        with open(entry.path, "wb") as file:
            file.write(entry.read())
        os.chmod(entry.path, entry.mode)


def found_in(root):
    return {
        str(path): os.fsencode(os.readlink(path))
        if path.is_symlink()
        else (path.read_bytes(), bool(path.stat().st_mode & stat.S_IXUSR))
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def patch(pairs, root):
    return os.fsencode("".join(f"{line}\n" for pair in pairs for line in patch_lines(pair, str(root))))


def test_git_applies_any_change_and_no_escape_is_printed(tmp_path):
    for seed in range(40):
        chance, root = random.Random(seed), tmp_path / str(seed)
        root.mkdir()
        pairs = []
        for name in NAMES:
            old = random_side(chance, root / name)
            new = random_side(chance, root / (name + chance.choice(["", "", ".moved"])))
            moved = FilePair(old, old._replace(path=f"{old.path}.2"), same_content=True)
            pairs.append(chance.choice([FilePair(old, new)] * 3 + [FilePair(old, None), FilePair(None, new), moved]))
        for pair in pairs:
            if pair.old:
                make(pair.old)
        text = patch(pairs, root)
        assert b"\x1b" not in text and b"\0" not in text
        subprocess.run(["git", "apply", "--whitespace=nowarn"], input=text, cwd=root, check=True)
        assert found_in(root) == {
            new.path: new.read() if new.kind == "link" else (new.read(), new.mode == 0o755)
            for _, new, _ in pairs
            if new
        }, seed


def test_what_git_cannot_apply_is_a_comment(tmp_path):
    made = [side(tmp_path / name, "file", 0o600, b"text\n") for name in ("in/f", "outside", "in/.git/config")]
    text = patch([FilePair(None, each) for each in (*made, Side(f"{tmp_path}/in/empty", "folder"))], tmp_path / "in")
    (tmp_path / "in").mkdir()
    subprocess.run(["git", "apply"], input=text, cwd=tmp_path / "in", check=True)
    assert list(found_in(tmp_path)) == [made[0].path]
    assert text.count(b"# +text\n") == 2 and b"empty/" in text
