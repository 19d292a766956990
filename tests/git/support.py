"""A repository, the person who works in it, and a draft of it."""

import subprocess

from tests.drafts import support as drafts
from tests.support.clocks import next_tick

LINES = "".join(f"line {number}\n" for number in range(30))
FIX = "echo fix >>b.txt; git commit -qam fix"
MINE = "echo more >>mine.txt; git commit -qam mine"
_CONFIG = """[user]
name = Test
email = test@example.org
[init]
defaultBranch = main
templateDir =
[protocol "file"]
allow = always
[maintenance]
auto = false
"""


class Project:
    """The draft is called "w". It is a private copy, while `offer` runs its command behind an overlay."""

    def __init__(self, instance):
        self.instance, self.top = instance, instance.files
        (instance.home / ".gitconfig").write_text(_CONFIG)

    def begin(self, *options):
        (self.top / "a.txt").write_text(LINES)
        self.you(
            f"echo beta >b.txt; echo mine >mine.txt; git init -q {' '.join(options)}; git add .; git commit -qm base"
        )
        return self

    def you(self, script, cwd=None):
        done = self.instance.run("sh", "-ec", script, stdin=subprocess.DEVNULL, cwd=cwd or self.top)
        assert done.returncode == 0, done.stdout + done.stderr
        next_tick()
        return done.stdout

    def sentinel(self, *words):
        done = self.instance.run(*drafts.command(*words), stdin=subprocess.DEVNULL, cwd=self.top)
        assert "Traceback" not in done.stderr and "internal error" not in done.stderr, done.stderr
        return done

    def draft(self, script):
        done = self.sentinel("try", "--draft", "w", "--", "sh", "-ec", script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def pending(self):
        headers = self.instance.approver("proposal.list", state="pending")["proposals"]
        return self.instance.approver("proposal.get", id=headers[0]["id"]) if headers else None

    def offer(self, script, *options):
        self.said = self.sentinel("try", "--no-wait", *options, "--", "sh", "-ec", script).stderr
        return self.pending()

    def propose(self, *options):
        self.said = self.sentinel("draft", "propose", "w", "--no-wait", *options).stderr
        return self.pending()

    def confirm(self, proposal, **choices):
        """Returns the outcome, once the repository has been found sound."""
        assert proposal, self.said
        outcome = self.instance.commit(proposal, **choices)
        if (self.top / ".git").exists():
            self.require_sound()
        return outcome

    def land(self, *options):
        """Returns the briefing."""
        self.confirm(proposal := self.propose(*options))
        return proposal["summary"]

    def undo(self, proposal, **options):
        return self.confirm(self.instance.approver("proposal.undo", id=proposal["id"], **options))

    def require_sound(self, cwd=None):
        self.you("git fsck --no-dangling --no-progress; git log --all --reflog >/dev/null", cwd)

    def subjects(self, which="HEAD"):
        return self.you(f"git log --topo-order --format=%s {which} --").splitlines()

    def branches(self):
        return self.you("git branch --format='%(refname:short)'").split()

    def status(self):
        return self.you("git status --porcelain").splitlines()


def indexes(proposal, part):
    return [each["index"] for each in proposal["operations"] if part in each["path"]]


def warnings(summary):
    return "\n".join(line for line in summary.splitlines() if line.startswith("Warning"))
