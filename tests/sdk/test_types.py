"""The types that a Claw's author gets, and those that keep a new action from being half added."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.support.instance import BIN

ROOT = Path(__file__).parents[2]


def mypy(folder, *arguments, path):
    argv = [BIN / "mypy", "--strict", "--cache-dir", folder / "cache", *arguments]
    return subprocess.run(argv, cwd=folder, env={"MYPYPATH": path}, capture_output=True, text=True).stdout


def test_the_readme_example_is_typed(scratch):
    example = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1]
    inline = 'from sentinel_client import Claw\nClaw("c").submit("t", [{"action": "%s", "path": "a"%s}])\n'
    programs = {
        "good_example": example,
        "good_inline": inline % ("delete", ""),
        "good_by_claw": inline % ("archive", ', "executor": "claw"'),
        "good_by_keywords": 'from sentinel_client import *\nClaw("c").submit("t", [Target(action="delete")])\n',
        "bad_example": example.replace('"action": "move"', '"action": "mvoe"'),
        "bad_field": example.replace('"destination"', '"target"'),
        "bad_inline": inline % ("mvoe", ""),
    }
    for name, text in programs.items():
        (scratch / f"{name}.py").write_text(text)
    said = mypy(scratch, ".", path=f"{ROOT}:{ROOT / 'clients'}")
    assert set(re.findall(r"(?m)^(\w+)\.py:\d+: error", said)) == {name for name in programs if name.startswith("bad")}


def test_mypy_names_an_action_that_the_engine_lacks(scratch):
    shutil.copytree(ROOT / "sentinel", scratch / "sentinel")
    actions = scratch / "sentinel/protocol/actions.py"
    added = 'class Shred(_Common):\n    action: Literal["shred"]\n\n\nAction = Shred | '
    actions.write_text(actions.read_text().replace("\nAction = ", f"\n{added}"))
    said = mypy(scratch, "sentinel/engine/actions/catalog.py", path="")
    assert re.findall(r"(?m)^(\S+):\d+: error.*Literal\['shred'\]", said) == ["sentinel/engine/actions/catalog.py"]
