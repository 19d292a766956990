"""`make hosts`: the real agent hosts, set up as docs/agents.md says, against a scripted model."""

import pytest

from tests.hosts.agents import ClaudeCode, Codex, Gemini, has_only_loopback, path_with_hosts
from tests.hosts.model import Model


@pytest.fixture(autouse=True, scope="session")
def only_loopback():
    if not has_only_loopback():
        pytest.exit("the hosts may run only with nothing but loopback: use `make hosts`", 2)


@pytest.fixture(params=[ClaudeCode, Codex, Gemini])
def agent(request, sentinel):
    sentinel.env["PATH"] = path_with_hosts()
    del sentinel.env["STARLIGHT_HOME"]
    assert sentinel.run("git", "init").returncode == 0
    with Model(request.param.dialect) as model:
        yield request.param(sentinel, model)
