"""Archive the old entries of a JSONL vault, then delete them from it for good.

Each line is an object with an "id" of its own and an ISO 8601 "timestamp".
"""

import argparse
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sentinel_client import Claw, SentinelError, Target


def lines_of(file: Path) -> list[str]:
    return [line.decode() for line in file.read_bytes().splitlines(keepends=True) if line.strip()]


def is_older(line: str, cutoff: datetime) -> bool:
    try:
        return datetime.fromisoformat(json.loads(line)["timestamp"]).astimezone(UTC) < cutoff
    except (KeyError, TypeError, ValueError):
        return False  # what cannot be dated is kept


def propose(operation_type: str, target: Target, *, reversible: bool) -> bool:
    print("Answer in sentinel-approve.", file=sys.stderr)
    state = Claw("memory").propose(operation_type, [target], reversible=reversible)["state"]
    print(f"{operation_type}: {state}")
    return state == "committed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vault", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--days", type=int, default=90, help="the age from which an entry is old (default: 90)")
    options = parser.parse_args()
    if options.vault.resolve() == options.archive.resolve():
        parser.error("the archive must be another file than the vault")

    cutoff = datetime.now(UTC) - timedelta(days=options.days)
    old = [line for line in lines_of(options.vault) if is_older(line, cutoff)]
    if not old:
        print("No entry is old.")
        return 0
    why = f"entries from before {cutoff:%Y-%m-%d}"

    # An earlier run may have archived some, and then been refused their deletion.
    archived = set(map(str.strip, lines_of(options.archive))) if options.archive.exists() else set()
    if content := "".join(f"{entry}\n" for entry in map(str.strip, old) if entry not in archived):
        append = Target(action="append", path=str(options.archive), content=content, description=why)
        if not propose("archive", append, reversible=True):
            return 1
    edit = Target(action="edit", path=str(options.vault), description=why)
    edit["edits"] = [{"old": line, "new": ""} for line in old]
    return not propose("forget", edit, reversible=False)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, UnicodeError, SentinelError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. A proposal that was made goes on waiting.")
