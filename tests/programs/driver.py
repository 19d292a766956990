"""Runs a command on a bare draft of the current folder, and writes how it ended to DRAFT/ending.

python driver.py DRAFT COMMAND...
"""

import json
import select
import sys
from pathlib import Path

from sentinel.protocol.locations import Locations
from sentinel_client.sandbox import control, session
from sentinel_client.sandbox.setup import Command, Storage
from sentinel_client.sdk import blocking


def ask(prompt):
    """`input` would miss a Ctrl-C that comes between its prompt and its read, until the next line."""
    print(prompt, end="", flush=True)
    while not select.select([sys.stdin], [], [], 0.05)[0]:
        pass
    return input()


def main(folder, *argv):
    def on_key():
        with control.held(folder):
            print("heard", ask("review> "))

    places, folder = Locations(), Path(folder)
    if control.is_running(folder):
        return control.join(folder, argv)
    (folder / "upper").mkdir(parents=True, exist_ok=True)
    confinement = blocking.call(places.approver_socket, "claw.confine", claw_id="test")
    storage = Storage("test", folder, [Path.cwd()], {}, lasting=False)
    ending = session.run(places, confinement, Command(argv, "test"), storage, on_key=on_key)
    (folder / "ending").write_text(json.dumps([ending.still_running, ending.half_written]))
    return ending.code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
