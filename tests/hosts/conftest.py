"""`make hosts`: the real agent hosts, set up as docs/agents.md says, against a scripted model."""

import shutil
import socket
import sys
from pathlib import Path

import pytest

from tests.hosts.agents import ClaudeCode, Codex, Gemini
from tests.hosts.model import Model
from tests.support.instance import BIN

INSTALLED = Path(sys.prefix, "hosts/node_modules/.bin")


@pytest.fixture(autouse=True, scope="session")
def only_loopback():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("the hosts may run only with nothing but loopback: use `make hosts`", 2)


@pytest.fixture(params=[ClaudeCode, Codex, Gemini])
def agent(request, sentinel):
    sentinel.env["PATH"] = f"{INSTALLED}:{BIN}:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    del sentinel.env["STARLIGHT_HOME"]
    assert sentinel.run("git", "init").returncode == 0
    with Model(request.param.dialect) as model:
        yield request.param(sentinel, model)
