"""A wheel must hold all that the commands need. It is unpacked here and run with no way to the checkout."""

import configparser
import json
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.sandbox.support import started
from tests.support.instance import eventually, target

CHECKOUT = Path(__file__).parent.parent


def build(kind, source, output):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", output], cwd=source, check=True)
    return next(output.iterdir())


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Built by way of the source distribution, so that a file missing from either shows."""
    pytest.importorskip("hatchling", reason="needs hatchling to build a wheel")
    folder = tmp_path_factory.mktemp("packaging")
    subprocess.run(["tar", "-xf", build("sdist", CHECKOUT, folder / "sdist"), "-C", folder], check=True)
    (source,) = folder.glob("starlight_sentinel-*")
    assert (source / "systemd/sentinel.service").exists()
    with zipfile.ZipFile(build("wheel", source, folder / "wheel")) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_two_packages_and_their_data(installed):
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {"sentinel", "sentinel_client"}
    assert all((installed / package / "py.typed").exists() for package in ("sentinel", "sentinel_client"))
    shipped = {path.name: path.read_text() for path in (installed / "sentinel_client/commands/units").iterdir()}
    assert shipped == {path.name: path.read_text() for path in (CHECKOUT / "systemd").iterdir()}


def test_its_commands_work_outside_the_checkout(installed, idle):
    entry_points = configparser.ConfigParser()
    entry_points.read(installed.glob("*.dist-info/entry_points.txt"))
    # -S leaves out the .pth file through which an editable install finds the checkout.
    idle.env["PYTHONPATH"] = f"{installed}:{sysconfig.get_path('purelib')}:{sysconfig.get_path('platlib')}"

    def command(name, *arguments):
        module, function = entry_points["console_scripts"][name].split(":")
        return [sys.executable, "-S", "-c", f"from {module} import {function}; {function}()", *arguments]

    assert idle.run(*command("sentinel-approve", "--version")).returncode == 0
    assert idle.run(*command("sentinel", "--help")).returncode == 0  # imports every subcommand
    idle.daemon = subprocess.Popen(command("sentinel", "serve"), env=idle.env, cwd="/")
    eventually(lambda: idle.run(*command("sentinel", "status")).returncode == 0, 60)
    plan = json.dumps(idle.plan(target("mkdir", "d")))
    idle.commit(json.loads(idle.run(*command("sentinel", "propose", "--no-wait", "--json", "-"), input=plan).stdout))
    assert (idle.files / "d").is_dir()

    with started(idle, command("sentinel", "example", "architect", "tool")) as claw:
        idle.commit(idle.next_pending())
        assert claw.wait() == 0
    assert idle.run(sys.executable, "-S", "-m", "sentinel_client.examples.memory", "--help").returncode == 0
