import pytest

from tests.daemon.peer import Peer


@pytest.fixture
def peer(shared):
    with Peer(shared.places.claw_socket) as connected:
        yield connected
