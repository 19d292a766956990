from datetime import UTC, datetime
from pathlib import Path

import pytest

from sentinel_client.sdk import blocking


@pytest.fixture
def now():
    return lambda: datetime.now(UTC).isoformat()


@pytest.fixture
def confined(shared):
    """Makes calls on the socket that is bound to a Claw."""

    def call(claw, method, **params):
        folder = shared.approver("claw.confine", claw_id=claw)["socket_folder"]
        return blocking.call(Path(folder, "claw.sock"), method, **params)

    return call
