"""Sort the loose files of a folder by kind, and delete those that are copies of another."""

import argparse
import hashlib
import mimetypes
import sys
from collections.abc import Iterator
from pathlib import Path

from sentinel_client import Claw, SentinelError, Target

FOLDERS = {
    "image": "Pictures",
    "audio": "Music",
    "video": "Videos",
    "text": "Documents",
    "application/pdf": "Documents",
}


def folder_for(file: Path) -> str:
    kind = mimetypes.guess_type(file)[0] or ""
    return FOLDERS.get(kind) or FOLDERS.get(kind.partition("/")[0], "Other")


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def files_in(folder: Path) -> list[Path]:
    """Shortest name first, so that "a.pdf" is kept and "a (1).pdf" is the copy."""
    files = (each for each in folder.glob("[!.]*") if each.is_file() and not each.is_symlink())
    return sorted(files, key=lambda file: (len(file.name), file.name))


def plan(folder: Path) -> Iterator[Target]:
    already_sorted = [file for name in sorted({*FOLDERS.values(), "Other"}) for file in files_in(folder / name)]
    originals = {sha256(file): file for file in already_sorted}
    taken = set(already_sorted)
    for file in files_in(folder):
        digest = sha256(file)
        if digest in originals and file.stat().st_size:
            why = f"a copy of {originals[digest].name}"
            yield Target(action="delete", path=str(file), expect_sha256=digest, description=why)
            continue
        place, number = folder / folder_for(file) / file.name, 1
        while place in taken or place.exists():
            number += 1
            place = place.with_name(f"{file.stem}-{number}{file.suffix}")
        taken.add(place)
        originals[digest] = place
        yield Target(action="move", path=str(file), destination=str(place))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    targets = list(plan(parser.parse_args().folder.resolve(strict=True)))
    if not targets:
        print("Nothing to sort.")
        return 0
    print("Answer in sentinel-approve.", file=sys.stderr)
    outcome = Claw("reclamation").propose("reorganize", targets)
    done = sum(operation["status"] == "done" for operation in outcome["operations"])
    print(f"{outcome['state']}: {done} of {len(targets)} changes made")
    return outcome["state"] != "committed"


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, SentinelError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. A proposal that was made goes on waiting.")
