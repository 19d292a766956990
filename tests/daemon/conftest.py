import shutil
import tempfile
from pathlib import Path

import pytest

from tests.daemon.peer import Peer
from tests.support.instance import Instance


@pytest.fixture(scope="module")
def one_daemon():
    with tempfile.TemporaryDirectory(prefix="st") as folder:
        instance = Instance(Path(folder).resolve() / "home")
        instance.start()
        yield instance
        instance.kill()


@pytest.fixture
def shared(one_daemon):
    """Like `sentinel`, but with the history of the module's earlier tests, which saves a start."""
    yield one_daemon
    for header in one_daemon.approver("proposal.list", state="pending", limit=10_000)["proposals"]:
        one_daemon.claw("proposal.withdraw", id=header["id"])
    one_daemon.places.settings.unlink(missing_ok=True)
    shutil.rmtree(one_daemon.files)
    one_daemon.files.mkdir()


@pytest.fixture
def peer(shared):
    with Peer(shared.places.claw_socket) as connected:
        yield connected
