"""The last changes to a command's environment, after the view has made it."""

import os
from collections.abc import Mapping
from pathlib import Path

from sentinel_client.sandbox.variables import looks_secret

Changes = Mapping[str, str | None]  # None unsets a variable

# Git's housekeeping would go on in the background, and be cut off when the command ends.
_GIT_SETTINGS = {"gc.autoDetach": "false", "maintenance.autoDetach": "false"}


def changed(environment: Mapping[str, str], changes: Changes) -> dict[str, str]:
    return {name: value for name, value in {**environment, **changes}.items() if value is not None}


def with_your_locale(environment: Mapping[str, str]) -> dict[str, str]:
    """In the C locale, Python sets LC_CTYPE for itself and for all that it starts (PEP 538). This takes that back."""
    at_start = (each.partition(b"=") for each in Path("/proc/self/environ").read_bytes().split(b"\0"))
    original = next((os.fsdecode(value) for name, _, value in at_start if name == b"LC_CTYPE"), None)
    if environment.get("LC_CTYPE") != os.environ.get("LC_CTYPE"):
        return dict(environment)
    return changed(environment, {"LC_CTYPE": original})


def with_git_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Add Sentinel's settings to those in GIT_CONFIG_COUNT. A key that you have set there keeps your value."""
    count = environment.get("GIT_CONFIG_COUNT") or "0"
    if not (count.isascii() and count.isdigit()):  # git will say so
        return dict(environment)
    settings = dict(_GIT_SETTINGS)
    for index in range(min(int(count), len(environment))):
        yours = environment.get(f"GIT_CONFIG_KEY_{index}", "").lower()
        settings = {key: value for key, value in settings.items() if key.lower() != yours}
    changes = {"GIT_CONFIG_COUNT": str(int(count) + len(settings))}
    for index, (key, value) in enumerate(settings.items(), int(count)):
        changes |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return changed(environment, changes)


def differences(environment: Mapping[str, str]) -> dict[str, str | None]:
    """Return the changes that turn this process's environment into the given one."""
    names = {*environment, *os.environ}
    return {name: environment.get(name) for name in names if environment.get(name) != os.environ.get(name)}


def for_joining(running: Mapping[str, str], changes: Changes) -> tuple[dict[str, str], list[str]]:
    """This process's environment, with the changes that the running command's got.

    The running command can read it. So secrets that it does not have are left out, and their names are returned too.
    """
    environment = changed(os.environ, changes)
    environment["PATH"] = os.pathsep.join(dict.fromkeys([*os.get_exec_path(), *os.get_exec_path(running)]))
    withheld = [name for name, value in environment.items() if looks_secret(name, value) and running.get(name) != value]
    environment = changed(environment, {name: running.get(name) for name in withheld})
    return with_git_settings(with_your_locale(environment)), withheld
