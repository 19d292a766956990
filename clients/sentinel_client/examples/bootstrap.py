"""Make whatever is missing of the ~/.starlight tree. What is there stays as it is."""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from sentinel_client import Claw, SentinelError, Target

FOLDERS = {"archive": "entries that left a vault", "claws": "your own Claws", "vaults": "what Claws remember"}
FILES = {
    "README.md": "# Starlight\n\n" + "".join(f"- {name}/: {use}\n" for name, use in FOLDERS.items()),
    "vaults/memory.jsonl": "",
}


def plan(home: Path) -> Iterator[Target]:
    for name, use in FOLDERS.items():
        if not os.path.lexists(home / name):
            yield Target(action="mkdir", path=str(home / name), mode="700", description=use)
    for name, content in FILES.items():
        if not os.path.lexists(home / name):
            yield Target(action="create", path=str(home / name), content=content)


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    targets = list(plan(Path(os.environ.get("STARLIGHT_HOME") or "~/.starlight").expanduser()))
    if not targets:
        print("Nothing is missing.")
        return 0
    claw = Claw("bootstrap")
    proposal = claw.submit("bootstrap", targets)
    if proposal["state"] == "pending":  # with mutation_default, nobody is asked
        print("Answer in sentinel-approve.", file=sys.stderr)
    state = claw.wait(proposal["id"])["state"]
    print(state)
    return state != "committed"


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SentinelError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. A proposal that was made goes on waiting.")
