"""Running commands under `sentinel try`."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from tests.sandbox.support import USER, started
from tests.support.instance import BIN
from tests.support.trees import portrait, timeless

TREE = {
    "a.txt": "alpha\n",
    "b.txt": "beta\n",
    "src/main.py": "print(1)\n",
    "src/lib/util.py": "x = 1\n",
    "empty/": None,
}
GIT = "git -c user.name=Test -c user.email=test@example.org"


def command(*words):
    return [*USER, BIN / "sentinel", *words]


def trying(script, *options):
    return command("try", *options, "--", "sh", "-ec", script)


def attempt(instance, script, *options, **how):
    return instance.run(*trying(script, "--no-wait", *options), stdin=subprocess.DEVNULL, **how)


def draft(instance, *words):
    return instance.run(*command("draft", *words), stdin=subprocess.DEVNULL)


def queued(instance, ran):
    assert ran.returncode == 0 and ran.stdout, ran.stderr
    return instance.claw("proposal.get", id=ran.stdout.split()[-1])


def proposed(instance, script, *options, **how):
    return queued(instance, attempt(instance, script, *options, **how))


def actions(instance, proposal):
    return [
        " ".join([each["action"], each["path"], each.get("destination", "")]).replace(f"{instance.files}/", "").strip()
        for each in proposal["operations"]
    ]


def outline(root):
    """What two runs of one command agree on. A time counts if it is one that was set on purpose."""
    return {
        name: (facts["mode"], facts.get("target"), facts.get("content"), min(facts.get("mtime", 0), 15 * 10**17))
        for name, facts in portrait(root).items()
    }


def same_as_native(instance, script):
    """Returns the proposal, once it has given the tree that the script gives natively, and has been undone."""
    twin = instance.home / "twin"
    subprocess.run(["cp", "-a", instance.files, twin], check=True)
    try:
        subprocess.run([*USER, "sh", "-ec", script], env=instance.env, cwd=twin, check=True)
        wanted = outline(twin)
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", twin], check=True)
        shutil.rmtree(twin)
    before = portrait(instance.files)
    ran = attempt(instance, script)
    assert portrait(instance.files) == before
    if "Nothing changed" in ran.stderr:
        assert outline(instance.files) == wanted
        return None
    outcome = instance.commit(queued(instance, ran))
    assert outline(instance.files) == wanted
    instance.undo(outcome)
    assert timeless(portrait(instance.files)) == timeless(before)
    return outcome


def names(instance):
    return [each["name"] for each in json.loads(draft(instance, "list", "--json").stdout)["drafts"]]


def propose(instance, name, *options):
    return queued(instance, draft(instance, "propose", name, "--no-wait", *options))


def yours(instance, script):
    """What the person does at their own prompt. Returns its output."""
    return instance.run(*USER, "sh", "-ec", script, check=True).stdout


@contextmanager
def running(instance, *options):
    """Gives a function that runs a line in one lasting shell under `try`, and returns its output."""
    with started(instance, command("try", *options, "--", "sh")) as process:

        def inside(line):
            print(f"{{ {line}\n}} 2>&1 </dev/null; echo '#end'", file=process.stdin, flush=True)
            return "".join(iter(lambda: process.stdout.readline() or "#end\n", "#end\n"))

        inside(":")
        yield inside
        process.communicate(timeout=60)
