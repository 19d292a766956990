import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.instance import Instance


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def scratch():
    """A folder with a short path, so that briefings and socket addresses stay short."""
    folder = Path(tempfile.mkdtemp(prefix="st")).resolve()
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
    shutil.rmtree(folder)


@pytest.fixture
def idle(scratch):
    """An instance whose daemon has not been started."""
    instance = Instance(scratch / "home")
    yield instance
    instance.kill()


@pytest.fixture
def sentinel(idle):
    idle.start()
    return idle
