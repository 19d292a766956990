"""`make demo`: a shell command under `sentinel try`, then a Claw's plan of 14 changes. You answer both."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape
from sentinel_client import Action, Claw, DaemonUnavailable, Proposal, SentinelError, Target, WrongState
from sentinel_client.sdk import blocking

BIN = Path(sys.executable).parent
PROJECTS = ["budget", "garden", "kitchen", "novel", "roadmap", "taxes", "thesis", "travel"]
DOWNLOADS = ["invoice.pdf", "manual.pdf", "tickets.pdf"]
NOTES = ["goals", "principles", "risks"]
PAGES = {"intro.md": "Pick a colour.\n", "style.md": "One colour is enough.\n", "stray.tmp": ""}
SCRIPT = "sed -i s/colour/color/ *.md; mv intro.md index.md; rm *.tmp"
SECONDS_TO_START = 60


def main() -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # so that the daemon and the folder go too
    with tempfile.TemporaryDirectory(prefix="sentinel-demo-") as scratch:
        home = Path(scratch).resolve()
        places = Locations(home / ".starlight")
        os.environ.update(HOME=str(home), STARLIGHT_HOME=str(places.home))
        make_files(home)
        print(f"This demo works in {home}, a scratch folder.\nIt is shown as ~, and removed at the end.")
        with daemon(places):
            print("\n1. Any command runs on a draft, and what it changed becomes a proposal.")
            try_script(home / "site", places)
            print("\n2. A program can also propose a plan itself.")
            show_tree("Before", home)
            outcome = reclaim(home, places)
        if outcome["state"] == "withdrawn":
            print("\nNo answer was given, so nothing was changed.")
        else:
            done = sum(operation["status"] == "done" for operation in outcome["operations"])
            print(f"\nThe Claw is told: {outcome['state']}, {done} of {outcome['operation_count']} changes made.")
        show_tree("After", home)
        show_audit_record(places, outcome)


def make_files(home: Path) -> None:
    for name in [*(f"Documents/old/{each}.md" for each in PROJECTS), *(f"Downloads/{each}" for each in DOWNLOADS)]:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"A sample for {name}\n")
    for name in ("Documents/projects", "Documents/archive", "vault"):
        (home / name).mkdir()


def on_a_terminal() -> bool:
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stdout.isatty()


def try_script(folder: Path, places: Locations) -> None:
    folder.mkdir()
    for name, text in PAGES.items():
        (folder / name).write_text(text)
    show_pages(folder)
    print(f"\n~/site$ sentinel try --claw tidy -- sh -c '{SCRIPT}'", flush=True)
    start, script = ("sentinel", "try", "--claw", "tidy"), ("--", "sh", "-c", SCRIPT)
    if on_a_terminal():
        trying = running(*start, *script, cwd=folder)
    else:  # standard input is kept for the second answer
        trying = running(*start, "--no-wait", *script, cwd=folder, stdin=DEVNULL, stdout=DEVNULL, stderr=sys.stdout)
    with trying as command:
        command.wait()
    made = blocking.call(places.approver_socket, "proposal.list")["proposals"]
    if not made:
        print("`sentinel try` cannot run here, for the reason above. The rest of the demo does not need it.")
        return
    if made[0]["state"] == "pending":
        unanswered = Claw("tidy").withdraw(made[0]["id"])
        if not on_a_terminal():
            print(f"\n{unanswered['summary']}\n(There is no terminal to answer on.)")
        print("The proposal is withdrawn, and the files are untouched.")
    show_pages(folder)


def show_pages(folder: Path) -> None:
    print()
    for file in sorted(folder.iterdir()):
        print(f"  ~/site/{file.name:16}{file.read_text().strip()}".rstrip())


def targets() -> Iterator[Action | Target]:
    for name in PROJECTS:
        yield {"action": "move", "path": f"~/Documents/old/{name}.md", "destination": "~/Documents/projects/"}
    for name in DOWNLOADS:
        yield {"action": "move", "path": f"~/Downloads/{name}", "destination": "~/Documents/archive/"}
    for name in NOTES:
        yield Target(
            action="import",
            path=f"vault://strategic/{name}",
            content=f"A sample note on {name}\n",
            description="Import into SIS vaults",
        )


def reclaim(home: Path, places: Locations) -> Proposal:
    """Act as the Claw. Sentinel moves the files, and the Claw does the imports itself once they are approved."""

    def entry(target: Target) -> Path:
        return home / "vault" / f"{Path(target['path']).name}.md"

    claw, plan = Claw("reclamation"), list(targets())
    proposal = claw.submit("reorganize", plan, key="demo")
    with answering(claw, proposal, places):
        return claw.propose(  # the same key and plan: this follows the proposal above
            "reorganize",
            plan,
            key="demo",
            do=lambda target: entry(target).write_text(target["content"]),
            undo=lambda target: entry(target).unlink(),
        )


@contextmanager
def answering(claw: Claw, proposal: Proposal, places: Locations) -> Iterator[None]:
    """Let the person answer. If they give no answer, withdraw the proposal, which would otherwise wait for ever."""
    if not on_a_terminal():
        print(
            f"\n{proposal['summary']}\n(There is no terminal, so the answer is read from standard input.)", flush=True
        )
        if sys.stdin and (phrase := sys.stdin.buffer.readline().decode(errors="replace").strip()):
            print(f"> {escape(phrase)}")
            blocking.call(
                places.approver_socket, "proposal.decide", id=proposal["id"], digest=proposal["digest"], phrase=phrase
            )
        else:
            claw.withdraw(proposal["id"])
        yield
        return
    with running("sentinel-approve") as approver:
        while claw.get(proposal["id"])["state"] == "pending":
            if approver.poll() is not None:
                with suppress(WrongState):  # answered at the last moment
                    claw.withdraw(proposal["id"])
            time.sleep(0.05)
        yield
        with suppress(subprocess.TimeoutExpired):
            approver.wait(1)  # it shows the outcome meanwhile


@contextmanager
def daemon(places: Locations) -> Iterator[None]:
    places.settings.parent.mkdir(parents=True)
    places.settings.write_text("[notify]\nenabled = false\n")
    log, deadline = places.home / "daemon.log", time.monotonic() + SECONDS_TO_START
    with log.open("wb") as stream, running("sentinel", "serve", stderr=stream) as process:
        while not answers(places):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SentinelError(f"the daemon did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield


def answers(places: Locations) -> bool:
    try:
        return bool(blocking.call(places.claw_socket, "sentinel.status"))
    except DaemonUnavailable:
        return False


@contextmanager
def running(program: str, *arguments: str, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen([BIN / program, *arguments], **options)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


def show_tree(title: str, home: Path) -> None:
    print(f"\n{title}:")
    for folder in ("Documents/old", "Documents/projects", "Documents/archive", "Downloads", "vault"):
        names = " ".join(sorted(os.listdir(home / folder))) or "(empty)"
        print(textwrap.fill(names, 80, initial_indent=f"  ~/{folder}/".ljust(25), subsequent_indent=" " * 25))


def show_audit_record(places: Locations, proposal: Proposal) -> None:
    records = [
        json.loads(line) for line in places.audit_log.read_bytes().splitlines() if proposal["id"].encode() in line
    ]
    record = next((each for each in records if each["event"] == "decision"), records[-1])
    print(f"\nThe audit record, from ~/.starlight/logs/{places.audit_log.name}:")
    for name, value in record.items():
        if name == "operations":
            decisions = Counter(operation["decision"] for operation in value)
            print(f"  {name}: {', '.join(f'{number} {decision}' for decision, number in decisions.items())}")
        elif value is not None:
            print(f"  {name}: {json.dumps(value)}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("\nThe demo was interrupted, and its scratch folder is removed.")
    except SentinelError as error:
        sys.exit(f"Error: {error.message}")
