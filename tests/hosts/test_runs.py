"""Each host in its non-interactive mode."""

import json

from tests.sandbox.support import USER
from tests.support.terminal import Terminal
from tests.support.trees import plant, portrait, read

PROJECT = {".gitignore": "__pycache__/\n", "sums.py": "def add(a, b):\n    return a - b\n", "old.txt": "1"}
TEST = "from sums import add\nprint('the sum is', add(40, 2))\nassert add(40, 2) == 42\n"


def elsewhere(instance):
    """The real home, but for the project and the instance."""
    tops = set(instance.home.iterdir()) - {instance.files, instance.places.home}
    return {path for top in tops for path in (top, *top.rglob("*"))}


def test_it_works_with_its_own_tools_for_one_confirmation_and_keeps_its_state(agent, sentinel):
    plant(sentinel.files, PROJECT)
    command = agent.under_sentinel()
    before = portrait(sentinel.files)
    agent.sign_in()
    outside = elsewhere(sentinel)
    agent.model.play(
        agent.create("test_sums.py", TEST),
        agent.shell("python3 test_sums.py"),
        agent.read("sums.py"),
        agent.edit("sums.py", "    return a - b", "    return sum([a, b])"),
        agent.shell("python3 test_sums.py && mv old.txt new.txt"),
    )
    with Terminal([*USER, *command, *agent.prompt("Mend the sums.")], env=sentinel.env, cwd=sentinel.files) as terminal:
        terminal.expect('Type "I confirm"')
        assert portrait(sentinel.files) == before
        terminal.enter("I confirm")
        assert terminal.exit_status() == 0, terminal.text
    _, failed, _, _, passed = agent.model.results
    assert "AssertionError" in failed and "the sum is 42" in passed
    after = read(sentinel.files)
    assert (after["sums.py"], after["test_sums.py"]) == (PROJECT["sums.py"].replace("a - b", "sum([a, b])"), TEST)
    assert "old.txt" not in after and after["new.txt"] == "1"

    with agent.playing([*command, *agent.prompt("Anything else?", resume=True)]):
        pass
    assert "Mend the sums." in json.dumps(agent.model.turns[-1])
    assert [each["state"] for each in sentinel.approver("proposal.list")["proposals"]] == ["committed"]
    assert elsewhere(sentinel) == outside
