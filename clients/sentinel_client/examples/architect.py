"""Scaffold a Python project in a folder, on the async SDK. No existing file is replaced."""

import argparse
import asyncio
import keyword
import sys
from pathlib import Path

from sentinel_client import AsyncClaw, Event, SentinelError, Target

PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{package}"
version = "0.1.0"

[tool.pytest.ini_options]
pythonpath = ["src"]
"""


def plan(folder: Path, package: str) -> list[Target]:
    files = {
        "pyproject.toml": PYPROJECT.format(package=package),
        "README.md": f"# {folder.name}\n\nRun the tests with `pytest`.\n",
        ".gitignore": ".venv/\n__pycache__/\n",
        f"src/{package}/__init__.py": 'def greet(name: str) -> str:\n    return f"Hello, {name}"\n',
        "tests/test_greet.py": (
            f'from {package} import greet\n\n\ndef test_greet():\n    assert greet("you") == "Hello, you"\n'
        ),
    }
    return [Target(action="create", path=str(folder / name), content=content) for name, content in files.items()]


def show_progress(event: Event) -> None:
    print(f"{event['state']}: {event['done']} of {event['total']}", file=sys.stderr)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="its name becomes the package's")
    folder = parser.parse_args().folder.resolve()
    package = folder.name.lower().replace("-", "_")
    if not (package.isascii() and package.isidentifier()) or keyword.iskeyword(package):
        parser.error(f"{package!r} cannot be the name of a package")
    print("Answer in sentinel-approve.", file=sys.stderr)
    outcome = await AsyncClaw("architect").propose("scaffold", plan(folder, package), on_event=show_progress)
    print(outcome["state"])
    return outcome["state"] != "committed"


if __name__ == "__main__":
    try:
        sys.exit(asyncio.run(main()))
    except SentinelError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. A proposal that was made goes on waiting.")
